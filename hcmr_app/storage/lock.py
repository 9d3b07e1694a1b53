"""One command at a time in a results folder."""

import errno
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from phy.errors import BadInput

LOCK = ".hcmr-lock"
SOFT_LOCK = ".hcmr-owner"  # names its process, so a dead one on the same host is no obstacle
_CANNOT_LOCK = (errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP)  # as some network file systems say


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other commands out. A new one that stays empty is removed."""
    from filelock import FileLock, SoftFileLock, Timeout

    with ExitStack() as held:
        if not folder.exists():
            held.callback(_remove, folder)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(FileLock(folder / LOCK, blocking=False))
                held.callback(_remove, folder / LOCK)  # while it is still held
            except OSError as error:
                if error.errno not in _CANNOT_LOCK:
                    raise
                _remove(folder / LOCK)
                held.enter_context(SoftFileLock(folder / SOFT_LOCK, blocking=False))
        except Timeout as error:
            stale = f", or if none is, remove {error.lock_file}" * (SOFT_LOCK in error.lock_file)
            raise BadInput(
                f"Another command is using {folder}. Name another --out{stale}."
            ) from None
        except OSError as error:
            raise BadInput(
                f"Cannot write in {folder}: {error.strerror}. Name another --out."
            ) from None
        yield


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.rmdir() if path.is_dir() else path.unlink()
