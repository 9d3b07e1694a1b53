"""Radios that run late or lose samples."""

import pytest

from phy.errors import RunFailed
from phy.radio.interface import SamplesLost


class Faulty:
    """Node 2's radio, which misbehaves in the chosen calls of `collect`."""

    def __init__(self, radio, fault, calls):
        self.radio, self.fault, self.calls, self.count = radio, fault, calls, 0

    def __getattr__(self, name):
        return getattr(self.radio, name)

    def collect(self, until):
        self.count += 1
        if self.count not in self.calls:
            return self.radio.collect(until)
        if self.fault == "late":
            return self.radio.collect(until + 1000)
        self.radio.collect(until)
        raise SamplesLost


def faulty(fault, calls):
    return lambda node, radio: Faulty(radio, fault, calls) if node == 2 else radio


@pytest.mark.parametrize("fault", ["late", "lost"])
@pytest.mark.parametrize("call", range(1, 9))
def test_one_fault_costs_only_the_rounds_around_it(bench, fault, call):
    air = bench(4, wrap=faulty(fault, [call]))
    assert min(air.send([air.two_transmitters(240_000)]).values()) > 0.6
    assert min(air.send([air.two_transmitters(20_000)]).values()) > 0.9
    if fault == "lost":
        assert air.link.measurements()["synchronisations"] == 2


def test_a_radio_that_always_loses_samples_ends_the_run(bench):
    air = bench(3, wrap=faulty("lost", range(1000)))
    with pytest.raises(RunFailed, match="lost samples"):
        air.link.prepare()


def test_a_clock_that_slipped_in_silence_is_found_again(bench):
    air = bench(3, link={"rate_margin_db": 3.0})
    air.link.prepare()
    air.stations[2].port.clock.origin += 700
    assert air.send([air.unicast(2000)], attempt=3) == {2: 0}
    assert air.send([air.unicast(2000)], attempt=4) == {2: 1}
