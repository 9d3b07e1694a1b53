"""Listeners and senders with several antennas, against the plain receiver and the textbook."""

import numpy as np
import pytest

import phy
from phy.ofdm import Alignment, analyze, sender_grid, synthesize
from phy.precoding import KNOWS, NULLED, WANTS
from phy.receiver import SlotReceiver, Streams, load_estimator
from tests.phy.receiver import plain_receiver

QPSK = np.complex64([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j]) / 2**0.5


def normal(random, *shape):
    return random.normal(0, 0.5**0.5, (*shape, 2)) @ [1, 1j]


def slot(waveform, antennas, nodes, hears, noise, seed, rows=40, distortion=0.0, walk_rad=0.0):
    """Each antenna of `nodes` sends one stream, through four Rayleigh paths to each listening one.

    Gives the wanted QAM symbols, samples[antenna, sample] and the `Streams`.
    """
    random, count, hears = np.random.default_rng(seed), len(nodes), np.uint8(hears)
    cells = random.choice(QPSK, (count, rows, len(waveform.data_columns)))
    weights = np.repeat(np.eye(count, dtype="c8")[:, :, None], len(waveform.carriers), axis=2)
    sent = synthesize(waveform, sender_grid(waveform, 0, count, cells, weights), Alignment(0))[1]
    walks = random.normal(0, walk_rad / sent.shape[1] ** 0.5, sent.shape).cumsum(axis=1)
    sent = sent * np.exp(1j * walks[nodes]) * (1 + distortion**0.5 * normal(random, *sent.shape))
    paths = normal(random, antennas, count, 4) / 2
    samples = np.array([sum(map(np.convolve, sent, own, strict=True)) for own in paths])
    samples += noise**0.5 * normal(random, *samples.shape)
    return cells[hears == WANTS], samples, Streams(weights, hears, cells[hears == KNOWS])


def tuned(waveform, samples, streams, noise, nodes, estimator="wiener"):
    rows = samples.shape[1] // waveform.symbol_samples
    grid = analyze(waveform, samples, Alignment(0), rows)
    receiver = SlotReceiver(waveform, load_estimator(estimator))
    return receiver.receive(grid, np.arange(rows), range(len(nodes)), streams, noise * 7 / 8, nodes)


def db(ratio):
    return 10 * np.log10(ratio)


@pytest.mark.parametrize("waveform", [phy.Waveform(), phy.Waveform(256, 24)], ids=str)
@pytest.mark.parametrize("snr_db", [10, 35])
@pytest.mark.parametrize(
    ("antennas", "nodes", "hears"),
    [
        (2, [0], [WANTS]),
        (2, [0, 0], [WANTS, WANTS]),
        (2, [0, 0, 1, 1], [KNOWS, WANTS, NULLED, KNOWS]),
        (3, [0, 1, 1, 1], [WANTS, KNOWS, NULLED, WANTS]),
        (4, [0, 0, 0, 0], [WANTS] * 4),
    ],
    ids=str,
)
def test_the_tuned_receiver_is_as_good_as_the_plain_one(waveform, snr_db, antennas, nodes, hears):
    noise, found = 10 ** (-snr_db / 10), []
    for seed in range(2):
        sent, samples, streams = slot(waveform, antennas, nodes, hears, noise, seed, walk_rad=0.01)
        ours, our_sinr, _ = tuned(waveform, samples, streams, noise, nodes)
        plain, sinr = plain_receiver.receive(waveform, samples, *streams, noise, nodes)
        pairs = (ours, plain), (ours, sent), (plain, sent)
        errors = [np.mean(abs(one - other) ** 2 * sinr) for one, other in pairs]
        found.append([*errors, np.mean(abs(ours - sent) ** 2 * our_sinr)])
    apart, our_error, plain_error, boast = db(np.mean(found, axis=0))
    assert apart < -7
    assert our_error < plain_error + 0.15
    assert -0.6 < boast < 0.3
