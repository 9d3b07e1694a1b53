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
from phy.precoding.precoders import KNOWS, WANTS
from phy.receiver.equaliser import Streams
from phy.receiver.estimation import load_estimator
from phy.receiver.slot import Heard, SlotReceiver


class Arrival(NamedTuple):
    """A burst as it was captured."""

    segment: Segment
    round_start: int
    runs: list[Run]
    grids: list[Complex]  # [run][antenna, symbol, subcarrier]; none if its window was missed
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

    def _decode(self, arrival: Arrival, feedback: Feedback) -> Sequence[Heard]:
        segment, start, runs, grids, csi, store = arrival
        waveform, cast, shares = segment.waveform, segment.cast, segment.shares[self.node]
        if not grids:
            self._lost.append(np.ones(sum(share.block_count for share in shares), bool))
            return ()
        period, noise_powers = waveform.symbol_samples, feedback.noise_powers
        times = [np.arange(count) + (0.5 + (start + at) / period) for at, count in runs]
        grid = np.concatenate(grids, axis=1) if grids[1:] else grids[0]
        hears = cast.hears[:, cast.listeners.index(self.node)].copy()
        known = segment.cells(store, [at for at, role in enumerate(hears) if role == KNOWS])
        streams = Streams(segment.weights(self.precoder, csi), hears, known)
        symbols, sinr, heard = self._receiver(waveform).receive(
            grid,
            np.concatenate(times),
            cast.paths[1].tolist(),
            streams,
            noise_powers,
            cast.links[1].tolist(),
        )
        lost, first_layer = [], hears.tolist().index(WANTS)
        for share in shares:
            at, stream = share.layer - first_layer, segment.slot.streams[share.stream]
            decoded, passed = coding.decode(
                symbols[at], sinr[at], share.size, share.mcs, share.layer
            )
            lost.append(~passed)
            for first, last in decoded_spans(share, lost[-1]):
                store.unmix(
                    [(stream, share.offset + first, share.offset + last)], decoded[first:last]
                )
            if share is shares[0] and self.log.wants(hears):
                assumed = [
                    csi[m, self.node] if cast.precoded else feedback.csi(m) for m in cast.senders
                ]
                found = grid, streams, heard, symbols[at], sinr[at], decoded, passed, noise_powers
                self.log.add(start + runs[0].start, share, Evidence(segment, assumed, *found))
        self._lost.append(np.concatenate(lost))
        return heard
