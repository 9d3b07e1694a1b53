"""Whole jobs on emulated Plutos, through pyadi-iio and libiio."""

import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

import hcmr_app
from hcmr_app.cli.summary import summarise
from hcmr_app.generate import write_sort_records
from mac.ofdm.link import OfdmLink
from phy.errors import BadInput
from phy.radio.pluto.emulator.hardware import Hardware
from phy.radio.pluto.emulator.lab import Lab

FLAT = {"fading": "none", "delay_spread_s": 0.0}
MILD = Hardware(filters=False, coupling_db=0, leakage_dbc=-50)
TWO = {"scheme": "mr", "speeds": "1,1", "redundancy": 1}
THREE = {"scheme": "packed", "speeds": "1,1,1", "redundancy": 2}


@pytest.fixture
def book(prose):
    """Enough words to keep three units shuffling for several rounds."""
    lines = prose.read_text("utf-8").splitlines()
    prose.write_text("".join(f"{line} {line.replace(' ', '-')}\n" for line in lines), "utf-8")
    return prose


def count_words(text, uris, **settings):
    """Run the job, check its result, and return its report."""
    result = hcmr_app.run("wordcount", [text], radio="pluto", uri=uris, frequency=915e6, **settings)
    assert dict(result.pairs()) == Counter(text.read_text(encoding="utf-8-sig").split())
    return result.report


def inject_during_shuffle(monkeypatch, lab, unit, kind):
    """The fault comes while the first slots are queued."""
    real = OfdmLink.send

    def send(*arguments):
        monkeypatch.setattr(OfdmLink, "send", real)
        lab.inject(unit, kind, after_s=0.02)
        return real(*arguments)

    monkeypatch.setattr(OfdmLink, "send", send)


def test_the_papers_example_is_exact_through_both_sub_phases_on_a_shared_reference(book):
    with Lab(7) as lab:
        report = count_words(book, lab.uris)
        assert all(lab.muted())
    assert report["coherent"]
    kept = [slot["streams"] for slot in report["timeline"] if not slot["lost_bytes"]]
    assert any([len(stream["senders"]) for stream in streams] == [1, 1] for streams in kept)
    assert any(stream["nulled"] for streams in kept for stream in streams)


def test_free_running_units_are_exact_and_admit_that_they_are_not_coherent(book):
    with Lab(4, "pluto-free") as lab:
        report = count_words(book, lab.uris, scheme="packed", speeds="1,1,1,1", redundancy=2)
    assert not report["coherent"]


def test_a_loud_own_signal_filters_and_leakage_cost_neither_snr_nor_airtime(tmp_path):
    write_sort_records(records := tmp_path / "records", 300_000)
    reports = []
    for hardware in (MILD, Hardware(filters=True, coupling_db=30, leakage_dbc=-23)):
        with Lab(2, "pluto-free", 1, channel=FLAT | {"snr_db": 24}, hardware=hardware) as lab:
            units = {"radio": "pluto", "uri": lab.uris, "frequency": 915e6}
            reports.append(hcmr_app.run("sort", [records], **units, **TWO).report)
    mild, hard = reports
    (_, there_db), (back_db, _) = hard["measurements"]["link_snr_db"]
    assert (there_db, back_db) == pytest.approx((24, 24), abs=2)
    assert hard["airtime_s"] < 1.1 * mild["airtime_s"]


@pytest.mark.parametrize(("unit", "kind"), [(1, "underflow"), (3, "stall")])
def test_lost_samples_cost_a_new_synchronisation_and_nothing_else(book, monkeypatch, unit, kind):
    with Lab(3, stall_s=3.0) as lab:
        inject_during_shuffle(monkeypatch, lab, unit, kind)
        report = count_words(book, lab.uris, pluto={"timeout_s": 2.0}, **THREE)
        assert all(lab.muted())
    assert report["plutos"][str(unit)]["restarts"] >= 1
    assert report["measurements"]["synchronisations"] >= 2


@pytest.mark.parametrize("unit", [1, 2])
def test_an_unplugged_unit_is_a_failed_node(book, monkeypatch, unit):
    with Lab(3) as lab:
        inject_during_shuffle(monkeypatch, lab, unit, "unplug")
        report = count_words(book, lab.uris, **THREE)
        assert lab.muted().count(True) == 2
    assert [failure["node"] for failure in report["failures"]] == [unit]
    assert f"{lab.uris[unit - 1]} stopped answering" in summarise(report, Path("out"))


def test_a_unit_unplugged_while_the_units_are_brought_up_is_a_failed_node_too(book):
    with Lab(3) as lab:
        lab.inject(1, "unplug", after_s=0.02)
        report = count_words(book, lab.uris, **THREE)
    assert [failure["node"] for failure in report["failures"]] == [1]


def test_the_summary_names_a_receiver_that_clips_and_the_way_to_unmute(book):
    with Lab(3, channel=FLAT, hardware=MILD) as lab:
        clipped = summarise(count_words(book, lab.uris, pluto={"rx_gain_db": 50}, **THREE), Path())
        clean = summarise(count_words(book, lab.uris, **THREE), Path())
    assert "clips" in clipped and "Lower pluto.rx_gain_db" in clipped
    assert "clips" not in clean and "altvoltage1 powerdown 0" in clean


def test_one_wrong_uri_stops_the_run_before_any_unit_sends(book):
    with Lab(2) as lab:
        with socket.create_server(("127.0.0.1", 0)) as server:
            wrong = f"ip:127.0.0.1:{server.getsockname()[1]}"
        with pytest.raises(BadInput, match=f"No Pluto answers at {wrong}"):
            count_words(book, [*lab.uris, wrong], **THREE)
        with pytest.raises(BadInput, match="7 nodes need 7 units"):
            count_words(book, lab.uris)
        assert [device.samples_sent for device in lab.devices] == [0, 0]
        assert all(lab.muted())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_mutes_every_unit_before_the_command_ends(book, tmp_path, number):
    with Lab(2) as lab:
        command = [sys.executable, "-m", "hcmr_app", "run", "wordcount", book, "--radio=pluto"]
        command += ["--frequency=915e6", "--scheme=mr", "--speeds=1,1", "--redundancy=1"]
        command += [f"--out={tmp_path / 'out'}", *(f"--uri={uri}" for uri in lab.uris)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
            while not all(device.samples_sent for device in lab.devices) and run.poll() is None:
                time.sleep(0.002)
            run.send_signal(number)
            assert "Traceback" not in run.communicate()[1]
        assert run.returncode == 128 + number
        assert all(lab.muted())
