"""Chained media against a plain one, with delay lines in place of GNU Radio."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phy.radio.gnuradio.chained import ReceiveChains, TransmitChains
from phy.radio.scenario import draw_scenario
from phy.radio.settings import channel_settings
from phy.radio.sim.medium import SimMedium

TRUTH = draw_scenario(channel_settings("indoor", {"antennas": [1, 2, 1]}), 3, seed=1)
BURST = np.random.default_rng(0).standard_normal(1400, np.float32).view(np.complex64)


class DelayLines:
    def __init__(self, latency_samples, shape=lambda samples: samples):
        self.latency_samples, self._shape = latency_samples, shape
        self.streams = {}

    def push(self, node, samples):
        silence = np.zeros((*samples.shape[:-1], self.latency_samples), np.complex64)
        before = self.streams.get(node, silence)
        self.streams[node] = stream = np.concatenate([before, samples], axis=-1)
        first = before.shape[-1] - self.latency_samples
        return self._shape(stream[..., first : first + samples.shape[-1]])


def exchange(medium, pauses=(), shape=lambda samples: samples, time=8000):
    """Nodes 1 and 2 send in turn, and all listen twice over, while time moves by `pauses`."""
    start = {node: round(TRUTH.clock(node, time)) for node in (1, 2, 3)}
    for node, offset, burst in ((2, 900, np.stack([BURST, BURST[::-1]])), (1, 0, BURST)):
        assert medium.send(node, start[node] + offset, shape(burst))
    for node in start:
        assert medium.capture(node, start[node] - 50, 2000)
        assert medium.capture(node, start[node] + 300, 100)
    heard = {node: [] for node in start}
    for node, offset in [*pauses, (1, 3000), (2, 3000), (3, 3000)]:
        heard[node] += medium.collect(node, start[node] + offset)
        assert medium.now(node) >= start[node] + offset
    by_start = [sorted(heard[node], key=lambda each: each.start) for node in start]
    return np.concatenate([each.samples.ravel() for captures in by_start for each in captures])


@given(
    st.integers(0, 900),
    st.integers(0, 900),
    st.lists(
        st.tuples(st.integers(1, 3), st.integers(-4000, 2500) | st.integers(0, 9)), max_size=8
    ),
)
def test_latency_and_the_way_that_time_moves_leave_samples_in_place(transmit, receive, pauses):
    medium = TransmitChains(SimMedium(TRUTH), TRUTH, DelayLines(transmit, np.conj))
    medium = ReceiveChains(medium, TRUTH, DelayLines(receive, np.negative))
    expected = -exchange(SimMedium(TRUTH), shape=np.conj)
    np.testing.assert_allclose(exchange(medium, pauses), expected, atol=2e-4)


@pytest.mark.parametrize("chained", [TransmitChains, ReceiveChains])
def test_a_chain_sees_every_sample_of_its_nodes_clock(chained):
    chains = DelayLines(0)
    medium = chained(SimMedium(TRUTH), TRUTH, chains)
    before = medium.now(3)
    medium.collect(1, medium.now(1) + 300_000)
    assert abs(len(chains.streams[3]) - (medium.now(3) - before)) <= 1
    assert chains.streams[3].any() == (chained is ReceiveChains)  # noise, or silence


@pytest.mark.parametrize("chained", [TransmitChains, ReceiveChains])
def test_the_lead_time_that_is_stated_is_the_one_needed(chained):
    medium = chained(SimMedium(TRUTH), TRUTH, DelayLines(500))
    medium.collect(2, medium.now(2) + 777)
    now, lead = medium.now(1), medium.info().lead_samples
    assert not medium.send(1, now + lead - 1, BURST) and medium.send(1, now + lead, BURST)
    assert not medium.capture(1, now - 1, 5) and medium.capture(1, now, 5)


def test_overlapping_sends_are_added_before_the_chain():
    medium = TransmitChains(SimMedium(TRUTH), TRUTH, DelayLines(7, np.square))
    assert medium.send(1, round(TRUTH.clock(1, 8000)), BURST)
    plain = SimMedium(TRUTH)
    assert plain.send(1, round(TRUTH.clock(1, 8000)), 3 * BURST**2)
    np.testing.assert_allclose(exchange(medium), exchange(plain, shape=np.square), atol=1e-3)


def test_an_hours_gap_is_skipped_and_leaves_samples_in_place():
    transmit, receive, plain = DelayLines(300, np.conj), DelayLines(40), SimMedium(TRUTH)
    medium = ReceiveChains(TransmitChains(SimMedium(TRUTH), TRUTH, transmit), TRUTH, receive)
    for time in (8000, 3600 * 20e6):
        expected = exchange(plain, shape=np.conj, time=time)
        np.testing.assert_allclose(exchange(medium, time=time), expected, atol=2e-4)
    assert len(transmit.streams[1]) < 10**6 > len(receive.streams[1])
