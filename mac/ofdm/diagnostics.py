"""What a listener notes of each burst for the report. Nothing here steers the link."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mac.ofdm.segment import Share
from phy import coding
from phy.arrays import Bytes, Complex, Floats
from phy.ofdm.waveform import Waveform
from phy.precoding.precoders import NULLED
from phy.receiver.compare import decibels, mean_power
from phy.receiver.equaliser import Streams
from phy.receiver.slot import Heard

BURSTS_KEPT = 256  # by each node; past that, every other one is dropped
MEASURED_BLOCKS = 3
CONSTELLATION_POINTS = 600
READING_SYMBOLS = 16  # how often the senders' phases and the streams' powers are read


class Evidence(NamedTuple):
    """One burst at each stage of a listener."""

    waveform: Waveform
    grid: Complex  # [symbol, carrier]
    streams: Streams
    heard: Heard
    symbols: Complex  # [data symbol, cell]
    decoded: Bytes
    passed: np.ndarray  # [block]
    noise_power: float

    def opening(self, count: int) -> tuple[Complex, Complex]:
        """Give the first cells as they were received, and the wanted stream's gain in each."""
        rows = -(-count // self.symbols.shape[1])
        received, gains = self.heard.wanted_cells(self.waveform, self.grid, self.streams, rows)
        return received.ravel()[:count], gains.ravel()[:count]


def _points(symbols: Complex) -> list[list[float]]:
    return np.round(symbols.astype(complex).view(float).reshape(-1, 2), 3).tolist()


def _phase_errors_deg(
    responses: Complex, sounded: Sequence[Complex | None], noise_power: float
) -> Floats:
    """Give [pair, reading] phases between clearly heard senders, against their sounding."""
    turns = np.array(
        [
            responses[:, sender] @ then.conj()
            for sender, then in enumerate(sounded)
            if then is not None and mean_power(then) > noise_power
        ]
    )
    return np.angle(turns[1:] * turns[:-1].conj(), deg=True)


class BurstLog:
    def __init__(self, node: int) -> None:
        self.node = node
        self.bursts: list[dict[str, Any]] = []
        self.constellations: dict[str, dict[str, Any]] = {}  # one of each kind
        self.synchronisation = -1  # which one the times are counted from
        self._seen = 0
        self._stride = 1

    def add(
        self,
        time_s: float,
        share: Share,
        sinr_db: float,
        burst: Evidence,
        sounded: Sequence[Complex | None],
    ) -> None:
        """Measure the error against the symbols that the first blocks must have been."""
        self._seen += 1
        if self._seen % self._stride:
            return
        weights, hears, _ = burst.streams
        responses = burst.heard.responses(slice(None, None, READING_SYMBOLS))
        gains = np.einsum("jmc,rmc->jrc", weights, responses)
        known, wanted, leaked = np.bincount(hears, [mean_power(gain) for gain in gains], 3).tolist()
        to_null = float((abs(weights[hears == NULLED] * responses[0]) ** 2).mean(axis=2).sum())
        errors_deg = _phase_errors_deg(responses, sounded, burst.noise_power)
        row: dict[str, Any] = {
            "synchronisation": self.synchronisation,
            "time_s": time_s,
            "listener": self.node,
            "mcs": share.mcs.name,
            "sinr_db": sinr_db,
            "phase_errors_deg": np.abs(errors_deg).ravel().round(2).tolist(),
            "null_depth_db": decibels(to_null / leaked) if leaked else None,
            "known_over_wanted_db": decibels(known / wanted) if known and wanted else None,
            "evm_db": None,
            "noise_rise_db": None,
            "cancellation_depth_db": None,
        }
        if burst.passed[:MEASURED_BLOCKS].all():
            opening = burst.decoded[: MEASURED_BLOCKS * share.mcs.block_bytes]
            sent = coding.encode(opening, share.mcs, seed=share.stream)
            errors = burst.symbols.ravel()[: len(sent)] - sent
            residual = mean_power(errors * burst.opening(len(sent))[1])
            row["evm_db"] = decibels(residual / wanted)
            row["noise_rise_db"] = decibels(residual / burst.noise_power)
            row["cancellation_depth_db"] = decibels(known / residual) if known else None
            kind = "nulled" if leaked else "cancelled" if known else "plain"
            self._keep_constellation(kind, share, burst)
        self.bursts.append(row)
        if len(self.bursts) == BURSTS_KEPT:
            del self.bursts[::2]
            self._stride *= 2

    def _keep_constellation(self, kind: str, share: Share, burst: Evidence) -> None:
        count = min(CONSTELLATION_POINTS, coding.symbol_count(share.size, share.mcs))
        if kind in self.constellations and len(self.constellations[kind]["after"]) >= count:
            return
        self.constellations[kind] = {
            "listener": self.node,
            "mcs": share.mcs.name,
            "kind": kind,
            "before": _points(np.divide(*burst.opening(count))),
            "after": _points(burst.symbols.ravel()[:count]),
        }
