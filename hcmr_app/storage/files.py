"""Files that are either whole or absent, whenever the writer is killed."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

from phy.errors import BadInput, RunFailed

CHECK_BYTES = 4
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def writing_whole(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is complete. A failure names `path`."""
    target = path.resolve()  # a link stays a link
    draft = target.with_name(f".{target.name[:50]}.{os.getpid()}.draft")
    try:
        if path.exists() and not path.is_file():  # a pipe or a device
            with path.open("wb") as file:
                yield file
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
        draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = f"Cannot write {path}: {error.strerror or error}."
        if error.errno in NO_ROOM:
            raise RunFailed(f"{cause} Make room, and repeat the command.") from None
        raise BadInput(f"{cause} Name another place.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_whole(path: Path, content: bytes | str) -> None:
    with writing_whole(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_checked(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.draft")
    try:
        with draft.open("wb") as file:
            file.writelines([_check(data), data])
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_checked(path: Path) -> bytes | None:
    """Give what `write_checked` wrote, or None if the file is missing or damaged."""
    try:
        with path.open("rb") as file:
            check, data = file.read(CHECK_BYTES), file.read()
    except FileNotFoundError, IsADirectoryError, NotADirectoryError:
        return None
    return data if check == _check(data) else None


def _check(data: bytes) -> bytes:
    return crc32(data, 1).to_bytes(CHECK_BYTES)
