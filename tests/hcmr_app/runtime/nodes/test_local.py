"""Nodes in one process decode on several cores, which changes no result."""

import threading

import pytest

import hcmr_app
from hcmr_app.generate import write_sort_records
from mac.ofdm.node.reception import Reception


@pytest.fixture
def sort(tmp_path, monkeypatch):
    """Give a run's report, and the threads that decoded."""
    path, decode = write_sort_records(tmp_path / "records", 400_000), Reception.decode

    def run(**settings):
        def watched(*arguments):
            threads.add(threading.current_thread())
            decode(*arguments)

        threads = set()
        monkeypatch.setattr(Reception, "decode", watched)
        return hcmr_app.run("sort", [path], preset="office", **settings).report, threads

    return run


@pytest.mark.parametrize("antennas", [1, 2])
def test_more_cores_give_the_same_run(sort, antennas):
    (one, here), (two, elsewhere) = (sort(processes=n, antennas=antennas) for n in (1, 2))
    assert here == {threading.current_thread()} and here.isdisjoint(elsewhere)
    for name in "airtime_parts_s", "measurements":
        assert one[name] == two[name]


def test_a_users_estimator_need_not_be_thread_safe(sort):
    _, threads = sort(processes=2, link={"estimator": lambda raw, *_: raw})
    assert threads == {threading.current_thread()}
