"""A node's receiving side: bursts become stored bytes."""

from collections.abc import Mapping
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

SINR_READING_SYMBOLS = 16  # how often the SINR is read for its mean


class Hearing(NamedTuple):
    lost: bytes  # a bit for each block, first block highest; trailing zeros left out
    sinr_db: float  # the mean over cells
    senders: Heard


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
        sounded: Mapping[int, Complex],
        time_s: float,
    ) -> Hearing:
        """Decode this node's share of a [symbol, carrier] burst, and store what passes.

        `sounded`, the [carrier] channels that it last fed back, and `time_s` are for the log.
        """
        waveform, cast = segment.waveform, segment.cast
        share = segment.shares()[self.node]
        hears = cast.roles.hears[:, cast.listeners.index(self.node)].copy()
        known = segment.cells(waveform, store, np.flatnonzero(hears == KNOWS).tolist())
        streams = Streams(np.ascontiguousarray(weights, np.complex64), hears, known)
        symbols, sinr, heard = self._receiver(waveform).receive(
            grid, times, cast.senders, streams, noise_power
        )
        decoded, passed = coding.decode(symbols, sinr, share.size, share.mcs, seed=share.stream)
        lost = np.packbits(~passed).tobytes().rstrip(b"\0")
        stream = segment.slot.streams[share.stream]
        for start, stop in decoded_spans(share, lost):
            store.accept(stream, share.offset + start, decoded[start:stop])

        sinr_db = 10 * float(np.log10(sinr[::SINR_READING_SYMBOLS] + 1e-3).mean())
        evidence = Evidence(waveform, grid, streams, heard, symbols, decoded, passed, noise_power)
        self.log.add(time_s, share, sinr_db, evidence, [sounded.get(m) for m in cast.senders])
        return Hearing(lost, sinr_db, heard)
