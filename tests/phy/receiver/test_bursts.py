"""Many bursts in one call, with their own training or without."""

import numpy as np
import pytest

import phy
from phy.errors import BadInput
from phy.ofdm import sender_grid
from phy.ofdm.transmit import sender_grids
from phy.precoding import KNOWS, NULLED, WANTS
from phy.receiver import SlotReceiver, Streams, load_estimator
from phy.receiver.slot import Bursts
from tests.phy.receiver.test_antennas import QPSK, normal

WAVEFORM, NOISE = phy.Waveform(), 1e-3
HEARS = np.uint8([[WANTS, KNOWS], [NULLED, WANTS], [WANTS, WANTS], [KNOWS, WANTS]])


def heard_bursts(symbol_counts):
    """Two senders, each at a new phase in every burst, and a listener with two antennas."""
    random, count = np.random.default_rng(0), len(symbol_counts)
    weights = np.tile(normal(random, count, 2, 2, 1).astype("c8") / 2, 56)
    cells = [random.choice(QPSK, (2, rows, 52)) for _, rows in symbol_counts]
    sizes, senders = np.array([(*n, 2, 2) for n in symbol_counts]), np.tile([0, 1], (count, 1))
    every = np.ones(count * 2, bool)
    sent = sender_grids(
        WAVEFORM, sizes, senders, weights.ravel(), every, np.concatenate(cells, None)
    )
    turns = np.exp(2j * np.pi * random.random((2, count))).repeat(sizes[:, :2].sum(axis=1), axis=1)
    grid = np.einsum("am,ms,msk->ask", normal(random, 2, 2), turns, sent)
    grid += NOISE**0.5 * normal(random, *grid.shape)
    known = np.concatenate([own[row == KNOWS] for own, row in zip(cells, HEARS, strict=True)], None)
    return (
        cells,
        sent,
        grid,
        Bursts(sizes, *map(np.ravel, (senders, senders, weights, HEARS)), known),
    )


def receiver(estimator="wiener"):
    return SlotReceiver(WAVEFORM, load_estimator(estimator))


def test_together_they_give_what_they_give_one_by_one():
    cells, sent, grid, bursts = heard_bursts([(2, 3), (2, 9), (2, 1), (2, 4)])
    times, alone, start = np.arange(grid.shape[1]), receiver(), 0
    symbols, sinr, fits = receiver().receive_bursts(grid, times, bursts, NOISE)
    found = []
    for at, (own, weights, hears) in enumerate(
        zip(cells, bursts.weights.reshape(4, 2, 2, 56), HEARS, strict=True)
    ):
        rows = slice(start, start := start + 2 + own.shape[1])
        assert np.allclose(sent[:, rows], sender_grid(WAVEFORM, 0, 2, own, weights), atol=1e-6)
        streams = Streams(weights, hears, own[hears == KNOWS])
        *each, heard = alone.receive(grid[:, rows], times[rows], [0, 1], streams, NOISE)
        np.testing.assert_equal(heard, fits.heard(at))
        found.append(each)
    for together, apart in zip((symbols, sinr), zip(*found, strict=True), strict=True):
        assert np.array_equal(together, np.concatenate(apart, None))


def test_bursts_in_one_call_may_differ_in_their_senders_and_streams():
    random, sizes = np.random.default_rng(0), np.array([(3, 5, 3, 1), (2, 2, 1, 2), (2, 7, 2, 2)])
    weights = [np.tile(normal(random, j, m, 1).astype("c8"), 56) for _, _, m, j in sizes]
    cells = [random.choice(QPSK, (j, rows, 52)) for _, rows, _, j in sizes]
    flat, every = np.concatenate(weights, None), np.ones(5, bool)
    grid = 0
    for sender in range(3):
        own = np.minimum(sender, sizes[:, 2:3] - 1)
        sent = sender_grids(WAVEFORM, sizes, own, flat, every, np.concatenate(cells, None))
        grid += sent * (sender < sizes[:, 2]).repeat([8, 4, 9])[:, None]
    senders, hears = np.array([0, 1, 2, 0, 0, 1]), np.uint8([WANTS, KNOWS, WANTS, WANTS, KNOWS])
    bursts = Bursts(
        sizes, senders, senders, flat, hears, np.concatenate([cells[1][0], cells[2][1]], None)
    )
    symbols, _, fits = receiver().receive_bursts(grid, np.arange(21), bursts, 1e-6)
    assert np.allclose(
        symbols, np.concatenate([cells[0], cells[1][1], cells[2][0]], None), atol=0.02
    )
    assert [len(fits.heard(at)[0].channels) for at in range(3)] == [3, 1, 2]


def test_without_training_the_channels_are_recalled_and_the_sinr_is_honest():
    cells, _, grid, bursts = heard_bursts([(2, 4), (2, 4), (0, 4), (0, 4)])
    symbols, sinr, _ = receiver().receive_bursts(grid, np.arange(20), bursts, NOISE)
    sent = np.concatenate([own[row == WANTS] for own, row in zip(cells, HEARS, strict=True)], None)
    untrained = slice(2 * 4 * 52, None)
    assert 0.7 < np.mean((abs(symbols - sent) ** 2 * sinr)[untrained]) < 1.1
    assert sinr[untrained].min() > 10


def test_a_sender_that_was_never_heard_is_an_erasure():
    _, _, grid, bursts = heard_bursts([(0, 2)] * 4)
    assert not receiver().receive_bursts(grid, np.arange(8), bursts, NOISE)[1].any()


def test_an_estimators_error_comes_out_of_the_compiled_call():
    _, _, grid, bursts = heard_bursts([(2, 2)] * 4)
    with pytest.raises(BadInput, match="ZeroDivisionError"):
        receiver(lambda *_: 1 / 0).receive_bursts(grid, np.arange(16), bursts, NOISE)


def test_sizes_that_disagree_are_refused():
    _, _, grid, bursts = heard_bursts([(2, 2)] * 4)
    with pytest.raises(ValueError, match="must have the sizes"):
        receiver().receive_bursts(grid[:, 1:], np.arange(15), bursts, NOISE)
