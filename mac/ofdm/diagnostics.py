"""What a listener notes of each burst for the report. Nothing here steers the link."""

from typing import Any

import numpy as np

from mac.ofdm.segment import Share
from phy import coding
from phy.arrays import Bytes, Complex, Floats
from phy.precoding.precoders import KNOWS, NULLED, WANTS
from phy.receiver.compare import decibels, mean_power
from phy.receiver.slot import Equalised

BURSTS_KEPT = 256  # by each node; past that, every other one is dropped
MEASURED_BLOCKS = 3
CONSTELLATION_POINTS = 600


def _points(symbols: Complex) -> list[list[float]]:
    return np.round(symbols.astype(complex).view(float).reshape(-1, 2), 3).tolist()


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
        phase_errors_deg: Floats,
        received: Complex,
        equalised: Equalised,
        noise_power: float,
        decoded: Bytes,
        passed: np.ndarray,
    ) -> None:
        """Measure the error against the symbols that the first blocks must have been."""
        self._seen += 1
        if self._seen % self._stride:
            return
        known, wanted, leaked = (float(equalised.powers[role]) for role in (KNOWS, WANTS, NULLED))
        row: dict[str, Any] = {
            "synchronisation": self.synchronisation,
            "time_s": time_s,
            "listener": self.node,
            "mcs": share.mcs.name,
            "sinr_db": sinr_db,
            "phase_errors_deg": np.abs(phase_errors_deg).ravel().round(2).tolist(),
            "null_depth_db": decibels(equalised.power_to_null / leaked) if leaked else None,
            "known_over_wanted_db": decibels(known / wanted) if known and wanted else None,
            "evm_db": None,
            "noise_rise_db": None,
            "cancellation_depth_db": None,
        }
        if passed[:MEASURED_BLOCKS].all():
            opening = decoded[: MEASURED_BLOCKS * share.mcs.block_bytes]
            sent = coding.encode(opening, share.mcs, seed=share.stream)
            errors = equalised.symbols.ravel()[: len(sent)] - sent
            residual = mean_power(errors * equalised.response.ravel()[: len(sent)])
            row["evm_db"] = decibels(residual / wanted)
            row["noise_rise_db"] = decibels(residual / noise_power)
            row["cancellation_depth_db"] = decibels(known / residual) if known else None
            kind = "nulled" if leaked else "cancelled" if known else "plain"
            self._keep_constellation(kind, share, received, equalised)
        self.bursts.append(row)
        if len(self.bursts) == BURSTS_KEPT:
            del self.bursts[::2]
            self._stride *= 2

    def _keep_constellation(
        self, kind: str, share: Share, received: Complex, equalised: Equalised
    ) -> None:
        count = min(CONSTELLATION_POINTS, coding.symbol_count(share.size, share.mcs))
        if kind in self.constellations and len(self.constellations[kind]["after"]) >= count:
            return
        self.constellations[kind] = {
            "listener": self.node,
            "mcs": share.mcs.name,
            "kind": kind,
            "before": _points(received.ravel()[:count] / equalised.response.ravel()[:count]),
            "after": _points(equalised.symbols.ravel()[:count]),
        }
