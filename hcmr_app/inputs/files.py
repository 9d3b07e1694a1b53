"""Finding and reading input files, within a limit on their size."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from phy.errors import BadInput

PathLike = str | os.PathLike[str]

PIECE_BYTES = 1 << 20
_OPENERS: dict[str, Callable[..., IO[bytes] | Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}


def find_files(inputs: Iterable[PathLike], out: Path | None = None) -> list[Path]:
    """List the files named, with each folder's in order of name. `out` is not searched."""
    files = []
    for path in map(Path, inputs):
        if path.is_dir():
            if not (found := list(_walk(path, {out.resolve()} if out else set()))):
                raise BadInput(f"The input folder {path} holds no files. Name another input.")
            files += found
        elif path.exists():
            files.append(path)
        else:
            raise BadInput(f"The input {path} does not exist. Check its name.")
    if not files:
        raise BadInput("No input was given. Name at least one file or folder.")
    return files


def _walk(folder: Path, passed_over: set[Path]) -> Iterator[Path]:
    """Leave out hidden files and, of an earlier run's results, all but the part files."""
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise BadInput(f"Cannot list the input folder {folder}: {error.strerror}.") from None
    if {"report.json", "part-00000"} <= {path.name for path in entries}:
        entries = [path for path in entries if path.name.startswith("part-")]
    passed_over = passed_over | {folder.resolve()}  # a link may lead back here
    for path in entries:
        if path.is_file() or not path.exists():  # a broken link is an error, when it is read
            yield path
        elif path.is_dir() and path.resolve() not in passed_over:
            yield from _walk(path, passed_over)


class Reader:
    """Reads a run's files, counting their bytes and taking one digest of them all."""

    def __init__(self, files: list[Path], encoding: str | None, limit_bytes: int) -> None:
        self.encoding = encoding
        self.limit_bytes = limit_bytes
        self.size_bytes = 0
        self.digest = hashlib.sha256()
        try:
            b"\n".decode(encoding or "utf-8", "ignore")
        except LookupError:
            raise BadInput(
                f"--encoding {encoding} is not a text encoding. Try utf-8, utf-16 or cp1252."
            ) from None
        self._check_size(sum(path.stat().st_size for path in files if path.exists()))

    def raw(self, path: Path) -> Iterator[bytes]:
        """Give the file's bytes in pieces, decompressed if its name asks for that."""
        try:
            with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
                while piece := file.read(PIECE_BYTES):
                    self.size_bytes += len(piece)
                    self._check_size(self.size_bytes)
                    self.digest.update(piece)
                    yield piece
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            cause = getattr(error, "strerror", None) or error
            raise BadInput(f"Cannot read {path}: {cause}. Check the file.") from None
        self.digest.update(os.fsencode(f"{path} ends at {self.size_bytes}"))

    def text(self, path: Path) -> Iterator[bytes]:
        """Give the file's text in pieces, as UTF-8 with LF line ends and no byte-order mark."""
        encoding = self.encoding or "utf-8"
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
        line, started = 1, False
        try:
            for piece in self.raw(path):
                text = decoder.decode(piece)
                if not self.encoding and "\0" in text[:2] and not started:
                    raise UnicodeError("it looks like UTF-16")
                yield (text if started else text.removeprefix("\ufeff")).encode()
                line, started = line + text.count("\n"), True
            yield decoder.decode(b"", final=True).encode()
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line += error.object[: error.start].decode(encoding, "ignore").count("\n")
            raise BadInput(
                f"{path}, line {line} is not {encoding} text. Name the file's encoding with "
                "--encoding, such as cp1252, latin-1 or utf-16."
            ) from None

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > self.limit_bytes:
            raise BadInput(
                f"The input exceeds the limit of {self.limit_bytes / 1e6:g} MB. Use less input or, "
                "if memory allows, raise max_input_bytes with --set."
            )
