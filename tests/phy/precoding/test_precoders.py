import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import null_space

from phy.precoding import PRECODERS
from phy.precoding.precoders import KNOWS, NULLED, WANTS, Roles, precode
from phy.precoding.sinr import predict_sinr


def rayleigh(seed, listeners, senders, snr=1000):
    rng = np.random.default_rng(seed)
    iq = rng.normal(size=(listeners, senders, 52, 2)) * np.sqrt(snr / 2)
    return iq.astype(np.float32).view(np.complex64)[..., 0]


def all_nulled(listeners, senders):
    hears = np.where(np.eye(listeners, dtype=bool), WANTS, NULLED).astype(np.uint8)
    return Roles(np.ones((listeners, senders), np.uint8), hears)


@given(st.integers(0, 1000), st.integers(1, 5), st.integers(0, 2))
def test_channel_times_precoder_is_diagonal_within_each_nodes_power(seed, listeners, spare):
    channel = rayleigh(seed, listeners, listeners + spare)
    weights = precode(channel, all_nulled(listeners, listeners + spare))
    heard = np.abs(np.einsum("kmc,jmc->kjc", channel, weights))
    off_diagonal = heard[~np.eye(listeners, dtype=bool)]
    assert np.all(off_diagonal < 1e-4 * heard.max())
    node_power = (np.abs(weights) ** 2).sum(axis=0).mean(axis=1)
    assert np.isclose(node_power.max(), 1, atol=1e-4)


def test_direction_is_scipys_null_space():
    channel = rayleigh(1, 3, 3)
    weights = precode(channel, all_nulled(3, 3))
    for carrier in range(52):
        expected = null_space(channel[1:, :, carrier])[:, 0]
        found = weights[0, :, carrier]
        assert np.isclose(abs(np.vdot(expected, found)), np.linalg.norm(found), rtol=1e-4)


def forecast_sinr(channel, weights, hears, impairments=(0.0, 0.0, 0.0), antennas=1):
    rows, ports, _ = channel.shape
    nodes = np.arange(rows)[:, None] // antennas, np.arange(ports)
    nulls, errors = hears.repeat(antennas, axis=1), np.zeros((rows, ports))
    return predict_sinr(channel, weights, nulls, hears, nodes, errors, impairments)


@given(st.integers(0, 100), st.integers(1, 4), st.lists(st.integers(0, 2), max_size=4))
def test_the_forecast_is_the_textbooks_mmse_sinr(seed, antennas, others):
    hears = np.uint8([WANTS, *others])[:, None]
    channel, weights = rayleigh(seed, antennas, 3), rayleigh(seed + 1, len(hears), 3, snr=1)
    found = forecast_sinr(channel, weights, hears, (0.0, 0.01, 0.0), antennas)
    paths, beams = channel[:, :, 7].astype(complex), weights[:, :, 7].T.astype(complex)
    noise = np.eye(antennas) + 0.01 * paths * (abs(beams) ** 2).sum(axis=1) @ paths.conj().T
    unknown = (paths @ beams)[:, hears[:, 0] != KNOWS]
    mse = np.linalg.inv(
        np.eye(unknown.shape[1]) + unknown.conj().T @ np.linalg.solve(noise, unknown)
    )
    expected = 1 / mse.diagonal().real[hears[hears != KNOWS] == WANTS] - 1
    assert np.allclose(found[:, 7], expected, rtol=2e-3)


def test_four_equal_senders_beamform_with_sixteen_times_the_power():
    channel = np.exp(1j * np.angle(rayleigh(2, 1, 4))).astype(np.complex64)
    roles = all_nulled(1, 4)
    sinr = forecast_sinr(channel, precode(channel, roles), roles.hears)
    assert np.allclose(sinr, 16, rtol=0.01)


def test_streams_with_their_own_senders_all_get_full_power():
    channel = rayleigh(3, 2, 3)
    channel[0] *= 10
    sends = np.array([[1, 0, 0], [0, 1, 1]], np.uint8)
    hears = np.array([[WANTS, KNOWS], [KNOWS, WANTS]], np.uint8)
    power = (np.abs(precode(channel, Roles(sends, hears))) ** 2).mean(axis=2)
    assert np.allclose(power, sends, atol=0.1)


def test_forecast_of_phase_error_matches_a_monte_carlo():
    channel, roles = rayleigh(4, 2, 2), all_nulled(2, 2)
    weights = precode(channel, roles)
    sigma_rad = np.radians(4)
    turns = np.exp(1j * sigma_rad * np.random.default_rng(0).normal(size=(4000, 2)))
    power = np.abs(np.einsum("mc,jmc,nm->njc", channel[0], weights, turns)) ** 2
    signal, leak = power.mean(axis=0)
    forecast = forecast_sinr(channel, weights, roles.hears, (sigma_rad**2, 0.0, 0.0))[0]
    assert np.median(np.abs(10 * np.log10(forecast * (1 + leak) / signal))) < 0.3


@given(st.integers(0, 100), st.integers(2, 4))
def test_rzf_points_as_the_regularised_inverse_does(seed, size):
    channel = rayleigh(seed, size, size, snr=3)[:, :, :5]
    weights = PRECODERS.load("rzf").call("precode", channel, all_nulled(size, size))
    for carrier in range(5):
        matrix = channel[:, :, carrier]
        expected = matrix.conj().T @ np.linalg.inv(matrix @ matrix.conj().T + np.eye(size))
        for beam, found in zip(expected.T, weights[:, :, carrier], strict=True):
            lengths = np.linalg.norm(beam) * np.linalg.norm(found)
            assert np.isclose(abs(np.vdot(beam, found)), lengths, rtol=1e-4)
