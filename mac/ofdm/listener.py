"""A node's receiving side: bursts become stored bytes."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from mac.ofdm.diagnostics import BurstLog, Evidence
from mac.ofdm.segment import Segment, decoded_spans
from mac.settings import LinkSettings
from mac.store import Store
from phy import coding
from phy.arrays import Complex, Floats
from phy.precoding.precoders import KNOWS
from phy.receiver.equaliser import Streams
from phy.receiver.estimation import load_estimator
from phy.receiver.slot import Heard, SlotReceiver

SINR_READINGS = 3  # symbols of a burst, for its mean


class Hearing(NamedTuple):
    lost: np.ndarray  # [block]
    sinr_db: float  # the mean over cells
    senders: Heard | None


class Listener:
    def __init__(self, node: int, settings: LinkSettings) -> None:
        self.node = node
        self.log = BurstLog(node)
        self._receiver = cache(partial(SlotReceiver, estimator=load_estimator(settings.estimator)))

    def notes(self) -> dict[str, Any]:
        return {"bursts": self.log.bursts, "constellations": list(self.log.constellations.values())}

    def hear_burst(
        self,
        segment: Segment,
        weights: Complex,
        store: Store,
        times: Floats,
        grid: Complex,
        noise_power: float,
        assumed: Callable[[], Complex],
        time_s: float,
    ) -> Hearing:
        """Decode this node's share of a [symbol, carrier] burst, and store what passes.

        `time_s` and `assumed`, the [sender, carrier] channels that it fed back, are for the log.
        """
        waveform, cast, share = segment.waveform, segment.cast, segment.shares[self.node]
        hears = cast.roles.hears[:, cast.listeners.index(self.node)].copy()
        known = segment.cells(store, [at for at, role in enumerate(hears) if role == KNOWS])
        streams = Streams(weights, hears, known)
        symbols, sinr, heard = self._receiver(waveform).receive(
            grid, times, cast.senders, streams, noise_power
        )
        decoded, passed = coding.decode(symbols, sinr, share.size, share.mcs, seed=share.stream)
        stream, lost = segment.slot.streams[share.stream], ~passed
        for start, stop in decoded_spans(share, lost):
            store.accept(stream, share.offset + start, decoded[start:stop])

        step = len(sinr) // SINR_READINGS + 1
        readings = np.log10(sinr[step // 2 :: step] + 1e-3)
        sinr_db = 10 * float(readings.sum()) / readings.size
        evidence = Evidence(waveform, grid, streams, heard, symbols, decoded, passed, noise_power)
        self.log.add(time_s, share, sinr_db, evidence, assumed)
        return Hearing(lost, sinr_db, heard)
