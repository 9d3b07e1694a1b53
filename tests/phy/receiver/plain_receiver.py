"""A slot's receiver in plain NumPy: the oracle for `phy.receiver`, and the way into it.

In data symbol s, on subcarrier k, a listener gets

    y[s, k] = Σ_j Σ_m h[m, k] · exp(jθ[m, s]) · w[j, m, k] · x[j, s, k] + noise

from streams j and senders m. Each step below names the file that does it quickly. The tuned
receiver also follows a channel's drift, measures its noise, and remembers earlier bursts.
"""

import numpy as np

from phy.ofdm.pattern import slot_pattern
from phy.precoding import KNOWS, NULLED, WANTS

DELAYS = np.arange(-2, 9, 0.5)  # in samples, at which paths are looked for
CPE_SYMBOLS = 8  # the standard deviation of the window over which a phase is averaged


def receive(waveform, samples, weights, hears, known, noise_power):
    """Give the wanted stream's QAM symbols and their SINRs, each [symbol, cell].

    `samples` start with the slot, and have `noise_power`. `weights` are [stream, sender,
    subcarrier], `hears` is each stream's role, and `known` is [known stream, symbol, cell].
    """
    size, used = waveform.fft_size, len(waveform.carriers)
    training, pilots, pilot_columns, data_columns = slot_pattern(waveform, weights.shape[1])
    first, symbols = training.shape[1], np.arange(known.shape[1])
    noise = noise_power * used / size

    # Drop the prefixes and transform (ofdm/symbols.py). The window starts a little early.
    rows = samples[: (first + len(symbols)) * waveform.symbol_samples]
    early = waveform.backoff_samples
    windows = rows.reshape(-1, waveform.symbol_samples)[:, -size - early : -early]
    grid = np.fft.fft(np.roll(windows, -early, axis=1))[:, waveform.carriers] * used**0.5 / size

    # Each known cell belongs to one sender (ofdm/pattern.py).
    sent = np.zeros((len(training), *grid.shape), complex)  # [sender, symbol, subcarrier]
    sent[:, :first] = training
    cycle = symbols % len(pilot_columns)
    sent[:, first + symbols[:, None], pilot_columns[cycle]] = pilots[:, cycle]

    def estimate(turned):
        """LMMSE channels, for paths of equal power at `DELAYS` (receiver/smoothing.py)."""
        paths = np.exp(-2j * np.pi * np.outer(waveform.carriers, DELAYS) / size)
        matched = (grid * turned.conj()).sum(axis=1)  # [sender, subcarrier]
        energies = (abs(turned) ** 2).sum(axis=1)
        for match, energy in zip(matched, energies, strict=True):
            path_power = (abs(match) ** 2).sum() / (energy**2).sum() / len(DELAYS)
            gram = paths.conj().T * energy @ paths + noise / path_power * np.eye(len(DELAYS))
            yield paths @ np.linalg.solve(gram, paths.conj().T @ match)

    # Channels from the training, and then phases and channels in turn (receiver/fit.py).
    times = np.arange(len(grid))
    channels = np.array([*estimate(sent * (times < first)[:, None])])
    window = np.exp(-0.5 * ((times[:, None] - times) / CPE_SYMBOLS) ** 2)
    for _ in range(2):
        # Each sender's common phase error, from its known cells nearby (receiver/tracking.py).
        matches = (grid * (channels[:, None] * sent).conj()).sum(axis=2)  # [sender, symbol]
        turns = np.exp(1j * np.angle(matches @ window))[:, :, None]
        channels = np.array([*estimate(sent * turns)])

    # Subtract what is known, and take what is nulled as noise (receiver/equaliser.py).
    cells = first + symbols[:, None], data_columns[cycle]
    gains = np.einsum("jmk,msk->jsk", weights, channels[:, None] * turns)[:, *cells]
    (wanted,) = gains[hears == WANTS]
    left = grid[cells] - (gains[hears == KNOWS] * known).sum(axis=0)
    interference = (abs(gains[hears == NULLED]) ** 2).sum(axis=0)
    return left / wanted, abs(wanted) ** 2 / (noise + interference)
