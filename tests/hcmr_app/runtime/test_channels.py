"""Whole runs in standard rooms and on users' own channels."""

import re
import tracemalloc
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.io import savemat

import hcmr_app
from hcmr_app.generate import write_sort_records
from phy.errors import BadInput
from phy.radio.channel.channel_file import load_channel_file
from tests.phy.radio.gnuradio.installed import needs_gnuradio

MANUAL = Path(__file__).parents[3] / "docs" / "channels.md"
BAND_HZ = np.arange(-28, 29) / 64 * 20e6


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return write_sort_records(tmp_path_factory.mktemp("input") / "records.txt", 150_000)


def sort_exactly(records, out, **settings):
    report = hcmr_app.run("sort", records, out, processes=1, **settings).report
    parts = b"".join(path.read_bytes() for path in sorted(out.glob("part-*")))
    assert parts.splitlines() == sorted(records.read_bytes().splitlines())
    return report


def export_as_the_manual_says(words, file, **names):
    blocks = re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    (export,) = (block for block in blocks if words in block)
    exec(export.replace('"room.npz"', repr(str(file))), names)
    return file


@pytest.fixture(scope="module")
def quadriga_file(tmp_path_factory):
    return export_as_the_manual_says("quadriga_lib", tmp_path_factory.mktemp("q") / "room.npz")


@pytest.mark.parametrize("synthetic_array", [True, False])
def test_the_manual_exports_either_shape_of_sionnas_delays(tmp_path, synthetic_array):
    random, sionna = np.random.default_rng(0), Mock()
    a, tau = random.random((3, 2, 3, 2, 4, 5)), 1e-7 * random.random((3, 2, 3, 2, 4))
    sionna.rt.PathSolver()().cir.return_value = a, tau[:, 1, :, 0] if synthetic_array else tau
    file = export_as_the_manual_says("sionna", tmp_path / "room.npz", sionna=sionna, scene=0, np=np)
    read = load_channel_file(file)  # Sionna has receivers first, and time last
    assert read.gains[4, 0, 2, 0, 1] == pytest.approx(a[2, 1, 0, 0, :, 4], rel=0.01)
    assert read.delays_s[0, 0, 2, 0, 1].tolist() == tau[2, 1, 0, 0].tolist()


def test_nodes_measure_a_moving_quadriga_channel_from_either_file(quadriga_file, records, tmp_path):
    with np.load(quadriga_file) as saved:
        arrays = dict(saved)
    savemat(tmp_path / "room.mat", arrays)
    one, other = (
        sort_exactly(
            records, tmp_path / file.suffix[1:], snr=25, channel={"measured_channel": file}
        )
        for file in (quadriga_file, tmp_path / "room.mat")
    )
    assert one["timeline"] == other["timeline"]

    turns = np.exp(-2j * np.pi * arrays["delays_s"][..., None] * BAND_HZ)
    powers = np.mean(np.abs(np.einsum("tslp,slpf->tlsf", arrays["gains"], turns)) ** 2, axis=3)
    links = ~np.eye(7, dtype=bool)
    snrs_db = 25 + 10 * np.log10(powers[:, links] / powers[:, links].mean())  # [snapshot, link]
    assert np.ptp(snrs_db[0]) > 10 and np.ptp(snrs_db, axis=0).max() > 3
    during = snrs_db[: 2 + int(one["airtime_s"] / arrays["interval_s"])]
    measured_db = np.array(one["measurements"]["link_snr_db"], float)[links]
    assert np.all(measured_db > during.min(axis=0) - 1.5)
    assert np.all(measured_db < during.max(axis=0) + 1.5)


def test_a_series_that_ends_before_the_run_is_bad_input(quadriga_file, records, tmp_path):
    with np.load(quadriga_file) as saved:
        np.savez(tmp_path / "short.npz", **dict(saved) | {"interval_s": 1e-5})
    with pytest.raises(BadInput, match="shorter than the run"):
        sort_exactly(
            records, tmp_path / "out", channel={"measured_channel": tmp_path / "short.npz"}
        )
    assert not list(tmp_path.glob("out/part-*"))


def test_the_public_measured_links_carry_a_job(shared, records, tmp_path):
    file = shared / "channels" / "measured_links.npz"
    report = sort_exactly(records, tmp_path, channel={"measured_channel": file})
    assert np.nanmean(np.array(report["measurements"]["link_snr_db"], float)) == pytest.approx(
        30, abs=1.5
    )


@needs_gnuradio
def test_gnuradio_takes_sims_airtime_in_the_office(records, tmp_path):
    sim, gnuradio = (
        sort_exactly(records, tmp_path / radio, preset="office", radio=radio)["airtime_s"]
        for radio in ("sim", "gnuradio")
    )
    assert gnuradio == pytest.approx(sim, rel=0.05)


def test_memory_does_not_grow_with_the_lead_time(tmp_path):
    records, peaks = write_sort_records(tmp_path / "records.txt", 3000), []
    for lead_time_s in (0.1, 1):
        tracemalloc.start()
        channel = {"lead_time_s": lead_time_s, "fading": "none"}
        cluster = {"k1": 2, "gamma1": "1/2", "k2": 2, "gamma2": "1/2"}
        report = sort_exactly(records, tmp_path / str(lead_time_s), channel=channel, **cluster)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert report["airtime_s"] > lead_time_s
    assert peaks[1] < 1.1 * peaks[0] and peaks[1] < 100e6


def test_long_flights_cost_no_airtime_and_are_noted(records, tmp_path):
    random, reports = np.random.default_rng(3), []
    gains = random.standard_normal((7, 7, 6)).view(complex) * [1, 0.5, 0.25]
    for flights_s in np.zeros((7, 7, 1)), random.uniform(3e-6, 9e-6, (7, 7, 1)):
        file = tmp_path / f"{len(reports)}.npz"
        np.savez(file, gains=gains, delays_s=flights_s + np.array([0, 50e-9, 120e-9]))
        out, channel = file.with_suffix(""), {"measured_channel": file}
        reports.append(sort_exactly(records, out, channel=channel))
    near, far = reports
    assert far["airtime_s"] == pytest.approx(near["airtime_s"], rel=0.02)
    assert ["time of flight" in " ".join(report["notes"]) for report in reports] == [False, True]
