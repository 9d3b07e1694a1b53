"""A node's receiving side: bursts become stored bytes."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mac.ofdm.diagnostics import BurstLog
from mac.ofdm.segment import Segment, decoded_spans
from mac.settings import LinkSettings
from mac.store import Store
from phy import coding
from phy.arrays import Complex, Floats
from phy.ofdm.training import training_symbol_count
from phy.ofdm.transmit import cell_columns
from phy.precoding.precoders import KNOWS
from phy.receiver.compare import mean_power
from phy.receiver.memory import ChannelMemory
from phy.receiver.slot import Senders, equalise, estimate_senders

PHASE_READING_SYMBOLS = 16  # how often the senders' phases are compared


class Hearing(NamedTuple):
    lost: bytes  # a bit for each block, first block highest; trailing zeros left out
    sinr_db: float  # the mean over cells
    senders: Senders


class Listener:
    def __init__(self, node: int, settings: LinkSettings) -> None:
        self.node = node
        self.log = BurstLog(node)
        self._memory = cache(ChannelMemory)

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
        senders = estimate_senders(
            waveform, grid, times, cast.senders, self._memory(waveform), noise_power
        )
        data = grid[training_symbol_count(len(cast.senders)) :, cell_columns(waveform)]
        known = segment.cells(waveform, store, np.flatnonzero(hears == KNOWS).tolist())
        equalised = equalise(waveform, data, senders, weights, hears, known)

        count = coding.symbol_count(share.size, share.mcs)
        decoded, passed = coding.decode(
            equalised.symbols.ravel()[:count],
            equalised.sinr.ravel()[:count],
            share.size,
            share.mcs,
            seed=share.stream,
        )
        lost = np.packbits(~passed).tobytes().rstrip(b"\0")
        stream = segment.slot.streams[share.stream]
        for start, stop in decoded_spans(share, lost):
            store.accept(stream, share.offset + start, decoded[start:stop])

        sinr_db = 10 * float(np.log10(equalised.sinr[::PHASE_READING_SYMBOLS] + 1e-3).mean())
        errors_deg = self._phase_errors_deg(cast.senders, senders, sounded, noise_power)
        self.log.add(
            time_s, share, sinr_db, errors_deg, data, equalised, noise_power,
            decoded, passed,
        )  # fmt: skip
        return Hearing(lost, sinr_db, senders)

    def _phase_errors_deg(
        self, nodes: list[int], senders: Senders, sounded: Mapping[int, Complex], noise_power: float
    ) -> Floats:
        """Give [pair, reading] phases between clearly heard senders, against their sounding."""
        turns = np.array(
            [
                np.vdot(sounded[node], channel) * phasors[::PHASE_READING_SYMBOLS]
                for node, channel, phasors in zip(nodes, *senders[:2], strict=True)
                if node in sounded and mean_power(channel) > noise_power
            ]
        )
        return np.angle(turns[1:] * turns[:-1].conj(), deg=True)
