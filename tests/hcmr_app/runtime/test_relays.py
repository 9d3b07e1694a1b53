"""Rooms in which some nodes cannot hear each other."""

from pathlib import Path

import numpy as np
import pytest

import hcmr_app
from hcmr_app import RunFailed
from hcmr_app.generate import write_sort_records
from mac import relays
from mac.schemes import SCHEME_NAMES

USERS = Path(__file__).parents[3] / "docs/examples/schedule.py"
LEFT, RIGHT = (1, 2, 3), (5, 6, 7)
DEAD = {
    "star": [(a, b) for a in range(1, 8) for b in range(1, a) if 6 not in (a, b)],
    "two rooms": [(a, b) for a in LEFT for b in RIGHT],
    "one link": [(2, 5)],
}


@pytest.fixture
def sort_in(tmp_path):
    def sort_in(weak_pairs, gain=0.0, size_bytes=30_000, **settings):
        records = write_sort_records(tmp_path / "records.txt", size_bytes, overwrite=True)
        gains = np.exp(2j * np.pi * np.random.default_rng(0).random((7, 7, 1)))
        for a, b in weak_pairs:
            gains[[a - 1, b - 1], [b - 1, a - 1]] *= gain
        np.savez(room := tmp_path / f"room-{gain}.npz", gains=gains, delays_s=[0.0])
        result = hcmr_app.run("sort", records, channel={"measured_channel": room}, **settings)
        assert [line for line, _ in result.pairs()] == sorted(records.read_bytes().splitlines())
        return result.report

    return sort_in


@pytest.mark.parametrize("room", DEAD)
@pytest.mark.parametrize("scheme", [*SCHEME_NAMES, "auto", USERS], ids=lambda name: Path(name).stem)
def test_one_node_that_hears_all_is_enough(sort_in, room, scheme):
    report = sort_in(DEAD[room], scheme=scheme)
    if scheme == "mr":  # each value has one holder, so the dead links' share of them is relayed
        expected = report["delivered_bytes"] * len(DEAD[room]) / 21
        assert report["relayed_bytes"] == pytest.approx(expected, rel=0.3)


def test_a_slow_link_is_gone_around(sort_in, monkeypatch):
    options = {"gain": 0.045, "size_bytes": 400_000, "scheme": "mr"}  # 3 dB, beside 30
    around = sort_in(DEAD["two rooms"], **options)
    monkeypatch.setattr(relays, "LEAST_GAIN", 1e9)
    direct = sort_in(DEAD["two rooms"], **options)
    assert around["relayed_bytes"] > direct["relayed_bytes"] == 0
    assert around["airtime_s"] < 0.7 * direct["airtime_s"]


def test_waves_and_a_relay_that_fails(sort_in):
    report = sort_in(DEAD["one link"], scheme="mr", waves=3, fail=["7@shuffle", "6@reduce"])
    assert report["relayed_bytes"]


def test_nodes_that_are_cut_off_are_named(sort_in):
    with pytest.raises(RunFailed, match="Nodes 6, 7 are cut off"):
        sort_in([(a, b) for a in range(1, 6) for b in (6, 7)], scheme="packed")


def test_a_node_that_nobody_hears_is_cut_off_too(tmp_path, prose):
    gains = np.ones((7, 7, 1), complex)
    gains[2] = 0
    np.savez(room := tmp_path / "room.npz", gains=gains, delays_s=[0.0])
    with pytest.raises(RunFailed, match="Node 3 is cut off"):
        hcmr_app.run("wordcount", prose, scheme="mr", channel={"measured_channel": room})
