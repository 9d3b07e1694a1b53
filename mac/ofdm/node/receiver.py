"""A node's receiving side: a round's bursts become stored bytes and acknowledgements."""

from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from mac.ofdm.diagnostics.burst_log import BurstLog, Evidence
from mac.ofdm.node.feedback import Feedback
from mac.ofdm.protocol.channels import Precoder
from mac.ofdm.protocol.layout import Run
from mac.ofdm.protocol.messages import Link
from mac.ofdm.protocol.segment import Segment, decoded_spans
from mac.settings import LinkSettings
from mac.store import Store
from phy import coding
from phy.arrays import Complex
from phy.precoding.precoders import KNOWS
from phy.receiver.equaliser import Streams
from phy.receiver.estimation import load_estimator
from phy.receiver.slot import Heard, SlotReceiver


class Arrival(NamedTuple):
    """A burst as it was captured."""

    segment: Segment
    round_start: int
    runs: list[Run]
    grids: list[Complex]  # [run][symbol, subcarrier]; none if its window was missed
    csi: Mapping[Link, bytes]  # that the senders had
    store: Store


class Receiver:
    def __init__(self, node: int, settings: LinkSettings) -> None:
        self.node, self.precoder = node, Precoder.of(settings)
        self.log = BurstLog(node)
        self._receiver = cache(partial(SlotReceiver, estimator=load_estimator(settings.estimator)))
        self._lost: list[np.ndarray] = []  # [burst][block], not yet acknowledged

    def restart(self) -> None:
        self._lost = []
        self.log.synchronisation += 1

    def take_losses(self) -> list[np.ndarray]:
        lost, self._lost = self._lost, []
        return lost

    def receive(self, arrivals: Sequence[Arrival], feedback: Feedback) -> None:
        """Decode bursts, none of which depends on another. The longest also sounds its links."""
        heard = [(one.segment, self._decode(one, feedback)) for one in arrivals]
        segment, senders = max(heard, key=lambda pair: pair[0].symbol_count)
        if senders:
            feedback.hear_burst(segment, senders, self.precoder.known_gain(segment.cast))

    def _decode(self, arrival: Arrival, feedback: Feedback) -> Heard | None:
        segment, start, runs, grids, csi, store = arrival
        waveform, cast, share = segment.waveform, segment.cast, segment.shares[self.node]
        if not grids:
            self._lost.append(np.ones(share.block_count, bool))
            return None
        period, noise_power = waveform.symbol_samples, feedback.noise_power
        times = [np.arange(count) + (0.5 + (start + at) / period) for at, count in runs]
        grid = np.concatenate(grids) if grids[1:] else grids[0]
        hears = cast.roles.hears[:, cast.listeners.index(self.node)].copy()
        known = segment.cells(store, [at for at, role in enumerate(hears) if role == KNOWS])
        streams = Streams(segment.weights(self.precoder, csi), hears, known)
        symbols, sinr, heard = self._receiver(waveform).receive(
            grid, np.concatenate(times), cast.senders, streams, noise_power
        )
        decoded, passed = coding.decode(symbols, sinr, share.size, share.mcs, seed=share.stream)
        self._lost.append(~passed)
        stream = segment.slot.streams[share.stream]
        for first, last in decoded_spans(share, self._lost[-1]):
            store.unmix([(stream, share.offset + first, share.offset + last)], decoded[first:last])

        if self.log.wants(hears):
            own = feedback.csi
            assumed = [csi[m, self.node] if cast.precoded else own[m] for m in cast.senders]
            found = grid, streams, heard, symbols, sinr, decoded, passed, noise_power
            self.log.add(start + runs[0].start, share, Evidence(waveform, assumed, *found))
        return heard
