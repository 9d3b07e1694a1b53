"""One pass over a list of slots: pack them into superframes, and keep their CSI fresh."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, groupby, islice
from operator import attrgetter

from mac.link import SlotRecord
from mac.ofdm.coordinator.adaptation import Forecast
from mac.ofdm.coordinator.airtime import Use
from mac.ofdm.coordinator.arq import InFlight
from mac.ofdm.coordinator.bursts import plan_burst
from mac.ofdm.coordinator.csi import Needs, needs_fine_csi
from mac.ofdm.coordinator.numerology import STRETCH, Numerology
from mac.ofdm.coordinator.training import SharedTraining
from mac.ofdm.coordinator.upkeep import Upkeep
from mac.ofdm.protocol.cast import cast_of, most_layers
from mac.ofdm.protocol.layout import Part
from mac.ofdm.protocol.messages import SPAN_SAMPLES, Round, Sounding
from mac.ofdm.protocol.segment import Progress, Segment
from mac.slots import Piece, Slot

MARGIN_PER_ATTEMPT_DB = 0.8
HASTE_DB, MOST_HASTE_DB = 6.0, 2.0  # times the latency over a pass's length, and at most
MOST_SLOTS_FORESEEN = 128
SHORT_END_SAMPLES = 10_000
LATER = 2.0  # superframes; if CSI ages within so many, links are probed once before they are used

type Planned = list[tuple[Segment, Forecast]]


class Scheduler:
    """Times are in samples. With `more`, a like pass is expected to follow this one."""

    def __init__(
        self,
        upkeep: Upkeep,
        numerology: Numerology,
        slots: Sequence[Slot],
        on_delivered: Callable[[Piece], None],
        attempt: int,
        more: bool,
    ) -> None:
        self.upkeep, self.numerology = upkeep, numerology
        self.arq, self.air, self.csi = upkeep.arq, upkeep.air, upkeep.csi
        self.on_delivered, self.attempt = on_delivered, attempt
        self.waiting, self._next_pass = deque(slots), slots if more else ()
        self.passed_over: list[Slot] = []
        self.records: list[SlotRecord] = []
        self._current: Progress | None = None
        self._training = SharedTraining(self.csi)
        self._samples_per_byte = numerology.samples_per_byte
        # One more pass costs a short one more than a margin does.
        samples = self._samples_per_byte * sum(slot.size for slot in slots)
        haste_db = min(HASTE_DB * self.air.latency / (samples + 1), MOST_HASTE_DB) * (not more)
        self._margin_db = attempt * MARGIN_PER_ATTEMPT_DB + haste_db

    def unsent(self) -> list[Slot]:
        """Give what is still to go, with the rest of a slot that has begun."""
        return [*([self._current.rest()] if self._current else []), *self.waiting]

    def play_superframe(self, view_all: bool = False) -> bool:
        """Send one more, if there is anything to put in it. It may also renew all links' CSI."""
        air, numerology = self.air, self.numerology
        air.waveform = numerology.waveform
        lengths = numerology.rounds(self._has_nulls())
        if self.csi.void:
            self._sound_afresh(sum(lengths))

        rounds: list[Planned] = []
        start = end = air.next_start
        for length in self._with_last_stretch(lengths):
            if planned := list(self._bursts(end, length)):
                rounds.append(planned)
                start = end
                end += sum(one.symbol_count for one, _ in planned) * air.waveform.symbol_samples
        if not rounds:
            return False
        goes_on = bool(self._current or self.waiting or self._next_pass)
        sounding = self._sounding(start, end, view_all) if goes_on else None
        described = [Round(tuple(one.burst for one, _ in planned)) for planned in rounds]
        described[-1] = described[-1]._replace(sounding=sounding)
        csi = self.csi.of(segment.cast for planned in rounds for segment, _ in planned)
        played = air.play(described, csi, [[self._use(*one) for one in each] for each in rounds])

        for (start, layout), planned in zip(played, rounds, strict=False):
            self.csi.expect(start, layout)
            for one, part in zip(planned, layout.parts[-len(planned) :], strict=True):
                self._enter(*one, start, part)
        if unplayed := [segment for planned in rounds[len(played) :] for segment, _ in planned]:
            self.waiting.extendleft(one.slot for one in unplayed[:0:-1] if one.burst.slot)
            self._current = Progress(unplayed[0].slot, unplayed[0].offsets)
        elif goes_on:
            air.poll(start + layout.probes_end)
            self.arq.read()
        return True

    def _has_nulls(self, now: int = 0) -> bool:
        return bool(self._needs(0, 0, sum(self.numerology.rounds(True, now))).fine.any())

    def _with_last_stretch(self, lengths: list[int]) -> Iterator[int]:
        """Add a round for a pass's end, if that is too short to pay for a command of its own."""
        yield from lengths
        if sum(samples for _, samples in self._coming()) < SHORT_END_SAMPLES:
            yield lengths[0]

    def _coming(self) -> Iterator[tuple[Slot, float]]:
        """Give the next slots, each with a guess at its samples."""
        current = [(self._current.slot, max(self._current.remaining()))] if self._current else []
        sizes = chain(current, ((slot, slot.size) for slot in chain(self.waiting, self._next_pass)))
        overhead = self.numerology.burst_overhead
        for slot, size in islice(sizes, MOST_SLOTS_FORESEEN):
            yield slot, size * self._samples_per_byte + overhead

    def _needs(self, start: float, first: float, length: float) -> Needs:
        """Give the links in use for a time from `first`, if the coming slots begin at `start`."""
        needs, last, antennas = Needs(self.air.node_count), first + length, self.air.antennas
        for slot, samples in self._coming():
            if start >= last:
                break
            cast = cast_of(shape := slot.shape, antennas, most_layers(shape, antennas))
            if start + samples > first and (self.csi.estimates.coherent or not cast.joint):
                begin, end = max(start, first), min(start + samples, last)
                needs.add(cast.links, needs_fine_csi(shape), (begin + end) / 2, end - begin)
            start += samples
        return needs

    def _sounding(self, start: int, end: int, view_all: bool) -> Sounding | None:
        """Renew what the first superframe that can have the answers will use."""
        air, numerology, estimates = self.air, self.numerology, self.csi.estimates
        has_nulls = self._has_nulls(end)
        length = sum(numerology.rounds(has_nulls, end))
        end += round(length * (1 / numerology.pace(has_nulls).busy_share - 1))
        late = start + air.latency + air.feedback_delay - end
        first = end + length * max(math.ceil(late / length), 0)
        needs, later = self._needs(end, first, length), None
        if view_all:
            needs.add(self.csi.all_links & (needs.samples == 0), False, first + length, 1)
        if has_nulls and (estimates.doppler * LATER * length) ** 2 > estimates.floor:
            later = self._needs(end, first + length, length)
        return self.csi.plan_sounding(start, needs, later)

    def _sound_afresh(self, length: int) -> None:
        """Stop for feedback. Rates can do with old channels, though, where new ones take long."""
        air = self.air
        if air.latency < SPAN_SAMPLES or self._needs(0, 0, length).fine.any():
            self.arq.settle()
            self.upkeep.sound_all(air.next_start)

    def _bursts(self, start: int, length: int) -> Iterator[tuple[Segment, Forecast]]:
        waveform, adaptation = self.air.waveform, self.arq.adaptation
        period, used = waveform.symbol_samples, 0
        while (self._current or self.waiting) and not self.air.broken:
            progress = self._current or Progress.start(self.waiting[0])
            shape, remaining = progress.slot.shape, progress.remaining()
            guess = min(
                max(remaining) * self._samples_per_byte, max(length - used * period, period)
            )
            middle = start + used * period + guess / 2
            forecast = adaptation.forecast(shape, waveform, middle, guess, self._margin_db)
            # A retry was planned from `rates`, and would only be planned the same way again.
            if not forecast or (forecast.hopeless and not self.attempt) or not any(remaining):
                self.passed_over += [progress.rest()] * any(remaining)
                if not self._current:
                    self.waiting.popleft()
                self._current = None
                continue
            cast = forecast.cast
            room = length // period - used - waveform.training_symbols(cast.port_count)
            play, width = int(STRETCH * length / period), len(waveform.data_columns)
            burst = plan_burst(remaining, forecast, room, play, width)
            if burst is None:
                return
            if self._current is None:
                burst = burst._replace(slot=self.waiting.popleft())
            if not (self.attempt or self._training.is_needed(cast, burst.data_symbols, start)):
                burst = burst._replace(trained=False)
            segment = Segment(progress, burst, waveform, self.air.antennas)
            self._training.note(segment, start)
            self._current = segment.after if any(segment.after.remaining()) else None
            used += segment.symbol_count
            if burst.data_symbols > 4:
                taken = burst.data_symbols * period / max(segment.sizes)
                self._samples_per_byte += 0.5 * (taken - self._samples_per_byte)
            yield segment, forecast

    def _use(self, segment: Segment, forecast: Forecast) -> Use:
        gain = self.arq.adaptation.precoder.known_gain(segment.cast)
        return Use.of(segment, forecast.fastest, forecast.powers, gain, is_retry=self.attempt > 0)

    def _enter(self, segment: Segment, forecast: Forecast, start: int, part: Part) -> None:
        """Enter a burst of the round from `start` in its slot's record, and await its answer."""
        start_s, end_s = (self.air.log.seconds(start + at) for at in (part.start, part.end))
        if segment.burst.slot:
            layers = groupby(segment.layers, attrgetter("stream"))
            names = tuple("+".join([one.mcs.name for one in some]) for _, some in layers)
            self.records.append(SlotRecord(start_s, 0.0, segment.shape, names, self.attempt, 0))
        record = self.records[-1]
        record.duration_s = end_s - record.start_s
        self.numerology.carried[segment.waveform] += sum(segment.sizes)
        self.arq.expect(InFlight(segment, start, forecast.offset_db, record, self.on_delivered))
