import bz2
import gzip
import os

import pytest

from hcmr_app import BadInput
from hcmr_app.inputs import files
from hcmr_app.inputs.files import Reader, find_files

TEXT = "naïve café\n\nlast line\n"


def read(path, encoding=None, limit_bytes=10**6):
    return b"".join(Reader([path], encoding, limit_bytes).text(path)).decode()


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
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_reads_alike_however_saved(write, monkeypatch, piece_bytes, name, data, encoding):
    monkeypatch.setattr(files, "PIECE_BYTES", piece_bytes)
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


def test_folders_give_their_files_in_order(write, tmp_path):
    wanted = [write(name, "x") for name in ("in/a.txt", "in/old/part-00000", "in/sub/b.txt")]
    for name in ("in/.DS_Store", "in/old/report.json", "in/out/notes.txt"):
        write(name, "x")
    (tmp_path / "in/sub/loop").symlink_to(tmp_path / "in")
    assert find_files([tmp_path / "in"], tmp_path / "in/out") == wanted


def test_missing_input_and_empty_folders_are_named(tmp_path):
    with pytest.raises(BadInput, match=r"nothing\.txt does not exist"):
        find_files([tmp_path / "nothing.txt"])
    with pytest.raises(BadInput, match="holds no files"):
        find_files([tmp_path])
