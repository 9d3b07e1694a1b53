import json

import numpy as np
import pytest
import sigmf
from typer.testing import CliRunner

import phy
from benchmarks.offset_channel import white_noise
from hcmr_app.cli import build_app
from phy.errors import BadInput
from phy.modem.inspection import PIECE_SAMPLES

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
