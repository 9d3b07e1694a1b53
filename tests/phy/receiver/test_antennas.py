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


def errors_db(sent, symbols, sinr):
    """The mean of the subcarriers' errors in dB, and how far the reported SINRs are too high."""
    errors = abs(symbols - sent) ** 2
    return db(errors).mean(), db(np.mean(errors * sinr))


def test_the_senders_distortion_is_not_enhanced_as_noise_would_be():
    waveform, nodes = phy.Waveform(256, 24), [0, 0]
    sent, samples, streams = slot(waveform, 2, nodes, [WANTS] * 2, 1e-4, 0, distortion=0.003)
    symbols, sinr, _ = tuned(waveform, samples, streams, 1e-4, nodes)
    assert abs(errors_db(sent, symbols, sinr)[1]) < 0.5
    assert db(sinr).mean() > 24  # Taken for white noise, it gives about 22.


def test_one_phase_track_for_a_nodes_antennas_beats_one_for_each():
    waveform, found = phy.Waveform(), []
    sent, samples, streams = slot(waveform, 2, [0, 0], [WANTS] * 2, 1e-3, 0, 200, walk_rad=0.4)
    for nodes in [0, 0], [0, 1]:
        found.append(errors_db(sent, *tuned(waveform, samples, streams, 1e-3, nodes)[:2])[0])
    assert found[0] < found[1] - 0.2


def test_a_users_estimator_gets_one_link_at_a_time():
    waveform, shapes = phy.Waveform(), []
    sent, samples, streams = slot(waveform, 3, [0, 0], [WANTS] * 2, 1e-3, 0)

    def estimate(raw, variance, waveform):
        shapes.append((raw.shape, variance.shape))
        return 2 * raw

    symbols, _, _ = tuned(waveform, samples, streams, 1e-3, [0, 0], estimate)
    assert len(shapes) >= 6 and set(shapes) == {((56,), (56,))}
    assert np.vdot(sent, symbols).real / sent.size == pytest.approx(0.5, abs=0.05)


def test_a_dead_antenna_costs_only_its_diversity():
    waveform = phy.Waveform()
    sent, samples, streams = slot(waveform, 2, [0], [WANTS], 1e-3, 0)
    samples[0] = 0.03 * normal(np.random.default_rng(1), samples.shape[1])
    both, one = (tuned(waveform, own, streams, 1e-3, [0])[:2] for own in (samples, samples[1:]))
    assert errors_db(sent, *both) == pytest.approx(errors_db(sent, *one), abs=0.1)
