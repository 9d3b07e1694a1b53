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


WAV_DATA, LIST = (PARTS * 256).astype("<i2").tobytes(), b"LIST\5\0\0\0INFOx\0"


def wav_head(data_bytes, mark=b"RIFF"):
    """The sizes have 32 bits, and RF64 keeps whole ones in a chunk of its own."""
    form = struct.pack("<4sIHHIIHH", b"fmt ", 16, 1, 2, 10**6, 4 * 10**6, 4, 16)
    if mark != b"RIFF":
        form, data_bytes = struct.pack("<4sIQQQI", b"ds64", 28, 0, data_bytes, 0, 0) + form, -1
    sizes = (data_bytes and data_bytes + 36) % 2**32, data_bytes % 2**32
    return (
        struct.pack("<4sI4s", mark, sizes[0], b"WAVE")
        + form
        + b"data"
        + sizes[1].to_bytes(4, "little")
    )


@pytest.mark.parametrize("mark", [b"RIFF", b"RF64", b"BW64"])
@pytest.mark.parametrize(
    ("stated", "after"),
    [
        (0, b""),
        (0, b"\1"),
        (40, b""),
        (2**31 - 1, b""),
        (2**32 - 1, b""),
        (200, LIST),
        (200, LIST * 2),
    ],
)
def test_a_wav_file_gives_all_its_samples_and_no_more_whatever_size_it_states(
    tmp_path, mark, stated, after
):
    (tmp_path / "a.wav").write_bytes(wav_head(stated, mark) + WAV_DATA + after)
    assert read(tmp_path / "a.wav") == [*SAMPLES]


@pytest.mark.parametrize("mark", [b"RIFF", b"RF64"])
@pytest.mark.parametrize(("stated", "after"), [(2**33 + 200, LIST), (2**33 + 200, b""), (0, b"")])
def test_a_wav_file_over_4_gib_has_all_its_samples(tmp_path, mark, stated, after):
    with open(tmp_path / "sparse.wav", "wb") as file:
        file.write(wav_head(stated, mark) + WAV_DATA)
        file.truncate(file.seek(2**33, 1))
        file.write(after)
    with open_recordings(tmp_path / "sparse.wav") as (recording,):
        assert recording.sample_count == 2**31 + 50
        assert next(recording.pieces()).tolist() == [*SAMPLES[:16]]


def test_a_big_endian_wav_file(tmp_path):
    fields = b"RIFX", 236, b"WAVEfmt ", 16, 1, 2, 1000, 4000, 4, 16, b"data", 200
    head = struct.pack(">4sI8sIHHIIHH4sI", *fields)
    (tmp_path / "a.wav").write_bytes(head + (PARTS * 256).astype(">i2").tobytes())
    assert read(tmp_path / "a.wav") == [*SAMPLES]


@pytest.mark.parametrize(
    ("clocks", "indices", "expected_s"),
    [
        (["00:00.000Z", "00:02.000Z", "01:07.5Z"], None, [0, 2, 67.5]),
        (["00:00", "00:02.123456789z", "00:03-01:00"], None, [0, 2.123456, 3603]),
        (["00:00Z", "00:00Z", "00:01Z"], None, [0, 0.01, 1]),  # a coarse clock
        (["00:00Z", "00:02Z", None], None, [0, 2, 2.01]),
        ([None, "00:02Z", "00:05Z"], None, [0, 0.01, 3.01]),
        (["00:00Z", "00:02Z", "00:05Z"], [7, 2008, 5009], [0, 2.001, 5.002]),  # a count is exact
        (["00:00Z", "00:02Z", "00:05Z"], [0, 0, 0], [0, 2, 5]),  # unless it starts again
    ],
)
def test_segments_begin_when_their_datetimes_say(tmp_path, clocks, indices, expected_s):
    captures = [
        {"sample_start": 10 * n, "global_index": indices and indices[n]}
        | {"datetime": clock and f"2024-05-06T12:{clock}"}
        for n, clock in enumerate(clocks)
    ]
    with open_recordings(write_pair(tmp_path / "a", bytes(60), captures, sample_rate=1e3)) as (
        one,
    ):
        times_s = [one.locate(sample, sample)[1] - 0.004 for sample in (4, 14, 24)]
    assert times_s == pytest.approx(expected_s)


def test_an_unreadable_datetime_is_named_where_it_would_count(tmp_path):
    captures = [{"sample_start": start, "datetime": "6/5/24"} for start in (0, 5)]
    assert len(read(write_pair(tmp_path / "a", bytes(60), captures[:1]))) == 30
    with pytest.raises(BadInput, match="core:datetime is '6/5/24'"):
        read(write_pair(tmp_path / "a", bytes(60), captures))
