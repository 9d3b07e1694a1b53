"""One command at a time in a results folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from phy.errors import BadInput

LOCK = ".hcmr-lock"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other commands out. A new one that stays empty is removed."""
    from filelock import FileLock, Timeout

    created = not folder.exists()
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise BadInput(f"Another command is using {folder}. Name another --out.") from None
    except OSError as error:
        raise BadInput(f"Cannot write in {folder}: {error.strerror}. Name another --out.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # while it is held; on Windows, filelock removes it afterwards
            (folder / LOCK).unlink()
        lock.release()
        if created:
            with suppress(OSError):
                folder.rmdir()
