import json
import shutil
import struct
import tracemalloc
import wave
from pathlib import Path

import numpy as np
import pytest
import sigmf
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import wavfile

from phy.errors import BadInput
from phy.radio.recording import formats
from phy.radio.recording.reader import open_recordings

STORED = Path(__file__).parents[3] / "stored"
PARTS = np.random.default_rng(0).integers(-128, 128, (50, 2))
SAMPLES = (PARTS @ [1, 1j]) / 128


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    monkeypatch.setattr(formats, "PIECE_SAMPLES", 16)


def read(path, *options, **named):
    with open_recordings(path, *options, **named) as recordings:
        found = [np.concatenate(list(each.pieces())) for each in recordings]
    assert [len(each) for each in found] == [each.sample_count for each in recordings]
    return np.concatenate(found).tolist()


def write_pair(stem, content, captures=(), **fields):
    about = {"datatype": "ci8", "sample_rate": 1e6} | fields
    meta = {
        "global": {f"core:{name}": value for name, value in about.items()},
        "captures": [{f"core:{name}": value for name, value in each.items()} for each in captures],
    }
    stem.parent.mkdir(exist_ok=True)
    stem.with_suffix(".sigmf-meta").write_text(json.dumps(meta))
    stem.with_name(fields.get("dataset", f"{stem.name}.sigmf-data")).write_bytes(content)
    return stem


@given(
    headers=st.dictionaries(st.integers(0, 49), st.integers(0, 7), max_size=6),
    trailing=st.integers(0, 5),
    offset=st.sampled_from([0, 1000]),
)
def test_headers_before_any_segments_are_skipped(tmp_path_factory, headers, trailing, offset):
    rows = [b"H" * headers.get(at, 0) + row.tobytes() for at, row in enumerate(PARTS.astype("i1"))]
    captures = [{"sample_start": offset + at, "header_bytes": size} for at, size in headers.items()]
    stem, content = tmp_path_factory.getbasetemp() / "a", b"".join(rows) + b"T" * trailing
    write_pair(stem, content, captures, dataset="a.bin", trailing_bytes=trailing, offset=offset)
    assert read(stem) == SAMPLES.tolist()


def test_segments_past_the_end_of_a_cut_file_are_left_out(tmp_path):
    captures = [{"sample_start": 0}, {"sample_start": 90, "header_bytes": 4}]
    assert read(write_pair(tmp_path / "a", PARTS.astype("i1").tobytes(), captures)) == [*SAMPLES]


@pytest.mark.parametrize(
    ("kind", "name"),
    [("tar", "x.sigmf"), ("gztar", "x.sigmf.gz"), ("xztar", "x.sigmf.xz"), ("zip", "x.sigmf.zip")],
)
def test_each_recording_of_an_archive_has_its_own_metadata(tmp_path, kind, name):
    folder, header = tmp_path / "in", [{"sample_start": 0, "header_bytes": 3}]
    write_pair(folder / "a", b"abc" + PARTS.astype("i1").tobytes(), header, dataset="a.bin")
    write_pair(folder / "b", (PARTS * 256).astype(">i2").tobytes(), datatype="ci16_be")
    (folder / "._a.sigmf-meta").write_bytes(b"\0\5\26\7")
    path = Path(shutil.make_archive(tmp_path / "x", kind, tmp_path, "in")).rename(tmp_path / name)
    assert read(path) == read(folder) == [*SAMPLES] * 2
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(BadInput, match="cannot read"):
        read(path)


def test_the_released_recordings_read_as_in_the_sigmf_library(monkeypatch):
    monkeypatch.undo()
    paths = list(STORED.glob("released/*/run/recording/*.sigmf-meta"))
    assert paths
    for path in paths:
        assert read(path) == sigmf.fromfile(path).read_samples().tolist()


@pytest.mark.parametrize("width", [1, 2, 3, 4])
@pytest.mark.parametrize("cut_samples", [0, 5])
def test_wav_files_of_whole_numbers_even_if_cut_short(tmp_path, width, cut_samples):
    path, top = tmp_path / "A.WAV", (PARTS + 128 * (width == 1)).astype("u1")
    with wave.open(str(path), "wb") as file:
        file.setparams((2, width, 48_000, 0, "NONE", ""))
        file.writeframes(np.pad(top[..., None], [(0, 0), (0, 0), (width - 1, 0)]).tobytes())
    path.write_bytes(path.read_bytes()[: 44 + (50 - cut_samples) * 2 * width])
    assert read(path) == [*SAMPLES[: 50 - cut_samples]]


def test_a_wav_file_with_two_receivers_and_an_sdr_programs_chunk(tmp_path):
    wavfile.write(path := tmp_path / "a.wav", 2_000_000, np.c_[0 * PARTS, PARTS / 128])
    chunks = b"auxi\4\0\0\0abcd" + path.read_bytes()[12:]
    path.write_bytes(b"RIFF" + struct.pack("<I", len(chunks) + 4) + b"WAVE" + chunks)
    assert read(path, channel=2) == [*SAMPLES]
    with open_recordings(path, channel=1) as (recording,):
        assert recording.sample_rate_hz == 2e6


@pytest.mark.parametrize(
    ("array", "channel"),
    [
        (SAMPLES.astype(">c8"), None),
        (SAMPLES[None, None], None),
        (np.c_[0 * SAMPLES, SAMPLES], 2),
        (np.array([SAMPLES, 0 * SAMPLES, 0 * SAMPLES]), 1),
        (np.asfortranarray(np.c_[0 * SAMPLES, SAMPLES]), 2),
        (PARTS / 128, None),
        (PARTS.T.astype("i1").copy(), None),
    ],
)
def test_numpy_files_of_any_layout(tmp_path, array, channel):
    np.save(tmp_path / "a.npy", array)
    assert read(tmp_path / "a.npy", channel=channel) == [*SAMPLES]


@pytest.mark.parametrize(
    ("name", "write", "datatype", "message"),
    [
        ("a.wav", lambda path: wavfile.write(path, 1, np.zeros(9, "i2")), None, "not I and Q"),
        ("a.wav", lambda path: path.write_bytes(b"RIFF\4\0\0\0WAVE"), None, "cannot read"),
        ("a.npy", lambda path: np.save(path, np.zeros(9)), None, r"float64\[9\]: save complex"),
        ("a.npy", lambda path: np.save(path, np.array([{}])), None, "cannot read"),
        ("a.npy", lambda path: np.save(path, SAMPLES[:0]), None, "no samples"),
        ("a.npy", lambda path: np.save(path, SAMPLES), "cf32_le", "leave out --format"),
        ("a.npz", lambda path: np.savez(path, SAMPLES), "cf32_le", "save it as"),
        ("a.gz", lambda path: path.write_bytes(bytes(99)), "cf32_le", "unpack it"),
        ("a", lambda path: path.mkdir(), None, "no .sigmf-meta"),
    ],
)
def test_what_is_not_samples_is_refused(tmp_path, name, write, datatype, message):
    write(tmp_path / name)
    with pytest.raises(BadInput, match=message):
        read(tmp_path / name, datatype, 1e6)


def test_a_compressed_archive_is_not_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "PIECE_SAMPLES", 1 << 14)
    write_pair(tmp_path / "in/a", bytes(20_000_000))
    path = shutil.make_archive(tmp_path / "x", "gztar", tmp_path, "in")
    tracemalloc.start()
    with open_recordings(path) as (recording,):
        assert sum(map(len, recording.pieces())) == 10_000_000
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2_000_000
