"""A slot's receiver in plain NumPy: the oracle for `phy.receiver`, and the way into it.

In data symbol s, on subcarrier k, a listener's antenna a gets

    y[a, s, k] = Σ_j Σ_m h[a, m, k] · exp(jθ[m, s]) · w[j, m, k] · x[j, s, k] + noise

from streams j and senders m, each of which is one antenna of a node. Each step below names the
file that does it quickly. The tuned receiver also follows a channel's drift, measures its noise
and distortion, and remembers earlier bursts.
"""

import numpy as np

from phy.ofdm.pattern import slot_pattern
from phy.precoding import KNOWS, WANTS

DELAYS = np.arange(-2, 9, 0.5)  # in samples, at which paths are looked for
CPE_SYMBOLS = 8  # the standard deviation of the window over which a phase is averaged


def receive(waveform, samples, weights, hears, known, noise_power, nodes):
    """Give the wanted streams' QAM symbols and their SINRs, each [wanted stream, symbol, cell].

    samples[antenna, sample] start with the slot, and have `noise_power`. `weights` are [stream,
    sender, subcarrier], `hears` is each stream's role, `known` is [known stream, symbol, cell],
    and `nodes` names each sender's node.
    """
    size, used = waveform.fft_size, len(waveform.carriers)
    training, pilots, pilot_columns, data_columns = slot_pattern(waveform, weights.shape[1])
    first, symbols = training.shape[1], np.arange(known.shape[1])
    times, noise = np.arange(first + len(symbols)), noise_power * used / size

    # Drop the prefixes and transform (ofdm/symbols.py). The window starts a little early.
    rows = samples[:, : len(times) * waveform.symbol_samples].reshape(len(samples), len(times), -1)
    early = waveform.backoff_samples
    windows = np.roll(rows[..., -size - early : -early], -early, axis=2)
    grid = np.fft.fft(windows)[..., waveform.carriers] * used**0.5 / size

    # Each known cell belongs to one sender (ofdm/pattern.py).
    sent = np.zeros((len(training), len(times), used), complex)  # [sender, symbol, subcarrier]
    sent[:, :first] = training
    cycle = symbols % len(pilot_columns)
    sent[:, first + symbols[:, None], pilot_columns[cycle]] = pilots[:, cycle]

    def estimate(turned):
        """LMMSE channels, for paths of equal power at `DELAYS` (receiver/smoothing.py)."""
        paths = np.exp(-2j * np.pi * np.outer(waveform.carriers, DELAYS) / size)
        channels = np.einsum("ask,msk->amk", grid, turned.conj())
        for link in np.ndindex(channels.shape[:2]):
            match, energy = channels[link], (abs(turned[link[1]]) ** 2).sum(axis=0)
            path_power = (abs(match) ** 2).sum() / (energy**2).sum() / len(DELAYS)
            gram = paths.conj().T * energy @ paths + noise / path_power * np.eye(len(DELAYS))
            channels[link] = paths @ np.linalg.solve(gram, paths.conj().T @ match)
        return channels

    # Channels from the training, and then phases and channels in turn (receiver/fit.py).
    channels = estimate(sent * (times < first)[:, None])
    window = np.exp(-0.5 * ((times[:, None] - times) / CPE_SYMBOLS) ** 2)
    for _ in range(2):
        # Each node's common phase error, from its known cells nearby (receiver/tracking.py).
        matches = np.einsum("ask,amk,msk->ms", grid, channels.conj(), sent.conj())
        turns = np.exp(1j * np.angle(np.equal.outer(nodes, nodes) @ matches @ window))
        channels = estimate(sent * turns[:, :, None])

    # Subtract what is known, and separate the rest by unbiased MMSE (receiver/equaliser.py).
    cells = first + symbols[:, None], data_columns[cycle]
    gains = np.einsum("jmk,amk,ms->skaj", weights, channels, turns)[cells]
    left = np.moveaxis(grid, 0, 2)[cells]  # [symbol, cell, antenna]
    left -= np.einsum("scaj,jsc->sca", gains[..., hears == KNOWS], known)
    unknown, wanted = gains[..., hears != KNOWS], gains[..., hears == WANTS]
    covariance = unknown @ unknown.conj().mT + noise * np.eye(len(grid))
    filters = np.linalg.solve(covariance, wanted).conj()
    bias = np.einsum("scaj,scaj->jsc", filters, wanted).real
    return np.einsum("scaj,sca->jsc", filters, left) / bias, bias / (1 - bias)
