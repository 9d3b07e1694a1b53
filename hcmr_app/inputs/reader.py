"""Reading input files, within a limit on their size."""

import bz2
import codecs
import gzip
import hashlib
import io
import lzma
import os
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

from hcmr_app.inputs.remarks import Remarks
from hcmr_app.settings import Settings
from phy.errors import BadInput

PIECE_BYTES = 1 << 20
_OPENERS: dict[str, Callable[..., IO[bytes] | Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
_PACKED = re.compile(  # how zip, gzip, bzip2, xz, zstd, 7z, rar, lz4, ar and cpio files begin
    rb"PK\x03\x04|PK\x05\x06|\x1f\x8b\x08|BZh\d1AY&SY|\xfd7zXZ\0|\x28\xb5\x2f\xfd"
    rb"|7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|\x04\x22\x4d\x18|!<arch>\n"
    rb"|07070[127][0-9A-Fa-f]{70}[^\n\0]*\0"
)
_UNDECODABLE = "\udcff"  # stands for such bytes, since no decoded text holds it
codecs.register_error("hcmr-mark", lambda error: (_UNDECODABLE, error.end))


class Reader:
    """Reads a run's files, counting their bytes and taking one digest of them all."""

    def __init__(
        self, files: list[Path], settings: Settings, limit_bytes: int, remarks: Remarks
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
        self._check_size(sum(path.stat().st_size for path in files if path.exists()))

    def raw(self, path: Path) -> Iterator[bytes]:
        """Give the file's bytes in pieces, decompressed if its name asks for that."""
        try:
            with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
                start_bytes = self.size_bytes
                while piece := file.read(PIECE_BYTES):
                    if self.size_bytes == start_bytes and _is_packed(piece):
                        raise BadInput(
                            f"{path} is an archive, or is compressed. Unpack it, and name its "
                            "folder; only single files named .gz, .bz2 or .xz are read packed."
                        )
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
        marking = codecs.getincrementaldecoder(encoding)("hcmr-mark")
        decoder = io.IncrementalNewlineDecoder(marking, True)
        cure = "Name the file's encoding with --encoding, such as cp1252, latin-1 or utf-16"
        self.undecodable = set()
        line, started = 1, False
        for piece in chain(self.raw(path), [b""]):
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


def _is_packed(start: bytes) -> bool:
    with suppress(tarfile.TarError):
        tarfile.TarInfo.frombuf(start[: tarfile.BLOCKSIZE], "utf-8", "replace")
        return True
    return bool(_PACKED.match(start))
