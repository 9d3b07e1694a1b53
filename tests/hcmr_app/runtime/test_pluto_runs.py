"""Whole jobs on emulated Plutos, through pyadi-iio and libiio."""

import signal
import socket
import subprocess
import sys
import time
from collections import Counter

import pytest
from dask.distributed import LocalCluster

import hcmr_app
from phy.errors import BadInput, RunFailed
from phy.radio.pluto import bring_up
from phy.radio.pluto.emulator.lab import Lab

THREE = {"scheme": "packed", "speeds": "1,1,1", "redundancy": 2}


@pytest.fixture
def alice(shared):
    return shared / "samples" / "alice.txt"


def count_words(text, uris, **settings):
    """Run the job, check its result, and return its report."""
    result = hcmr_app.run("wordcount", [text], radio="pluto", uri=uris, frequency=915e6, **settings)
    assert dict(result.pairs()) == Counter(text.read_text(encoding="utf-8-sig").split())
    return result.report


def inject_during_shuffle(monkeypatch, lab, unit, kind):
    """Synchronising and sounding take the first 0.1 s after the units are up."""
    real = bring_up.bring_up
    monkeypatch.setattr(bring_up, "bring_up", lambda ask: (real(ask), lab.inject(unit, kind, 0.11)))


def test_the_papers_example_is_exact_through_both_sub_phases_on_a_shared_reference(alice):
    with Lab(7) as lab:
        report = count_words(alice, lab.uris)
        assert all(lab.muted())
    assert report["coherent"]
    kept = [slot["streams"] for slot in report["timeline"] if not slot["lost_bytes"]]
    assert any([len(stream["senders"]) for stream in streams] == [1, 1] for streams in kept)
    assert any(stream["nulled"] for streams in kept for stream in streams)


def test_free_running_units_are_exact_and_admit_that_they_are_not_coherent(alice):
    with Lab(4, "pluto-free") as lab:
        report = count_words(alice, lab.uris, scheme="packed", speeds="1,1,1,1", redundancy=2)
    assert not report["coherent"]


def test_dask_actors_each_open_their_own_unit(alice):
    options = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": None}
    with Lab(3) as lab, LocalCluster(**options) as cluster:
        report = count_words(alice, lab.uris, dask=cluster.scheduler_address, **THREE)
        assert all(lab.muted())
    assert [unit["uri"] for unit in report["plutos"].values()] == lab.uris


@pytest.mark.parametrize(("unit", "kind"), [(2, "overflow"), (1, "underflow"), (3, "stall")])
def test_lost_samples_cost_a_new_synchronisation_and_nothing_else(alice, monkeypatch, unit, kind):
    with Lab(3, stall_s=2.5) as lab:
        inject_during_shuffle(monkeypatch, lab, unit, kind)
        report = count_words(alice, lab.uris, pluto={"timeout_s": 2.0}, **THREE)
        assert all(lab.muted())
    assert report["plutos"][str(unit)]["restarts"] >= 1
    assert report["measurements"]["synchronisations"] >= 2


def test_an_unplugged_unit_is_named_and_the_others_are_muted(alice, monkeypatch):
    with Lab(3) as lab:
        inject_during_shuffle(monkeypatch, lab, 2, "unplug")
        with pytest.raises(RunFailed, match=f"{lab.uris[1]} stopped answering.*unplug it"):
            count_words(alice, lab.uris, **THREE)
        assert lab.muted()[::2] == [True, True]


def test_one_wrong_uri_stops_the_run_before_any_unit_sends(alice):
    with Lab(2) as lab:
        with socket.create_server(("127.0.0.1", 0)) as server:
            wrong = f"ip:127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(BadInput, match=f"No Pluto answers at {wrong}"):
            count_words(alice, [*lab.uris, wrong], **THREE)
        with pytest.raises(BadInput, match="7 nodes need 7 units"):
            count_words(alice, lab.uris)
        assert [device.samples_sent for device in lab.devices] == [0, 0]
        assert all(lab.muted())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_mutes_every_unit_before_the_command_ends(alice, tmp_path, number):
    with Lab(2) as lab:
        command = [sys.executable, "-m", "hcmr_app", "run", "wordcount", alice, "--radio=pluto"]
        command += ["--frequency=915e6", "--scheme=mr", "--speeds=1,1", "--redundancy=1"]
        command += [f"--out={tmp_path / 'out'}", *(f"--uri={uri}" for uri in lab.uris)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
            while not all(device.samples_sent for device in lab.devices) and run.poll() is None:
                time.sleep(0.002)
            run.send_signal(number)
            assert "Traceback" not in run.communicate()[1]
        assert run.returncode == 128 + number
        assert all(lab.muted())
