import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from benchmarks.offset_channel import resample, white_noise
from phy.errors import BadInput
from phy.ofdm.symbols import Alignment, analyze, synthesize
from phy.ofdm.waveform import FFT_SIZES, Waveform

DEFAULT = Waveform()
waveforms = st.sampled_from(
    [DEFAULT, Waveform(64, 4), Waveform(64, 7), Waveform(128, 16), Waveform(256, 128)]
)
alignments = st.builds(
    Alignment,
    st.floats(-1e6, 1e6),
    st.floats(1 - 1e-4, 1 + 1e-4),
    st.floats(-1e4, 1e4),
    st.floats(-0.6, 0.6),
)


def random_grid(waveform, symbols):
    count = symbols * len(waveform.carriers)
    return white_noise(np.random.default_rng(0), count, 0).reshape(symbols, -1)


def error_db(actual, expected):
    return 10 * np.log10(np.mean(abs(actual - expected) ** 2) + 1e-30)


def shifted(alignment, first):
    return Alignment(
        alignment.start - first, alignment.stretch, alignment.phase_rad, alignment.rad_per_sample
    )


def test_the_default_layout_is_802_11ns():
    assert DEFAULT.carriers.tolist() == [*range(-28, 0), *range(1, 29)]
    assert DEFAULT.carriers[DEFAULT.pilot_columns].tolist() == [-21, -7, 7, 21]
    assert len(DEFAULT.data_columns) == 52
    assert DEFAULT.pilot_cycle[:, 0].tolist()[:8] == [1, 1, 1, 1, -1, -1, -1, 1]
    assert len({DEFAULT, Waveform(64, 16)}) == 1


@pytest.mark.parametrize(
    "arguments",
    [(48, 16), (64.0, 16), (64, 0), (64, 33), (4096, 16), (64, 16, 28), (256, 16, 7)],
)
def test_impossible_waveforms_are_refused(arguments):
    with pytest.raises(BadInput, match="must be"):
        Waveform(*arguments)


@pytest.mark.parametrize("size", FFT_SIZES)
def test_symbols_agree_with_numpys_fft(size):
    waveform = Waveform(size, size // 4)
    grid = np.vstack([waveform.training, random_grid(waveform, 5)])
    spectra = np.zeros((6, size), complex)
    spectra[:, waveform.carriers] = grid
    bodies = np.fft.ifft(spectra) * size / grid.shape[1] ** 0.5
    plain = np.hstack([bodies[:, -waveform.prefix_samples :], bodies])
    first, samples = synthesize(waveform, grid, Alignment(0))
    rows, taper = samples[: plain.size].reshape(plain.shape), waveform.taper_samples
    assert (first, len(samples)) == (0, plain.size + taper)
    assert error_db(rows[:, taper:], plain[:, taper:]) < -100
    assert error_db(analyze(waveform, plain.ravel(), Alignment(0), 6), grid) < -100
    assert max(abs(bodies[0]) ** 2) < 4


@given(waveforms, alignments, st.integers(1, 40))
@example(DEFAULT, Alignment(1e-300), 1)
def test_analysis_undoes_synthesis(waveform, alignment, symbols):
    grid = random_grid(waveform, symbols)
    first, samples = synthesize(waveform, grid, alignment)
    span = alignment.start - first + symbols * waveform.symbol_samples * alignment.stretch
    inside = samples[: int(np.ceil(span))]
    assert np.isfinite(samples).all()
    assert error_db(analyze(waveform, inside, shifted(alignment, first), symbols), grid) < -90


@pytest.mark.parametrize("stretch", [1 - 1e-4, 1 + 1e-4])
def test_alignment_means_what_it_says_over_10000_symbols(stretch):
    grid, alignment = random_grid(DEFAULT, 10_000), Alignment(100.37, stretch, 1.0, 0.3)
    moved = resample(synthesize(DEFAULT, grid, Alignment(0))[1], alignment.start, stretch)
    moved *= np.exp(1j * (1.0 + 0.3 * (np.arange(len(moved)) - alignment.start)))
    assert error_db(analyze(DEFAULT, moved, alignment, len(grid)), grid) < -45
    first, samples = synthesize(DEFAULT, grid, alignment)
    assert error_db(samples, moved[first : first + len(samples)]) < -30
    assert np.mean(abs(samples) ** 2) == pytest.approx(1, abs=0.025)


def test_the_tails_of_consecutive_calls_add_up():
    grid, joined = random_grid(DEFAULT, 7), np.zeros(600, np.complex64)
    for rows, start in ((grid[:3], 0.4), (grid[3:], 240.4)):
        first, samples = synthesize(DEFAULT, rows, Alignment(start, 1, 0.1 * (start - 0.4), 0.1))
        joined[first : first + len(samples)] += samples
    first, whole = synthesize(DEFAULT, grid, Alignment(0.4, 1, 0, 0.1))
    assert error_db(joined[first : first + len(whole)], whole) < -100


@pytest.mark.parametrize("mean_delay", [-1, 0.5, 2.5])
def test_interference_between_symbols_is_below_45_db(mean_delay):
    grid = random_grid(DEFAULT, 60)
    samples, interference = synthesize(DEFAULT, grid, Alignment(0))[1], 0
    lags = np.arange(0.125, 10, 0.25)
    for delay, power in zip(mean_delay - 1 + lags, np.exp(-lags) / 4, strict=True):
        received = analyze(DEFAULT, resample(samples, 50 + delay, 1), Alignment(50), 60)
        expected = grid * np.exp(-2j * np.pi * DEFAULT.carriers * delay / 64)
        interference += power * np.mean(abs(received - expected) ** 2)
    assert 10 * np.log10(interference) < -45


def test_samples_outside_the_array_are_zeros():
    samples = white_noise(np.random.default_rng(0), 200, 0)
    padded = analyze(DEFAULT, np.pad(samples, 400), Alignment(290.5), 6)
    assert error_db(analyze(DEFAULT, samples, Alignment(-109.5), 6), padded) < -100


@pytest.mark.parametrize("alignment", [Alignment(np.nan), Alignment(0, 2), Alignment(0, 1, np.inf)])
def test_senseless_alignments_are_refused(alignment):
    with pytest.raises(ValueError, match="finite"):
        synthesize(DEFAULT, random_grid(DEFAULT, 2), alignment)
