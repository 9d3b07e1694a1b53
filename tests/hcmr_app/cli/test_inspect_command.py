import json
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import sigmf
from typer.testing import CliRunner

import phy
from benchmarks.offset_channel import white_noise
from hcmr_app.cli import build_app
from phy.errors import BadInput
from phy.radio.recording.formats import PIECE_SAMPLES

STORED = Path(__file__).parents[2] / "stored"
CASES = STORED / "cases/iq"
BOTH = [(300, 300), (1806, 1806)]
STARTS = [10, PIECE_SAMPLES - 200]


def inspect(*arguments):
    arguments = ["inspect", *map(str, arguments)]
    return CliRunner().invoke(build_app(), arguments, catch_exceptions=False).stdout


def assert_both_found(*arguments):
    bursts = json.loads(inspect(*arguments, "--json"))["bursts"]
    assert [(b["start"], b["decoded"]) for b in bursts] == [(STARTS[0], True), (STARTS[1], False)]
    for burst in bursts:
        assert (burst["mcs"], burst["payload_bytes"]) == ("qpsk-1/2", 300)
        assert burst["cfo_hz"] == pytest.approx(-40e3, abs=500)
        assert burst["snr_db"] == pytest.approx(20, abs=1.5)


@pytest.fixture(scope="module")
def samples():
    """One whole frame, and one that crosses between pieces and is cut short."""
    capture, frame = (
        white_noise(np.random.default_rng(0), STARTS[1] + 1500, 20),
        phy.modulate(bytes(300)),
    )
    for start in STARTS:
        capture[start : start + len(frame)] += frame[: len(capture) - start]
    return (capture * np.exp(-2j * np.pi * 0.02 * np.arange(len(capture))) / 5).astype("<c8")


def write_sigmf(folder, samples, encoding="utf-8", **fields):
    described = {"datatype": "cf32_le", "version": "1.2.0", "sample_rate": 2e6} | fields
    meta = {
        "global": {f"core:{name}": value for name, value in described.items() if value is not None},
        "captures": [{"core:sample_start": 0}],
        "annotations": [],
    }
    samples.tofile(folder / "take.1.sigmf-data")
    (folder / "take.1.sigmf-meta").write_text(json.dumps(meta), encoding)
    return folder / "take.1.sigmf-meta"


@pytest.mark.parametrize(
    ("datatype", "dtype", "gain", "middle"),
    [
        ("cf32_le", "<f4", 1, 0),
        ("cf64_le", "<f8", 1, 0),
        ("ci16_le", "<i2", 2000, 0),
        ("CI16_BE", ">i2", 2000, 0),
        ("ci8", "i1", 127, 0),
        ("cu8", "u1", 127, 127.5),
    ],
)
def test_raw_formats_even_with_a_torn_last_sample(tmp_path, samples, datatype, dtype, gain, middle):
    values = samples.view("<f4") * gain + middle
    (tmp_path / "raw").write_bytes(
        (values.round() if gain > 1 else values).astype(dtype).tobytes() + b"\0"
    )
    assert_both_found(tmp_path / "raw", "--format", datatype, "--rate", "2e6")


@pytest.mark.parametrize("name", ["take.1", "take.1.sigmf-meta", "take.1.sigmf-data"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_sigmf_by_any_of_its_names(tmp_path, samples, name, encoding):
    write_sigmf(tmp_path, samples, encoding)
    assert_both_found(tmp_path / name)


def test_an_archive_written_by_the_sigmf_library(tmp_path, samples):
    sigmf.fromfile(write_sigmf(tmp_path, samples)).archive(tmp_path / "packed.sigmf")
    assert_both_found(tmp_path / "packed.sigmf")


def test_one_of_several_channels(tmp_path, samples):
    path = write_sigmf(tmp_path, np.c_[0 * samples, samples], num_channels=2)
    assert_both_found(path, "--channel", 2)
    assert inspect(path, "--channel", 1).startswith("0 bursts")


def test_the_table(tmp_path, samples):
    rows = inspect(write_sigmf(tmp_path, samples)).splitlines()
    assert rows[1].endswith("300 bytes, decoded") and rows[2].endswith("damaged")
    assert rows[3].startswith("2 bursts")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"sample_rate": None}, "--rate"),
        ({"sample_rate": "fast"}, "cannot read"),
        ({"datatype": "rf32_le"}, "not a complex"),
        ({"datatype": None}, "not a complex"),
        ({"num_channels": 2}, "--channel"),
        ({"dataset": "gone.bin"}, "gone.bin"),
    ],
)
def test_unusable_metadata_is_explained(tmp_path, samples, fields, message):
    with pytest.raises(BadInput, match=message):
        inspect(write_sigmf(tmp_path, samples[:100], **fields))


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("raw", None, "", "no file"),
        ("raw", b"12345678", "", "--format ci16_le"),
        ("raw", b"12345678", "--format ci16_le", "--rate"),
        ("raw", b"12345678", "--format int16 --rate 1", "such as ci16_le"),
        ("raw", b"", "--format ci16_le --rate 1", "no samples"),
        ("a.sigmf-meta", b"{", "", "cannot read"),
        ("a.sigmf-meta", b"[]", "", "cannot read"),
        ("a.sigmf-meta", b'{"global": {}}', "", "a.sigmf-data"),
        ("a.sigmf", b"no archive", "", "cannot read"),
    ],
)
def test_unusable_files_are_explained(tmp_path, name, content, options, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(BadInput, match=message):
        inspect(tmp_path / name, *options.split())


def frames_in(*arguments):
    """Each burst's start, and its time in samples at 20 MS/s. All must have been decoded."""
    bursts = json.loads(inspect(*arguments, "--json"))["bursts"]
    assert all(burst["decoded"] for burst in bursts)
    return [(burst["start"], round(burst["time_s"] * 20e6)) for burst in bursts]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("segment-headers.sigmf-meta", BOTH),
        ("segment-headers.bin", BOTH),
        ("two-recordings.sigmf", BOTH * 2),
        ("float.wav", BOTH),
        ("float.wav --format cf32_le --rate 20e6", BOTH),
        ("complex128.npy", BOTH),
        ("complex128.npy --rate 10e6", [(300, 600), (1806, 3612)]),
        ("at-40MSps.sigmf-meta", [(600, 300), (3612, 1806)]),
        ("at-40MSps.sigmf-meta --signal-rate 20e6", [(600, 300), (3612, 1806)]),
    ],
)
def test_the_stored_cases(arguments, expected):
    name, *options = arguments.split()
    assert frames_in(CASES / name, *options) == expected


