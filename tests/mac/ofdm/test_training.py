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


@pytest.mark.parametrize(
    ("limit", "size", "count", "room"),
    [
        ("MOST_CHANGE", 60, 300, {"doppler_hz": 15}),
        ("SHORT", 4000, 60, {"doppler_hz": 1, "transmit_evm_db": -28}),
        ("OLDEST_SAMPLES", 400, 1500, {"doppler_hz": 0.2}),
    ],
)
def test_where_channels_move_each_limit_saves_bytes(bench, monkeypatch, limit, size, count, room):
    def arrived():
        air = bench(7, **room)
        air.link.observe()
        return sum(air.send([air.broadcast(size) for _ in range(count)]).values()) / 4

    within = arrived()
    monkeypatch.setattr(training, limit, 10**12)
    training._short.cache_clear()
    without = arrived()
    training._short.cache_clear()
    assert within > without + 0.1


def test_a_burst_too_short_for_every_ports_pilots_keeps_its_training(bench):
    air = bench(7, antennas=4, link={"fft_size": 64})
    air.link.observe()
    assert min(air.send([air.broadcast(8) for _ in range(30)]).values()) > 0.9
