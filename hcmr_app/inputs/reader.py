"""Reading input files, within a limit on their size."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from compression import zstd
from itertools import chain
from pathlib import Path
from typing import IO, Any

from hcmr_app.inputs.files import Input
from hcmr_app.inputs.remarks import Remarks
from hcmr_app.inputs.signatures import refuse_binary, refuse_packed
from hcmr_app.settings import Settings
from phy.errors import BadInput

PIECE_BYTES = 1 << 20
_OPENERS: dict[str, Callable[..., IO[bytes] | Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
_UNDECODABLE = "\udcff"  # stands for such bytes, since no decoded text holds it
codecs.register_error("hcmr-mark", lambda error: (_UNDECODABLE, error.end))


class Reader:
    """Reads a run's files, counting their bytes and taking one digest of them all."""

    def __init__(
        self, files: Sequence[Input], settings: Settings, limit_bytes: int, remarks: Remarks
    ) -> None:
        self.heading = settings.heading
        self.remarks = remarks
        self.undecodable: set[int] = set()  # the skipped lines of the file last read as text
        self.encoding = encoding = settings.encoding
        self.limit_bytes = limit_bytes
        self.size_bytes = 0
        self.digest = hashlib.sha256()
        try:
            b"\n".decode(encoding or "utf-8", "ignore")
        except LookupError:
            raise BadInput(
                f"--encoding {encoding} is not a text encoding. Try utf-8, utf-16 or cp1252."
            ) from None
        paths = (path for path in files if isinstance(path, Path) and path.exists())
        self._check_size(sum(path.stat().st_size for path in paths))

    def count(self, piece: bytes | memoryview) -> None:
        self.size_bytes += len(piece)
        self._check_size(self.size_bytes)
        self.digest.update(piece)

    def unpacked(self, path: Path) -> Iterator[bytes]:
        """Give the file's bytes in pieces, decompressed if its name asks for that."""
        try:
            with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
                start_bytes = self.size_bytes
                while piece := file.read(PIECE_BYTES):
                    if self.size_bytes == start_bytes:
                        refuse_packed(str(path), piece)
                    self.count(piece)
                    yield piece
        except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
            cause = getattr(error, "strerror", None) or error
            raise BadInput(f"Cannot read {path}: {cause}. Check the file.") from None
        self.digest.update(os.fsencode(f"{path} ends at {self.size_bytes}"))

    def raw(self, path: Path, pieces: Iterable[bytes] | None = None) -> Iterator[bytes]:
        """Give the pieces of a file of lines, which are read here unless they are given."""
        for index, piece in enumerate(self.unpacked(path) if pieces is None else pieces):
            if not index:
                refuse_binary(str(path), piece)
            yield piece

    def text(self, path: Path, pieces: Iterable[bytes] | None = None) -> Iterator[bytes]:
        """Give the file's text in pieces, as UTF-8 with LF line ends and no byte-order mark."""
        encoding = self.encoding or "utf-8"
        marking = codecs.getincrementaldecoder(encoding)("hcmr-mark")
        decoder = io.IncrementalNewlineDecoder(marking, True)
        cure = "Name the file's encoding with --encoding, such as cp1252, latin-1 or utf-16"
        self.undecodable = set()
        line, started = 1, False
        for piece in chain(self.raw(path, pieces), [b""]):
            try:
                text = decoder.decode(piece, final=not piece)
                if not self.encoding and "\0" in text[:4] and not started:
                    raise UnicodeError("it looks like UTF-16")
            except UnicodeError:
                raise BadInput(f"{path}, line 1 is not {encoding} text. {cure}.") from None
            if _UNDECODABLE in text:
                for number, content in enumerate(text.split("\n"), line):
                    if _UNDECODABLE in content and number not in self.undecodable:
                        self.remarks.skip(str(path), number, f"is not {encoding} text", cure)
                        self.undecodable.add(number)
            yield (text if started else text.removeprefix("\ufeff")).encode(errors="replace")
            line, started = line + text.count("\n"), True

    def _check_size(self, size_bytes: int) -> None:
        if size_bytes > self.limit_bytes:
            raise BadInput(
                f"The input exceeds the limit of {self.limit_bytes / 1e6:g} MB. Use less input or, "
                "if memory allows, raise max_input_bytes with --set."
            )
