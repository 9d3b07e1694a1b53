import numpy as np
import pytest

from phy.precoding.prediction import History, Reading, energy, predict

MS = 20_000  # samples


def clarke(seed, doppler_hz):
    """Six paths of sixteen rays, with an exponential profile; it has unit mean power."""
    rng = np.random.default_rng(seed)
    powers = 0.62 * 0.38 ** np.arange(6)
    rays = rng.normal(size=(6, 32)).view(complex) * np.sqrt(powers[:, None] / 32)
    shifts = doppler_hz / 20e6 * np.cos(np.pi * rng.random((6, 16)))

    def read(time, noise=0.0):
        error = rng.normal(size=12).view(complex) * np.sqrt(noise / 12)
        return (rays * np.exp(2j * np.pi * shifts * time)).sum(axis=1)[None] + error

    return read


def follow(read, spacing, noise, turn=lambda: 1):
    history = History()
    times = range(0, 6 * spacing, spacing)
    return history, [history.add(Reading(t, turn() * read(t, noise), noise)) for t in times][1:]


def test_prediction_beats_holding_and_knows_its_error():
    doppler, rows = 2 * np.pi * 10 / 20e6 / 2**0.5, []
    for seed in range(50):
        read = clarke(seed, 10)
        history, _ = follow(read, 2 * MS, 2.5e-4)
        (channel,), (error,) = predict([history], 11.5 * MS, doppler, 0)
        truth = read(11.5 * MS)
        rows.append((energy(channel - truth), error, energy(read(10 * MS) - truth)))
    true_error, error, held = np.mean(rows, axis=0)
    assert held == pytest.approx((doppler * 1.5 * MS) ** 2, rel=0.3)
    assert true_error < held / 4
    assert 0.5 < error / true_error < 2


def test_links_predicted_together_do_not_sway_each_other():
    histories = [follow(clarke(seed, 10), seed * MS, 10.0**-seed)[0] for seed in (1, 2, 3)]
    for history, *found in zip(histories, *predict(histories, 16 * MS, 2e-6, 1e-4), strict=True):
        for together, (alone,) in zip(found, predict([history], 16 * MS, 2e-6, 1e-4), strict=True):
            assert together == pytest.approx(alone)


@pytest.mark.parametrize("doppler_hz", [0, 3, 30])
def test_readings_give_the_rms_doppler_whatever_the_oscillators_do(doppler_hz):
    rng = np.random.default_rng(0)
    turn = lambda: np.exp(2j * np.pi * rng.random())  # noqa: E731
    dopplers = [follow(clarke(seed, doppler_hz), MS, 1e-4, turn)[1] for seed in range(50)]
    rms_hz = np.median(dopplers) * 20e6 / (2 * np.pi)
    assert rms_hz == pytest.approx(doppler_hz / 2**0.5, rel=0.3, abs=0.1)


def test_free_running_oscillators_do_not_shrink_the_prediction():
    rng, read = np.random.default_rng(0), clarke(0, 0)
    history, _ = follow(read, MS, 1e-4, lambda: np.exp(2j * np.pi * rng.random()))
    assert energy(predict([history], 7 * MS, 0, 0)[0]) == pytest.approx(energy(read(0)), rel=0.02)
