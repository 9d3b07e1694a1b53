"""Whole jobs over GNU Radio, a recording and a measured channel."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest
import sigmf

import hcmr_app
from hcmr_app.generate import write_sort_records
from phy.errors import BadInput
from tests.phy.radio.gnuradio.installed import needs_gnuradio


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "records.txt"
    write_sort_records(path, 400_000)
    return path


def sort(records, out=None, **settings):
    return hcmr_app.run("sort", [records], out=out, processes=1, **settings)


def is_sorted_input(result, records):
    lines = sorted(records.read_bytes().splitlines(keepends=True))
    return b"".join(part.read_bytes() for part in result.parts) == b"".join(lines)


@needs_gnuradio
def test_words_are_counted_over_gnuradio(prose, counts):
    result = hcmr_app.run("wordcount", [prose], out=None, radio="gnuradio", processes=1)
    assert result.pairs() == counts


@needs_gnuradio
@pytest.mark.parametrize("snr", [20, 35])
def test_gnuradio_takes_sims_airtime(records, tmp_path, snr):
    result = sort(records, tmp_path / "out", radio="gnuradio", snr=snr)
    assert is_sorted_input(result, records)
    expected_s = sort(records, snr=snr).report["airtime_s"]
    assert result.report["airtime_s"] == pytest.approx(expected_s, rel=0.05)


@contextmanager
def running_on_gnuradio(tmp_path):
    """The command, and its GNU Radio process once samples flow through it."""
    write_sort_records(tmp_path / "records.txt", 5_000_000)
    options = ["sort", "records.txt", "--out", "out", "--radio", "gnuradio", "--snr", "10"]
    with subprocess.Popen(
        [sys.executable, "-m", "hcmr_app", "run", *options, "--record"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as run:
        try:
            while not any(path.stat().st_size for path in tmp_path.rglob("*-rx.sigmf-data")):
                assert run.poll() is None, run.stderr.read()
                time.sleep(0.05)
            yield run, next(filter(is_flowgraph, psutil.Process(run.pid).children()))
        finally:
            run.kill()


def is_flowgraph(process):
    with suppress(psutil.NoSuchProcess):
        return any("libgnuradio" in mapped.path for mapped in process.memory_maps())


@needs_gnuradio
def test_killing_gnuradio_ends_the_run_with_its_cause(tmp_path):
    with running_on_gnuradio(tmp_path) as (run, flowgraph):
        flowgraph.kill()
        errors = run.communicate(timeout=120)[1]
    assert run.returncode == 1
    assert "GNU Radio stopped (killed by signal 9)" in errors and "Traceback" not in errors
    assert not list(tmp_path.rglob("part-*"))


@needs_gnuradio
def test_ctrl_c_leaves_no_gnuradio_behind(tmp_path):
    with running_on_gnuradio(tmp_path) as (run, flowgraph):
        os.killpg(run.pid, signal.SIGINT)
        errors = run.communicate(timeout=120)[1]
    assert run.returncode != 0 and "Traceback" not in errors
    assert not flowgraph.is_running()


def test_a_replay_passes_the_recorded_samples_through_the_receiver(records, tmp_path):
    recorded = sort(records, tmp_path / "first", record=True, snr=15)
    metas = list((tmp_path / "first").rglob("*.sigmf-meta"))
    assert len(metas) == 14
    sigmf.fromfile(str(metas[0])).validate()

    # The SNR setting describes the medium, which a replay does not have.
    replayed = sort(records, tmp_path / "second", replay=str(tmp_path / "first"), snr=35)
    assert is_sorted_input(replayed, records)
    for field in ("airtime_s", "measurements"):
        assert replayed.report[field] == recorded.report[field]

    with pytest.raises(BadInput, match="diverged"):
        sort(records, replay=str(tmp_path / "first"), scheme="packed")
    data = next((tmp_path / "first").rglob("node-2-rx.sigmf-data"))
    data.write_bytes(bytes(data.stat().st_size))
    with pytest.raises(BadInput, match="diverged"):
        sort(records, replay=str(tmp_path / "first"))


def test_a_measured_channel_brings_the_room_back(records, tmp_path):
    first = sort(records, tmp_path / "first", seed=4, snr=25, **{"channel.near_far_db": 10})
    again = sort(records, seed=9, **{"channel.measured_channel": str(tmp_path / "first")})
    one, other = (result.report["measurements"] for result in (first, again))
    snrs_db = [np.array(measurements["link_snr_db"], float) for measurements in (one, other)]
    assert np.nanstd(snrs_db[0]) > 2
    assert np.nanmedian(np.abs(snrs_db[0] - snrs_db[1])) < 0.5
    assert other["channel"]["clock_ppm"] == pytest.approx(one["channel"]["clock_ppm"], abs=0.1)
