import bz2
import gzip
import os
import pickle
import shutil
import sqlite3
from compression import zstd
from contextlib import closing
from pathlib import Path

import pytest
from scipy.io import netcdf_file, savemat

from hcmr_app import BadInput, Stage
from hcmr_app.inputs import reader
from hcmr_app.inputs.reader import Reader
from hcmr_app.inputs.remarks import Remarks
from hcmr_app.settings import Settings

CASES = Path(__file__).parents[2] / "stored/cases/text"
TEXT = "naïve café\n\nlast line\n"


def read(path, encoding=None, limit_bytes=10**6):
    opened = Reader([path], Settings(encoding=encoding), limit_bytes, Remarks())
    return b"".join(opened.text(path)).decode()


@pytest.mark.parametrize("piece_bytes", [3, 5, 1000])
@pytest.mark.parametrize(
    ("name", "data", "encoding"),
    [
        ("crlf.txt", TEXT.replace("\n", "\r\n").encode(), None),
        ("cr.txt", TEXT.replace("\n", "\r").encode(), None),
        ("bom.txt", TEXT.encode("utf-8-sig"), None),
        ("bom.txt", TEXT.encode("utf-8-sig"), "utf-8"),
        ("wide.txt", TEXT.encode("utf-16"), "utf-16"),
        ("windows.txt", TEXT.encode("cp1252"), "cp1252"),
        (
            "two-members.txt.GZ",
            gzip.compress(TEXT[:4].encode()) + gzip.compress(TEXT[4:].encode()),
            None,
        ),
        ("text.bz2", bz2.compress(TEXT.encode()), None),
        ("two.zst", zstd.compress(TEXT[:4].encode()) + zstd.compress(TEXT[4:].encode()), None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_reads_alike_however_saved(write, monkeypatch, piece_bytes, name, data, encoding):
    monkeypatch.setattr(reader, "PIECE_BYTES", piece_bytes)
    assert read(write(name, data), encoding) == TEXT


@pytest.mark.parametrize(
    ("data", "line"),
    [(b"a\nb\ncaf\xe9 au lait\n", 3), (b"a\n\xc3", 2), (TEXT.encode("utf-16"), 1), (b"a\0b\0", 1)],
)
def test_undecodable_input_names_the_file_and_the_option(write, data, line):
    with pytest.raises(BadInput, match=rf"old\.txt, line {line} is not utf-8.*--encoding"):
        read(write("old.txt", data))


@pytest.mark.parametrize("encoding", ["utf-9", "base64"])
def test_an_unknown_encoding_is_refused(write, encoding):
    with pytest.raises(BadInput, match="not a text encoding"):
        read(write("a.txt", "a"), encoding)


def test_a_cut_archive_is_an_error(write):
    with pytest.raises(BadInput, match=r"Cannot read .*cut\.gz"):
        read(write("cut.gz", gzip.compress(os.urandom(100).hex().encode())[:-20]))


def test_input_past_the_limit_is_refused_unread(write, wired):
    path = write("huge.txt", "")
    os.truncate(path, 10**11)  # sparse
    with pytest.raises(BadInput, match="limit of 2000 MB"):
        wired("sort", path)


def test_the_limit_holds_for_decompressed_bytes(write):
    with pytest.raises(BadInput, match="limit of 1 MB"):
        read(write("small.gz", gzip.compress(b"a" * 3_000_000)))


@pytest.mark.parametrize("name", ["texts.tar.gz", "texts.zip"])
@pytest.mark.parametrize("job", ["wordcount", "sort"])
def test_an_archive_is_refused_whatever_its_name(wired, tmp_path, job, name):
    for path in (CASES / name, shutil.copy(CASES / name, tmp_path / "download")):
        with pytest.raises(BadInput, match=r"is an archive.*Unpack it"):
            wired(job, path)


def test_binary_formats_are_refused_whatever_their_names(wired, write, tmp_path):
    with closing(sqlite3.connect(tmp_path / "SQLite")) as database:
        database.execute("create table fruit (name)")
    savemat(tmp_path / "MATLAB", {"a": 1}, appendmat=False)
    netcdf_file(tmp_path / "NetCDF", "w").close()
    write("pickle", pickle.dumps(["apple", "pear"]))
    write("HDF5", b"\x89HDF\r\n\x1a\n" + bytes(99))
    for kind, name in (
        ("Parquet", "fruit.parquet"),
        ("Arrow", "fruit.arrow"),
        ("NumPy", "counts.npy"),
    ):
        shutil.copy(CASES / name, tmp_path / kind)
    for path in tmp_path.iterdir():
        with pytest.raises(BadInput, match=f"is a binary {path.name} file"):
            wired("sort", path)


def test_other_binary_input_is_sorted_with_a_note(wired, write):
    assert "looks binary" in wired("sort", write("a", b"b\0\na\n")).report["notes"][-1]


@pytest.mark.parametrize("start", ["PK ", "PAR1", "ORC", "RIFF", "ID3", "GIF89a", "%PDF", "SEQ"])
def test_text_that_resembles_another_format_is_text(write, start):
    assert read(write("a.txt", text := start + "x" * 253 + "mustard " * 100)) == text


@pytest.mark.parametrize("piece_bytes", [4, 1000])
def test_undecodable_lines_may_be_skipped(wired, write, monkeypatch, piece_bytes):
    monkeypatch.setattr(reader, "PIECE_BYTES", piece_bytes)
    path = write("in.txt", b"one\nt\xffw\xffo \xfe\xfe\xfe\n\nfour\nfiv\xc3")
    with pytest.raises(BadInput, match=r"line 5 is not utf-8.*max_bad_records=N \(now 1\)"):
        wired(Stage(), path, max_bad_records=1)
    result = wired(Stage(lambda place, line: [(place[1], line)]), path, max_bad_records=2)
    assert result.pairs() == [(1, "one"), (3, ""), (4, "four")]
    assert result.report["bad_records"] == 2
