"""Short bursts share their training, as long as the channels hold still."""

import pytest

from mac.ofdm.coordinator import training


def short_slots(bench, **room):
    """Give the share of the airtime that training takes, and the share of bytes that arrive."""
    air = bench(7, **room)
    shares = air.send([air.broadcast(60) for _ in range(600)])
    return air.link.airtime.training / air.airtime_s, sum(shares.values()) / len(shares)


@pytest.mark.parametrize("room", [{}, {"antennas": 2}, {"link": {"power": "total"}}], ids=str)
def test_most_of_the_training_goes_and_no_more_is_lost(bench, monkeypatch, room):
    shared, arrived = short_slots(bench, **room)
    monkeypatch.setattr(training.SharedTraining, "is_needed", lambda *_: True)
    own, arrived_with_own = short_slots(bench, **room)
    assert shared < 0.7 * own
    assert arrived > arrived_with_own - 0.02


def test_where_channels_move_the_training_is_renewed(bench, monkeypatch):
    _, arrived = short_slots(bench, doppler_hz=15)
    monkeypatch.setattr(training, "MOST_CHANGE", 1e6)
    assert arrived > short_slots(bench, doppler_hz=15)[1] + 0.1
