"""One pass over a list of slots: pack them into rounds, and read the acknowledgements."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mac.link import SlotRecord
from mac.ofdm.air import Air, Reports
from mac.ofdm.bursts import plan_burst
from mac.ofdm.channels import Cast, cast_of
from mac.ofdm.commands import Round
from mac.ofdm.messages import Acknowledgement
from mac.ofdm.rates import RateControl, fastest_mcs
from mac.ofdm.segment import Segment, Share, decoded_spans
from mac.ofdm.sounding import Sounding
from mac.slots import Piece, Slot, Stream
from phy import coding
from phy.arrays import Floats
from phy.coding.mcs import MCS_TABLE


@dataclass
class Progress:
    """A slot on its way out."""

    slot: Slot
    offsets: tuple[int, ...]  # [stream], bytes sent
    record: int | None = None  # its place in the timeline, once begun

    def rest(self) -> Slot:
        streams = []
        for stream, offset in zip(self.slot.streams, self.offsets, strict=True):
            pieces = tuple(piece.cut(offset, stream.size) for piece in stream.pieces)
            streams.append(Stream(stream.senders, pieces, stream.nulled))
        return Slot(tuple(streams))


class InFlight(NamedTuple):
    """A share that awaits its acknowledgement."""

    share: Share
    cast: Cast
    forecast_db: float
    round_start: int
    duration_s: float
    record: int


class Dispatch:
    def __init__(
        self,
        air: Air,
        rate_control: RateControl,
        timeline: list[SlotRecord],
        slots: Sequence[Slot],
        on_delivered: Callable[[Piece], None],
        attempt: int,
    ) -> None:
        self.air, self.rate_control, self.timeline = air, rate_control, timeline
        self.on_delivered, self.attempt = on_delivered, attempt
        self.waiting = deque(slots)
        self.passed_over: list[Slot] = []
        self._current: Progress | None = None
        self._in_flight: dict[int, deque[InFlight]] = defaultdict(deque)  # by listener
        self._late_rounds: set[int] = set()

    def play_round(self, sounding: Sounding) -> bool:
        """Send one more round, if there is anything to put in it."""
        start, room = self.air.next_start, self.air.round_room
        segments: list[Segment] = []
        used = 0
        while segment := self._next_segment(start, used, room - used):
            segments.append(segment)
            used += segment.symbol_count
        if not segments:
            return False
        channels = sounding.share(segment.cast for segment in segments)
        command = Round(start, self.air.slack, tuple(s.burst for s in segments), channels)
        reports = self.air.play(command, [segment.symbol_count for segment in segments])
        if any(report and report.late_at is not None for report in reports.values()):
            self._late_rounds.add(start)
        self._read(reports, sounding)
        return True

    def settle(self, sounding: Sounding) -> None:
        """Empty the pipeline. What is then unacknowledged stays in the ledger."""
        if any(self._in_flight.values()):
            self._read(self.air.drain(), sounding)
        self._in_flight.clear()
        self._late_rounds.clear()
        if self._current:  # it starts afresh, after whatever comes between
            self.waiting.appendleft(self._current.rest())
            self._current = None

    def _next_segment(self, round_start: int, used: int, room: int) -> Segment | None:
        while self._current or self.waiting:
            if self._current is None:
                slot = self.waiting.popleft()
                self._current = Progress(slot, (0,) * len(slot.streams))
            slot, offsets = self._current.slot, self._current.offsets
            remaining = [s.size - sent for s, sent in zip(slot.streams, offsets, strict=True)]
            headroom_db = self.rate_control.headroom_db(slot.shape, self.attempt)
            if headroom_db is None or not any(remaining):
                self.passed_over += [self._current.rest()] * any(remaining)
                self._current = None
                continue
            cast = cast_of(slot.shape)
            room -= self.air.waveform.training_symbols(len(cast.senders))
            burst = plan_burst(remaining, headroom_db, room, len(self.air.waveform.data_columns))
            if burst is None:
                return None
            if self._current.record is None:
                burst = replace(burst, slot=slot)
            segment = Segment(slot, cast, offsets, burst, self.air.waveform)
            self._current.offsets = segment.next_offsets
            self._await(
                segment, round_start, self._record(self._current, segment, round_start + used)
            )
            self._charge(segment, headroom_db)
            return segment
        return None

    def _record(self, progress: Progress, segment: Segment, start: int) -> int:
        """Enter a burst in its slot's line of the timeline, and give that line's place."""
        start_s = self.air.origin_s + start * self.air.symbol_s
        if progress.record is None:
            progress.record = len(self.timeline)
            names = tuple(MCS_TABLE[mcs].name for mcs in segment.burst.mcs)
            self.timeline.append(SlotRecord(start_s, 0, segment.slot.shape, names, self.attempt, 0))
        record = self.timeline[progress.record]
        duration_s = start_s + segment.symbol_count * self.air.symbol_s - record.start_s
        self.timeline[progress.record] = replace(record, duration_s=duration_s)
        return progress.record

    def _await(self, segment: Segment, round_start: int, record: int) -> None:
        forecast_db = self.rate_control.forecast(segment.slot.shape).sinr_db
        duration_s = segment.symbol_count * self.air.symbol_s
        for node, share in segment.shares().items():
            expected_db = float(forecast_db[segment.cast.listeners.index(node)])
            self._in_flight[node].append(
                InFlight(share, segment.cast, expected_db, round_start, duration_s, record)
            )

    def _charge(self, segment: Segment, headroom_db: Floats) -> None:
        """Add a burst to the airtime and the energy.

        Payload is the mean time that the listeners' own bytes need at their streams' best rates.
        The rest of the data symbols, spent waiting for a longer or slower piece, is padding.
        """
        air, burst, cast = self.air, segment.burst, segment.cast
        data_carriers = len(air.waveform.data_columns)
        training = segment.symbol_count - burst.data_symbols
        if self.attempt:
            air.symbols["retransmission"] += segment.symbol_count
        else:
            fastest = fastest_mcs(headroom_db)
            cells = sum(
                coding.symbol_count(share.wanted_bytes, MCS_TABLE[fastest[share.stream]])
                for share in segment.shares().values()
            )
            payload = min(cells / data_carriers / len(cast.listeners), burst.data_symbols)
            air.symbols["training"] += training
            air.symbols["payload"] += payload
            air.symbols["padding"] += burst.data_symbols - payload

        weights = self.rate_control.channels.weights(segment.slot.shape)
        powers = (np.abs(weights) ** 2).sum(axis=1).mean(axis=1)  # [stream]
        energy = len(cast.senders) * burst.data_symbols * len(air.waveform.pilot_columns)
        for power, size, mcs in zip(powers.tolist(), burst.sizes, burst.mcs, strict=True):
            energy += power * coding.symbol_count(size, MCS_TABLE[mcs])
        air.energy_symbols += len(cast.senders) * training + energy / len(air.waveform.carriers)

    def _read(self, reports: Reports, sounding: Sounding) -> None:
        for node, report in reports.items():
            for acknowledgement in report.acknowledgements if report else ():
                self._acknowledge(node, acknowledgement, sounding)

    def _acknowledge(self, node: int, ack: Acknowledgement, sounding: Sounding) -> None:
        sent = self._in_flight[node].popleft()
        share = sent.share
        lost_bytes = share.wanted_bytes
        for start, stop in decoded_spans(share, ack.lost):
            piece = share.piece.cut(share.offset + start, share.offset + stop)
            lost_bytes -= piece.size
            self.on_delivered(piece)
        lost = int.from_bytes(ack.lost).bit_count()
        self.air.counts.update(blocks_sent=share.block_count, blocks_lost=lost)
        if lost_bytes:
            record = self.timeline[sent.record]
            self.timeline[sent.record] = replace(record, lost_bytes=record.lost_bytes + lost_bytes)
        if sent.round_start not in self._late_rounds:  # which say nothing about the channel
            self.rate_control.learn(sent.cast, node, sent.forecast_db, share.block_count, lost, ack)
            sounding.note_drift(sent.cast, ack.drift_db, sent.forecast_db, sent.duration_s)
