"""ARQ: bursts that await their block acknowledgements, and the reports that bring them.

What is not acknowledged stays in the shuffle's ledger, and goes again in a later pass.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mac.link import SlotRecord
from mac.ofdm.coordinator.adaptation import LinkAdaptation
from mac.ofdm.protocol.messages import Report, Statistics, losses_of
from mac.ofdm.protocol.segment import Segment, Share, decoded_spans
from mac.slots import Piece


class InFlight(NamedTuple):
    segment: Segment
    round_start: int
    offset_db: float  # of the outer loop, when its MCS was chosen
    record: SlotRecord
    on_delivered: Callable[[Piece], None]


class Arq:
    def __init__(self, adaptation: LinkAdaptation) -> None:
        self.adaptation, self.csi = adaptation, adaptation.csi
        self.air, self.estimates = self.csi.air, self.csi.estimates
        self._in_flight: dict[int, deque[InFlight]] = defaultdict(deque)  # by listener

    def expect(self, sent: InFlight) -> None:
        for node in sent.segment.shares:
            self._in_flight[node].append(sent)

    def read(self) -> None:
        """Take in the reports that have arrived."""
        for node, report in self.air.reports():
            self._read(node, report)
        for loop in self.adaptation.outer_loops:
            loop.step()
        self.estimates.judge_coherence(self.air.latency)

    def settle(self) -> None:
        """Wait for all reports that are due."""
        if any(self._in_flight.values()) or self.csi.awaited:
            self.air.drain()
        self.read()
        self._in_flight.clear()

    def _read(self, node: int, report: Report) -> None:
        for message in report.csi:
            self.csi.learn(node, message)
        bursts = [self._in_flight[node].popleft() for _ in range(report.burst_count)]
        shares = [(sent, share) for sent in bursts for share in sent.segment.shares[node]]
        lost, first = losses_of(report.lost, sum(share.block_count for _, share in shares)), 0
        for sent, share in shares:
            self._acknowledge(sent, share, lost[first : first + share.block_count])
            first += share.block_count
        if not any(sent.round_start in self.air.late_starts for sent in bursts):
            waveform = bursts[-1].segment.waveform if bursts else self.air.waveform
            self.estimates.learn(Statistics.decode(report.statistics), waveform)

    def _acknowledge(self, sent: InFlight, share: Share, lost: np.ndarray) -> None:
        lost_blocks, arrived_bytes = int(np.count_nonzero(lost)), 0
        for start, stop in decoded_spans(share, lost) if lost_blocks else [(0, share.size)]:
            sent.on_delivered(share.piece.cut(share.offset + start, share.offset + stop))
            arrived_bytes += min(stop, share.wanted_bytes) - start
        sent.record.lost_bytes += share.wanted_bytes - arrived_bytes
        self.air.counts["blocks_sent"] += share.block_count
        self.air.counts["blocks_lost"] += lost_blocks
        if sent.round_start not in self.air.late_starts:
            loop = self.adaptation.outer_loops[sent.segment.cast.has_nulls]
            loop.count(share.block_count, lost_blocks, sent.offset_db)
