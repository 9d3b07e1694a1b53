"""The coordinator's end of the wired link. It sees coefficients and sizes, never values."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import count
from math import inf
from typing import Any

import numpy as np

from mac.control import Control
from mac.link import Airtime, AirtimeLog, Interval, SlotRecord
from mac.schemes.forecast import IsStale
from mac.schemes.validator import InvalidSchedule
from mac.settings import LinkSettings
from mac.slots import Piece, Slot, SlotShape, StreamShape
from mac.wired.field import gain, zero_force
from mac.wired.network import Draw, coefficients
from mac.wired.port import CodedSlot, Receive, Transmit
from phy.arrays import Floats

BATCH_BYTES = 4 << 20  # the most that the network holds, summed over listeners
MIN_BATCHES = 4  # of a pass, so that progress shows and a silent node voids little
SLOT_CONTROL_BYTES = 60  # about what it takes to describe a slot of four streams
MAX_DRAWS = 10_000


class WiredLink:
    """Each byte of a slot is one field symbol, and takes 8 / `wired_rate_bps` seconds."""

    coherent = True
    wait_s = 0.0
    steady_s = inf

    def __init__(self, control: Control, settings: LinkSettings, seed: int = 0) -> None:
        self.control, self.settings = control, settings
        self.timeline: list[SlotRecord] = []
        self.sample_rate_hz = settings.wired_rate_bps / 8
        self.slot_overhead_s = settings.control_s(SLOT_CONTROL_BYTES)
        self.sent_bytes = 0
        self.redraws = 0
        self._seed = seed
        self._nodes = max(control.alive)
        self.antennas = (1,) * self._nodes
        self._batches = count()
        self._energy_s = 0.0
        self._log = AirtimeLog()
        self._end_s = 0.0  # of the log, or of the wait after it
        self._paid_s = 0.0  # the control that is in the log

    @property
    def log(self) -> list[Interval]:
        return self._log.listed(Interval("control", self._end_s, self.now_s))

    @property
    def airtime(self) -> Airtime:
        return self._log.total(Interval("control", self._end_s, self.now_s))

    def take_log(self) -> list[Interval]:
        self._pay_control()
        return self._log.take()

    @property
    def now_s(self) -> float:
        return self._end_s + (self.control.airtime_s(self.settings) - self._paid_s)

    def prepare(self) -> None:
        """Wires need no sounding."""

    def observe(self) -> None:
        """Nor do they move."""

    def wait_until(self, time_s: float) -> None:
        self._pay_control()
        self._end_s = max(self._end_s, time_s)

    def rates(self, shapes: Sequence[SlotShape]) -> list[Floats]:
        lengths = set(map(len, shapes))
        by_length = {length: np.full(length, self.sample_rate_hz) for length in lengths}
        return [by_length[len(shape)] for shape in shapes]

    def send(
        self,
        slots: Sequence[Slot],
        on_delivered: Callable[[Piece], None],
        attempt: int = 0,
        is_stale: IsStale | None = None,
        more: bool = False,
    ) -> list[Slot]:
        alive = set(self.control.alive)
        batches = _batches(slots)
        for batch in batches:
            command = Transmit(next(self._batches), [self._code(slot) for slot in batch])
            self.control.broadcast(command)
            self._pay_control()
            heard: dict[int, bool] = {}
            if self.control.alive == alive:  # or else a sender's share may be missing
                listeners = {node for slot in batch for node in slot.listeners}
                heard = self.control.ask(dict.fromkeys(listeners, Receive()))
            for slot in batch:
                pieces = [piece for stream in slot.streams for piece in stream.pieces]
                self._charge(slot, attempt, sum(p.size for p in pieces if p.to not in heard))
                for piece in pieces:
                    if piece.to in heard:
                        on_delivered(piece)
            if self.control.alive != alive:
                break
        return [slot for batch in batches for slot in batch]

    def settle(self) -> None:
        """Each batch is acknowledged before the next."""

    def dead_links(self) -> list[tuple[int, int]]:
        return []

    def weak_links(self) -> set[tuple[int, int]]:
        return set()

    def explain(self, links: Collection[tuple[int, int]]) -> str:
        return "The wires lose nothing, so the nodes that hold a value must disagree on its bytes."

    def transmit_energy(self) -> float:
        return self._energy_s

    def measurements(self) -> dict[str, Any]:
        return {"sent_bytes": self.sent_bytes, "redraws": self.redraws}

    def _code(self, slot: Slot) -> CodedSlot:
        """Find every stream's weights, drawing the network again while it is singular."""
        for number in range(MAX_DRAWS):
            draw = Draw(self._seed, number, self._nodes)
            weights = tuple([_weights(draw, stream.shape) for stream in slot.streams])
            if all(weights):
                return CodedSlot(slot, draw, weights)
            self.redraws += 1
        raise InvalidSchedule(f"no network can carry a slot of shape {slot.shape}")

    def _book(self, kind: str, duration_s: float) -> None:
        self._log.add(kind, self._end_s, self._end_s + duration_s)
        self._end_s += duration_s

    def _pay_control(self) -> None:
        before_s, self._paid_s = self._paid_s, self.control.airtime_s(self.settings)
        self._book("control", self._paid_s - before_s)

    def _charge(self, slot: Slot, attempt: int, lost_bytes: int) -> None:
        sizes = [piece.size for stream in slot.streams for piece in stream.pieces]
        duration_s = max(sizes) / self.sample_rate_hz
        rates = ("gf256",) * len(slot.streams)
        self.timeline.append(
            SlotRecord(self._end_s, duration_s, slot.shape, rates, attempt, lost_bytes)
        )
        self.sent_bytes += max(sizes)
        self._energy_s += duration_s * len(slot.senders)
        if attempt:
            self._book("retransmission", duration_s)
        else:
            payload_s = sum(sizes) / len(sizes) / self.sample_rate_hz
            self._book("payload", payload_s)
            self._book("padding", duration_s - payload_s)


@lru_cache(maxsize=1 << 14)
def _weights(draw: Draw, stream: StreamShape) -> bytes:
    """Give the senders' weights, or nothing if this draw cannot serve the stream."""
    matrix, (first, *others), senders = coefficients(draw), stream.wanted_by, stream.senders
    weights = zero_force([bytes(matrix[k][m] for m in senders) for k in (first, *stream.nulled)])
    return weights if weights and all(gain(matrix[k], senders, weights) for k in others) else b""


def _batches(slots: Sequence[Slot]) -> Iterator[list[Slot]]:
    """Group short slots and split long ones."""
    most_slots = -(-len(slots) // MIN_BATCHES)
    batch: list[Slot] = []
    held = 0
    for slot in slots:
        size, listeners = slot.size, len(slot.listeners)
        step = BATCH_BYTES // listeners
        for start in range(0, size, step):
            needed = min(step, size - start) * listeners
            if held + needed > BATCH_BYTES or len(batch) == most_slots:
                yield batch
                batch, held = [], 0
            batch.append(slot if size <= step else slot.cut(start, start + step))
            held += needed
    if batch:
        yield batch
