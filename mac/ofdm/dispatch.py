"""One pass over a list of slots: pack them into rounds, and keep their channels fresh."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import numpy as np
from msgspec.structs import replace

from mac.link import SlotRecord
from mac.ofdm.airtime import Uses
from mac.ofdm.bursts import STRETCH, plan_burst
from mac.ofdm.layout import Part
from mac.ofdm.messages import SPAN_SAMPLES, Survey
from mac.ofdm.pacing import Pacing
from mac.ofdm.protocol.channels import cast_of
from mac.ofdm.rates import Forecast, fastest_mcs
from mac.ofdm.receipts import InFlight, Receipts
from mac.ofdm.segment import Progress, Segment
from mac.ofdm.sounding import Need
from mac.slots import Piece, Slot, Stream
from phy import coding
from phy.coding.mcs import MCS_TABLE

MARGIN_PER_ATTEMPT_DB = 0.8
MOST_HASTE_MARGIN_DB = 2.0
TOO_STALE = 0.05  # of a link's power; the air then waits for feedback
MOST_SLOTS_FORESEEN = 64


class Dispatch:
    def __init__(
        self,
        receipts: Receipts,
        pacing: Pacing,
        slots: Sequence[Slot],
        on_delivered: Callable[[Piece], None],
        attempt: int,
    ) -> None:
        self.receipts, self.pacing = receipts, pacing
        self.air, self.sounding = receipts.air, receipts.sounding
        self.on_delivered, self.attempt = on_delivered, attempt
        self.waiting = deque(slots)
        self.passed_over: list[Slot] = []
        self._current: Progress | None = None
        self._record = 0  # the timeline's line for the slot of the last burst
        self._samples_per_byte = pacing.samples_per_byte
        # One more pass costs a short one more than a margin does.
        samples = self._samples_per_byte * sum(slot.size for slot in slots)
        haste_db = min(6 * self.air.latency / (samples + 1), MOST_HASTE_MARGIN_DB)
        self._margin_db = attempt * MARGIN_PER_ATTEMPT_DB + haste_db

    def unsent(self) -> list[Slot]:
        """Give what is still to go, with the rest of a slot that has begun."""
        return [*([_rest(self._current)] if self._current else []), *self.waiting]

    def play_round(self, also: Sequence[Need] = ()) -> bool:
        """Send one more round, if there is anything to put in it, and renew some links `also`."""
        air, sounding, receipts = self.air, self.sounding, self.receipts
        air.waveform = self.pacing.waveform
        length = self.pacing.round_samples(self._nulls_are_near())
        self._wait_if_stale(length)
        start = air.next_start
        planned = list(self._bursts(start, length))
        if not planned:
            return False
        segments = [segment for segment, _ in planned]
        busy = sum(segment.symbol_count for segment in segments) * air.waveform.symbol_samples
        survey = self._survey(start, start + busy, length, also)
        channels = sounding.share(segment.cast for segment in segments)
        uses = [self._charge(segment, forecast) for segment, forecast in planned]
        start, layout = air.play(survey, [segment.burst for segment in segments], channels, uses)
        sounding.expect(start, survey)
        for (segment, forecast), part in zip(planned, layout.parts[-len(planned) :], strict=True):
            self._enter(segment, start, part)
            receipts.expect(InFlight(segment, forecast, start, self._record, self.on_delivered))
        if (survey.asks or not sounding.room.ageings) and (self._current or self.waiting):
            air.poll(start + layout.probes_end)
        receipts.read()
        return True

    def _coming(self) -> Iterator[tuple[Slot, float]]:
        """Give the next slots, each with a guess at its samples."""
        current = [(self._current.slot, max(self._current.remaining()))] if self._current else []
        sizes = chain(current, ((slot, slot.size) for slot in self.waiting))
        for _, (slot, size) in zip(range(MOST_SLOTS_FORESEEN), sizes, strict=False):
            yield slot, size * self._samples_per_byte + self.pacing.burst_overhead

    def _needs(self, start: float, first: float, last: float) -> Iterator[Need]:
        """Give the links in use from `first` to `last`, if the coming slots begin at `start`."""
        for slot, samples in self._coming():
            if start >= last:
                return
            cast = cast_of(slot.shape)
            if start + samples > first and (self.sounding.room.coherent or not cast.precoded):
                middle = (max(start, first) + min(start + samples, last)) / 2
                yield Need(cast.senders, cast.listeners, cast.has_nulls, middle)
            start += samples

    def _nulls_are_near(self) -> bool:
        return any(need.fine for need in self._needs(0, 0, 2 * self.pacing.round_samples(False)))

    def _survey(self, start: int, end: int, length: int, also: Sequence[Need]) -> Survey:
        """Renew what the first round that can have the answers will use."""
        room = self.sounding.room
        delay = self.air.latency + self.air.feedback_delay + self.pacing.burst_overhead
        first = end + length * max(math.ceil((start + delay - end) / length), 0)
        last = first + (1 + STRETCH) * length
        needs = [*self._needs(end, first, last), *also]
        # A prediction needs a reading before the latest, unless the channel is slow.
        change = room.ageing * (1.5 * length) ** 2
        later = [
            need
            for need in self._needs(end, last, last + length)
            if change > (room.floor / 2 if need.fine else TOO_STALE)
        ]
        return self.sounding.survey(start, needs, later)

    def _wait_if_stale(self, length: int) -> None:
        """Stop for feedback, if the coming round cannot do without it and waiting helps."""
        air, sounding, room = self.air, self.sounding, self.sounding.room
        # A rate can do with an old channel, where a new one takes long.
        is_stale = sounding.void and (air.latency < SPAN_SAMPLES or self._nulls_are_near())
        start = air.next_start
        hopeless = 4 * room.ageing * (air.latency + air.feedback_delay + length / 2) ** 2
        for need in self._needs(start, start, start + length) if room.ageing else ():
            ages = need.time - sounding.times[np.ix_(need.listeners, need.senders)]
            aged = room.ageing * float(np.mean(ages**2))
            is_stale |= aged > max(hopeless, 4 * room.floor if need.fine else TOO_STALE)
        if is_stale:
            self.receipts.settle()
            start = air.next_start
            begin = start + air.latency + air.feedback_delay + 4 * self.pacing.burst_overhead
            needs = list(self._needs(begin, begin, begin + 2 * air.latency + 2 * length))
            survey = sounding.survey(start, needs)
            if survey.asks and not air.broken:
                sounding.expect(air.play(survey)[0], survey)
                self.receipts.settle()

    def _bursts(self, start: int, length: int) -> Iterator[tuple[Segment, Forecast]]:
        waveform, rate_control = self.air.waveform, self.receipts.rate_control
        period, used = waveform.symbol_samples, 0
        while (self._current or self.waiting) and not self.air.broken:
            progress = self._current or Progress.start(self.waiting[0])
            cast, remaining = cast_of(progress.slot.shape), progress.remaining()
            room = length // period - used - waveform.training_symbols(len(cast.senders))
            guess = min(max(remaining) * self._samples_per_byte, max(room, 1) * period)
            middle = start + used * period + guess / 2
            forecast = rate_control.forecast(cast, self.sounding, waveform, middle, guess)
            # A retry was planned from `rates`, and would only be planned the same way again.
            if not forecast or (forecast.hopeless and not self.attempt) or not any(remaining):
                self.passed_over += [_rest(progress)] * any(remaining)
                if not self._current:
                    self.waiting.popleft()
                self._current = None
                continue
            forecast.headroom_db[:] -= self._margin_db
            play, carriers = int(STRETCH * length / period), len(waveform.data_columns)
            burst = plan_burst(remaining, forecast.headroom_db, room, play, carriers)
            if burst is None:
                return
            if self._current is None:
                burst = burst._replace(slot=self.waiting.popleft())
            segment = Segment(progress, burst, waveform)
            self._current = segment.after if any(segment.after.remaining()) else None
            used += segment.symbol_count
            if burst.data_symbols > 4:
                taken = burst.data_symbols * period / max(segment.sizes)
                self._samples_per_byte += 0.5 * (taken - self._samples_per_byte)
            yield segment, forecast

    def _enter(self, segment: Segment, round_start: int, part: Part) -> None:
        """Enter a burst in its slot's line of the timeline."""
        timeline, rate_hz = self.receipts.timeline, self.air.info.sample_rate_hz
        start_s, end_s = (
            self.air.origins_s[-1] + (round_start + at) / rate_hz for at in (part.start, part.end)
        )
        if segment.burst.slot:
            self._record, shape = len(timeline), segment.shape
            names = tuple(MCS_TABLE[mcs].name for mcs in segment.burst.mcs)
            timeline.append(SlotRecord(start_s, end_s - start_s, shape, names, self.attempt, 0))
        else:
            record = timeline[self._record]
            timeline[self._record] = replace(record, duration_s=end_s - record.start_s)

    def _charge(self, segment: Segment, forecast: Forecast) -> Uses:
        """Add a burst to the energy, and say what its time counts as.

        Payload is the mean time that the listeners' own bytes need at their streams' best rates.
        The rest of the data symbols, spent waiting for a longer or slower piece, is padding.
        """
        air, burst, cast, waveform = self.air, segment.burst, segment.cast, segment.waveform
        period, training = waveform.symbol_samples, segment.symbol_count - burst.data_symbols
        self.pacing.carried[waveform] += sum(segment.sizes)
        uses: dict[str, float] = {"retransmission": segment.symbol_count}
        if not self.attempt:
            fastest = fastest_mcs(forecast.headroom_db).tolist()
            cells = sum(
                coding.symbol_count(share.wanted_bytes, MCS_TABLE[fastest[share.stream]])
                for share in segment.shares.values()
            )
            payload = cells / len(waveform.data_columns) / len(cast.listeners)
            payload = min(payload, burst.data_symbols)
            padding = burst.data_symbols - payload
            uses = {"training": training, "payload": payload, "padding": padding}

        known = len(cast.senders) * self.receipts.rate_control.precoder.known_gain(cast) ** 2
        energy = known * burst.data_symbols * len(waveform.pilot_columns)
        for power, size, mcs in zip(forecast.powers, segment.sizes, burst.mcs, strict=True):
            energy += power * coding.symbol_count(size, MCS_TABLE[mcs])
        energy = known * training + energy / len(waveform.carriers)
        air.energy_samples += energy * period
        return [(kind, symbols * period) for kind, symbols in uses.items()]


def _rest(progress: Progress) -> Slot:
    streams = []
    for stream, offset in zip(progress.slot.streams, progress.offsets, strict=True):
        pieces = tuple(piece.cut(offset, stream.size) for piece in stream.pieces)
        streams.append(Stream(stream.senders, pieces, stream.nulled))
    return Slot(tuple(streams))
