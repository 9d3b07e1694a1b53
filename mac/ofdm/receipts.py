"""Bursts that await their acknowledgements, and all that the nodes' reports teach."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mac.link import SlotRecord
from mac.ofdm.air import Air
from mac.ofdm.messages import Report, findings_of, sinrs_db_of
from mac.ofdm.rates import Forecast, RateControl
from mac.ofdm.segment import Segment, decoded_spans
from mac.ofdm.sounding import Sounding
from mac.ofdm.wire import read_losses
from mac.slots import Piece


class InFlight(NamedTuple):
    segment: Segment
    forecast: Forecast
    round_start: int
    record: int  # its slot's place in the timeline
    on_delivered: Callable[[Piece], None]


class Receipts:
    def __init__(
        self, air: Air, sounding: Sounding, rate_control: RateControl, timeline: list[SlotRecord]
    ) -> None:
        self.air, self.sounding, self.rate_control = air, sounding, rate_control
        self.timeline = timeline
        self._in_flight: dict[int, deque[InFlight]] = defaultdict(deque)  # by listener

    def expect(self, sent: InFlight) -> None:
        for node in sent.segment.shares:
            self._in_flight[node].append(sent)

    def read(self) -> None:
        """Take in the reports that have arrived."""
        for node, report in self.air.reports():
            self._read(node, report)
        self.sounding.room.judge_coherence(self.air.latency)

    def settle(self) -> None:
        """Empty the pipeline. What is then unacknowledged stays in the ledger."""
        if any(self._in_flight.values()) or self.sounding.awaited:
            self.air.drain()
        self.read()
        self._in_flight.clear()

    def _read(self, node: int, report: Report) -> None:
        for message in report.feedback:
            self.sounding.learn(node, message)
        bursts = [(self._in_flight[node].popleft(), db) for db in sinrs_db_of(report.heard)]
        counts = [sent.segment.shares[node].block_count for sent, _ in bursts]
        lost, first = read_losses(report.lost, sum(counts)), 0
        for (sent, sinr_db), count in zip(bursts, counts, strict=True):
            self._acknowledge(node, sent, sinr_db, lost[first : first + count])
            first += count

        room, findings = self.sounding.room, findings_of(report.heard)
        if not bursts:
            room.learn(findings, self.air.waveform, None)
            return
        sent = max((sent for sent, _ in bursts), key=lambda sent: sent.segment.symbol_count)
        cast = sent.segment.cast
        if sent.round_start not in self.air.late_starts:
            at = cast.listeners.index(node)
            errors, ages = sent.forecast.errors[at].tolist(), sent.forecast.ages[at].tolist()
            expected = sum(errors) / len(errors)
            room.learn(findings, sent.segment.waveform, (expected, max(map(abs, ages))))
            if cast.has_nulls and (findings.miss or 0) > room.floor / 2 + 2 * expected:
                self.sounding.doubt(cast, sent.round_start)

    def _acknowledge(self, node: int, sent: InFlight, sinr_db: float, lost: np.ndarray) -> None:
        share, cast = sent.segment.shares[node], sent.segment.cast
        lost_bytes, lost_blocks = share.wanted_bytes, np.count_nonzero(lost)
        for start, stop in decoded_spans(share, lost):
            piece = share.piece.cut(share.offset + start, share.offset + stop)
            lost_bytes -= piece.size
            sent.on_delivered(piece)
        self.air.counts["blocks_sent"] += share.block_count
        self.air.counts["blocks_lost"] += int(lost_blocks)
        if lost_bytes:
            record = self.timeline[sent.record]
            self.timeline[sent.record] = replace(record, lost_bytes=record.lost_bytes + lost_bytes)
        if sent.round_start not in self.air.late_starts:  # which say nothing about the channel
            blocks = share.block_count, int(lost_blocks)
            self.rate_control.learn(cast, node, sent.forecast, sinr_db, *blocks)
