"""Files that hold no lines, known by how they begin, whatever they are called."""

import re
import tarfile
from contextlib import suppress

from phy.errors import BadInput

NPY = b"\x93NUMPY"

_PACKED = re.compile(  # zip, gzip, bzip2, xz, zstd, 7z, rar, lz4, Snappy, ar and cpio
    rb"PK\x03\x04|PK\x05\x06|\x1f\x8b\x08|BZh\d1AY&SY|\xfd7zXZ\0|\x28\xb5\x2f\xfd"
    rb"|7z\xbc\xaf\x27\x1c|Rar!\x1a\x07|\x04\x22\x4d\x18|\xff\x06\0\0sNaPpY|!<arch>\n"
    rb"|07070[127][0-9A-Fa-f]{70}[^\n\0]*\0"
)
_NOT_TEXT = rb"(?=.{0,4096}\0)"  # follows a signature that could also begin a line of text
_BINARY = {
    "Parquet": rb"PAR[1E]" + _NOT_TEXT,
    "Arrow": rb"ARROW1\0|FEA1\0|\xff{4}..\0\0\x10\0\0\0",
    "ORC": rb"ORC" + _NOT_TEXT,
    "Avro": rb"Obj\x01",
    "SequenceFile": rb"SEQ[\x04-\x06]",
    "NumPy": NPY,
    "pickle": rb"\x80[\x04\x05]\x95.{4}\0{4}|\x80[\x02\x03](?:[\]}]q\0|\(|c\w)",
    "safetensors": rb'.{4}\0{4}\{"',
    "HDF5": rb"(?:.{512})?\x89HDF\r\n\x1a\n",
    "NetCDF": rb"CDF[\x01\x02\x05]",
    "MATLAB": rb"MATLAB \d\.\d MAT-file",
    "R": rb"RDX\d\nX\n\0|X\n\0\0\0",
    "FITS": rb"SIMPLE  = {20}T",
    "SQLite": rb"SQLite format 3\0",
    "DuckDB": rb".{8}DUCK.\0",
    "Office": rb"\xd0\xcf\x11\xe0",
    "PDF": rb"%PDF-\d\.\d\s*[\r\n]",
    "image": rb"\x89PNG\r\n|\xff\xd8\xff[\xdb\xe0-\xef]|II\*\0|MM\0\*|GIF8[79]a" + _NOT_TEXT,
    "sound or video": rb"(?:RIFF|RF64|OggS|fLaC|ID3)" + _NOT_TEXT + rb"|\0...ftyp",
    "packet capture": rb"\xd4\xc3\xb2\xa1|\xa1\xb2\xc3\xd4|\n\r\r\n.{4}\x4d\x3c\x2b\x1a",
    "program": rb"\x7fELF",
}


def refuse_packed(name: str, start: bytes) -> None:
    packed = bool(_PACKED.match(start))
    with suppress(tarfile.TarError):
        tarfile.TarInfo.frombuf(start[: tarfile.BLOCKSIZE], "utf-8", "replace")
        packed = True
    if packed:
        raise BadInput(
            f"{name} is an archive, or is compressed. Unpack it, and name its folder; only single "
            "files named .gz, .bz2, .xz or .zst are read packed."
        )


def refuse_binary(name: str, start: bytes) -> None:
    for kind, signature in _BINARY.items():
        if re.match(signature, start, re.DOTALL):
            cure = 'use a job with input_format = "rows"' if kind == "NumPy" else "leave it out"
            raise BadInput(f"{name} is a binary {kind} file. Export it as text, or {cure}.")
