"""Files that are either whole or absent, whenever the writer is killed."""

from pathlib import Path
from zlib import crc32

CHECK_BYTES = 4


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
