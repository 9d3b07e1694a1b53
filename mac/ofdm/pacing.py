"""What bursts and rounds cost beyond their data, and so how long they should be."""

import math
from collections import Counter
from collections.abc import Sequence

from mac.ofdm.air import LONGEST_ROUND_SAMPLES, Air
from mac.ofdm.bursts import STRETCH
from mac.ofdm.layout import BEACON_SAMPLES
from mac.ofdm.room import GAP, Room
from mac.ofdm.segment import BLOCK_CELLS
from mac.slots import Slot
from phy.ofdm.waveform import Waveform

SLOT_CONTROL_BYTES = 45  # these are typical of four listeners
ROUND_CONTROL_BYTES = 60
RATE_REFRESH_BYTES = 100
NULL_REFRESH_BYTES = 300
PROBE_SAMPLES = 600
SLOTS_JUDGED = 32
YOUTH = (1.5, 0.5)  # of the time since synchronisation: the longest round, without and with nulls


class Pacing:
    """Times are in samples."""

    def __init__(self, air: Air, room: Room) -> None:
        self.air, self.room = air, room
        self.carried: Counter[Waveform] = Counter()  # bytes
        self._sizes = room.choose_waveform(LONGEST_ROUND_SAMPLES / 3, 2)  # FFT and prefix
        self._senders = 2
        self._best: list[tuple[object, int]] = [(None, 0)] * 2  # rounds, without and with nulls

    @property
    def waveform(self) -> Waveform:
        """The FFT and the prefix last for a pass, but the pilots follow what is learnt."""
        return self.room.space_pilots(self._sizes, self._senders)

    def usual_waveform(self) -> Waveform:
        """Give the FFT and prefix that carried most of the bytes, with their usual pilots."""
        by_sizes: Counter[tuple[int, int]] = Counter()
        for one, size in self.carried.items():
            by_sizes[one.fft_size, one.prefix_samples] += size
        return max(
            self.carried,
            key=lambda one: (by_sizes[one.fft_size, one.prefix_samples], self.carried[one]),
            default=self.waveform,
        )

    @property
    def samples_per_byte(self) -> float:
        """Guess a stream's pace before any has been sent."""
        bits = min(math.log2(1 + 0.3 / self.room.floor / GAP), 10)
        return 8 / max(bits, 0.3) * self.waveform.symbol_samples / len(self.waveform.data_columns)

    @property
    def burst_overhead(self) -> float:
        """Training, half a symbol of rounding, and a turn."""
        symbols = self.waveform.training_symbols(self._senders) + 0.5
        return symbols * self.waveform.symbol_samples + self.air.turnaround

    @property
    def slot_overhead(self) -> float:
        return self.burst_overhead + self.air.control_samples(SLOT_CONTROL_BYTES)

    def choose_waveform(self, slots: Sequence[Slot]) -> Waveform:
        """Suit the waveform to the slots of a pass."""
        if some := slots[:: len(slots) // SLOTS_JUDGED + 1]:
            pace, longest = self.samples_per_byte, self._best_round(any(map(_has_nulls, some)))
            lengths = [slot.size * pace for slot in some]
            bursts = sum(1 + length / longest for length in lengths)
            self._senders = round(sum(len(slot.senders) for slot in some) / len(some))
            self._sizes = self.room.choose_waveform(sum(lengths) / bursts + 1, self._senders)
        return self.waveform

    def round_samples(self, has_nulls: bool) -> int:
        """Rounds start short, while frequency estimates are young and little is known."""
        given = self.air.settings.round_samples
        best = self._best_round(has_nulls) if given is None else given / (1 + STRETCH)
        # Any slot's training and one block at any rate must fit.
        waveform = self.waveform
        block_symbols = math.ceil(max(BLOCK_CELLS) / len(waveform.data_columns))
        symbols = waveform.training_symbols(self.air.node_count) + block_symbols
        return round(
            max(min(best, self.air.end * YOUTH[has_nulls]), (symbols + 1) * waveform.symbol_samples)
        )

    def null_ageing(self) -> float:
        """Give the error that movement and wander leave in a null's channels."""
        return float(self.room.null_error(max(self._best_round(True), self.air.latency)))

    def busy_share(self, has_nulls: bool) -> float:
        """Give the share of the time that is left for data."""
        length = self._best_round(has_nulls)
        overhead, refresh = self._costs(has_nulls)
        return length / (length + overhead + refresh * float(self.room.renewals(has_nulls, length)))

    def _costs(self, has_nulls: bool) -> tuple[float, float]:
        overhead = self.burst_overhead + BEACON_SAMPLES + 2 * self.air.turnaround
        refresh = self.air.control_samples(NULL_REFRESH_BYTES if has_nulls else RATE_REFRESH_BYTES)
        return overhead + self.air.control_samples(ROUND_CONTROL_BYTES), PROBE_SAMPLES + refresh

    def _best_round(self, has_nulls: bool) -> int:
        key = has_nulls, self.room.lessons, self.waveform, self._senders
        if self._best[has_nulls][0] != key:
            self._best[has_nulls] = key, self.room.round_samples(has_nulls, *self._costs(has_nulls))
        return self._best[has_nulls][1]


def _has_nulls(slot: Slot) -> bool:
    return any(stream.nulled for stream in slot.streams)