def test_what_was_assumed_or_found_is_said():
    said = CliRunner().invoke(build_app(), ["inspect", str(CASES / "complex128.npy")]).stderr
    assert "20 MS/s" in said and "--rate" in said
    assert inspect(CASES / "at-40MSps").endswith("with --signal-rate 20e6\n")
    assert "check --format, --signal-rate" in inspect(CASES / "at-40MSps", "--signal-rate", 40e6)


def test_each_recording_of_an_archive_is_named():
    path = CASES / "two-recordings.sigmf"
    result, names = json.loads(inspect(path, "--json")), [f"{path}:a/a", f"{path}:b/b"]
    assert [each["name"] for each in result["recordings"]] == names
    assert [burst["recording"] for burst in result["bursts"]] == sorted(names * 2)
    assert (result["samples"], result["sample_rate_hz"]) == (2 * 3312, 20e6)
    assert inspect(path).splitlines()[::5] == names


@pytest.mark.parametrize("second_start", [1656, 1806, 1850])
def test_times_follow_gaps_between_segments(tmp_path, second_start):
    path = write_sigmf(tmp_path, np.load(CASES / "complex128.npy").astype("<c8"), sample_rate=20e6)
    captures = [
        {"core:sample_start": 0, "core:global_index": 7000},
        {"core:sample_start": second_start, "core:global_index": 7000 + second_start + 10**6},
    ]
    path.write_text(json.dumps(json.loads(path.read_text()) | {"captures": captures}))
    assert frames_in(path) == [(300, 300), (1806, 1806 + 10**6)]
    bursts = json.loads(inspect(path, "--json"))["bursts"]
    assert [burst["global_index"] for burst in bursts] == [7300, 8806 + 10**6]


@pytest.mark.parametrize(
    ("rate_hz", "offset_hz", "options"),
    [
        (25e6, 0, ""),
        (61.44e6, 0, ""),
        (80e6, 0, ""),
        (6e6, 0, "--rate 70e6 --signal-rate 19e6"),
        (50e6, -12e6, "--signal-offset -12e6"),
    ],
)
def test_oversampled_dense_frames_across_pieces(tmp_path, rate_hz, offset_hz, options):
    times = 70 / 19 if "--rate" in options else rate_hz / 20e6
    frame, sent = phy.modulate(bytes(2000), "1024qam-3/4"), np.zeros(19 * 12_000, complex)
    starts = [1000, round(PIECE_SAMPLES / times) - 900]
    for start in starts:
        sent[start : start + len(frame)] = frame
    taken = scipy.signal.resample(sent, round(len(sent) * times))
    taken *= np.exp(2j * np.pi * offset_hz / rate_hz * np.arange(len(taken)))
    taken += white_noise(np.random.default_rng(0), len(taken), 45)
    path = write_sigmf(tmp_path, taken.astype("<c8"), sample_rate=rate_hz)
    found = [start for start, _ in frames_in(path, *options.split())]
    assert found == pytest.approx(np.multiply(starts, times), abs=1)


def test_weak_bursts_at_the_recordings_own_rate_are_kept(tmp_path):
    capture = white_noise(np.random.default_rng(0), 5000, -1)
    capture[700:1020] += phy.modulate(b"")[:320]
    (burst,) = json.loads(inspect(write_sigmf(tmp_path, capture.astype("<c8")), "--json"))["bursts"]
    assert (burst["start"], burst["signal_rate_hz"], burst["mcs"]) == (700, 2e6, None)


@pytest.mark.parametrize(
    "options",
    ["--signal-rate 41e6", "--signal-rate 20", "--signal-rate nan", "--signal-offset 3e7"],
)
def test_a_signal_that_the_recording_cannot_hold_is_refused(options):
    with pytest.raises(BadInput, match=f"{options.split()[0]} must be"):
        inspect(CASES / "at-40MSps", *options.split())


def test_the_released_recording_shows_its_beacons_on_each_nodes_clock():
    folder = STORED / "released/d7638b4/run"
    bursts = json.loads(inspect(folder, "--json"))["bursts"]
    found = [(Path(burst["recording"]).stem, burst["start"]) for burst in bursts]
    assert len(found) == 8 and {("node-2-rx", 11156), ("node-3-tx", 326)} < set(found)
    sends = sigmf.fromfile(folder / "recording/node-3-tx").get_captures()
    beacon = bursts[found.index(("node-3-tx", 326))]
    assert beacon["global_index"] == sends[1]["core:global_index"]
