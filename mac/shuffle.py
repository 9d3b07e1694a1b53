"""The shuffle: passes of slots over a link, until every receiver has every value."""

import gc
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from mac.control import Control
from mac.digests import Fingerprint, Route, damaged, survey
from mac.ledger import Ledger, whole
from mac.link import Link
from mac.schemes.forecast import IsStale, Watched
from mac.schemes.scheme import Scheme
from mac.settings import LinkSettings
from mac.slots import Piece, Slot, Value
from phy.errors import RunFailed

__all__ = ["Route", "Shuffle"]

MAX_EMPTY_PASSES = 3  # in a row, with no slot that the link can serve
LINKS_NAMED = 8
PROGRESS_STEPS = 10_000


class Shuffle:
    """Call `add`, then `run`. After nodes have gone silent, both may be called again."""

    def __init__(
        self,
        control: Control,
        link: Link,
        scheme: Scheme,
        settings: LinkSettings,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self.control = control
        self.link = link
        self.scheme = scheme
        self.settings = settings
        self.on_progress = on_progress

        self.values: dict[int, Value] = {}
        self.arrived: set[int] = set()  # whole, with the digest checked
        self.delivered_bytes = 0
        self.passes = 0
        self.retransmitted_bytes = 0
        self.rescheduled_bytes = 0  # in slots of the scheme that the link could not serve
        self.plan_s = 0.0  # CPU time spent making slots

        self._fingerprints: dict[int, Fingerprint] = {}  # of values that have had a holder
        self._missing = Ledger()
        self._untried = Ledger()  # the missing bytes that have never been on the air
        self._total_bytes = 0

    def add(self, routes: Mapping[int, Route], arrived: Iterable[int] = ()) -> None:
        """Take on values by id. A known value with the same receiver keeps what has arrived.

        `arrived` lists values that are already in their receivers' stores.
        """
        found = survey(self.control, routes)
        restored = found.keys() & arrived
        for number, (chunk, to, holders) in routes.items():
            if number in self._fingerprints and self.values[number].to == to:
                self.values[number] = replace(self.values[number], holders=holders)
                continue
            self.drop([number])
            self.values[number] = Value(chunk, to, holders, 0)
            if now := found.get(number):
                self.values[number] = Value(chunk, to, holders, now.size)
                self._fingerprints[number] = now
                if number not in restored:
                    self._expect(number)
        if restored:
            for number in self._check_arrivals():
                self._expect(number)

    def drop(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.values.pop(number, None)
            self._fingerprints.pop(number, None)
            self.arrived.discard(number)
            self._missing.close(number)
            self._untried.close(number)

    def run(self) -> set[int]:
        """Deliver all that live nodes can, and return the values that have no live holder."""
        with threadpool_limits(1, "blas"):  # between small products, more threads only spin
            return self._deliver()

    def _deliver(self) -> set[int]:
        attempt = empty_passes = 0
        while True:
            if not self._deliverable():
                for number in self._check_arrivals():
                    self._missing.open(number, self.values[number].size)
                    self.delivered_bytes -= self.values[number].size
                if not self._deliverable():
                    return self.values.keys() - self.arrived
            self.link.prepare()
            lost = self._deliverable()
            self._total_bytes = self.delivered_bytes + self._missing.byte_count()
            untried = self._untried.pieces(self.values)
            if untried and empty_passes < MAX_EMPTY_PASSES:
                sent_bytes = self._first_attempt(untried, may_replan=not empty_passes)
            elif lost:
                attempt += 1
                if attempt >= self.settings.max_attempts or empty_passes > MAX_EMPTY_PASSES:
                    raise RunFailed(self._explain(lost, attempt))
                with self._planning():
                    slots = self.scheme.leftovers(lost, self.values, self.link, attempt)
                sent_bytes = self._send(slots, attempt)
                self._untried = Ledger()
                self.retransmitted_bytes += sent_bytes
            else:
                continue
            empty_passes = 0 if sent_bytes else empty_passes + 1

    def _first_attempt(self, untried: Sequence[Piece], may_replan: bool) -> int:
        """The scheme's own slots go first, unless nodes that it counts on have gone."""
        scheme, link, alive = self.scheme, Watched(self.link), self.control.alive
        fresh = not self.passes and self._untried.spans == whole(self.values).spans
        own = fresh and len(alive) == scheme.setup.nodes
        if own and not self.link.timeline:
            with self._planning():
                slots = scheme.opening(self.values, self.link)
            if slots:
                return self._send(slots, 0)
        with self._planning():
            if own:
                slots = scheme.schedule(self.values, link)
            else:
                slots = scheme.replan(untried, self.values, link)
            is_slow = bool(link.answers) and scheme.has_schedule and (own or scheme.adapts)
            is_stale = link.staleness(slots, is_slow) if scheme.adapts and may_replan else None
        self._untried = Ledger()  # what the scheme left out has no workable rate
        sent_bytes = self._send(slots, 0, is_stale)
        if own and not scheme.adapts and len(alive) == scheme.setup.nodes:
            self.rescheduled_bytes += self._untried.byte_count()
        return sent_bytes

    @contextmanager
    def _planning(self) -> Iterator[None]:
        """Time the making of slots, without loading code or collecting others' garbage."""
        self.scheme.load_code(self.values, self.link)
        start_s, collecting = time.thread_time(), gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            self.plan_s += time.thread_time() - start_s
            if collecting:
                gc.enable()

    def _send(
        self,
        slots: Sequence[Slot],
        attempt: int,
        is_stale: IsStale | None = None,
    ) -> int:
        """Count the bytes that went on the air. The others are still untried."""
        self.passes += bool(slots)
        unsent = self.link.send(slots, self._on_delivered, attempt, is_stale) if slots else []
        for piece in _pieces(slots) if self._untried.spans else ():
            self._untried.strike(piece)
        self._untried = Ledger([*self._untried.pieces(self.values), *_pieces(unsent)])
        return sum(p.size for p in _pieces(slots)) - sum(p.size for p in _pieces(unsent))

    def _on_delivered(self, piece: Piece) -> None:
        before = self.delivered_bytes
        self.delivered_bytes += self._missing.strike(piece)
        step = self._total_bytes // PROGRESS_STEPS + 1
        done = self.delivered_bytes == self._total_bytes
        if self.on_progress and (done or self.delivered_bytes // step > before // step):
            self.on_progress(self.delivered_bytes, self._total_bytes)

    def _expect(self, number: int) -> None:
        self._missing.open(number, self.values[number].size)
        self._untried.open(number, self.values[number].size)

    def _check_arrivals(self) -> set[int]:
        """Check the digests of whole values, if any is new, and return the damaged ones."""
        complete = {number for number in self._fingerprints if number not in self._missing}
        expected: dict[int, dict[int, Fingerprint]] = {
            self.values[number].to: {} for number in complete - self.arrived
        }
        for number in complete:
            expected.get(self.values[number].to, {})[number] = self._fingerprints[number]
        bad = damaged(self.control, expected)
        self.arrived = complete - bad
        return bad

    def _deliverable(self) -> list[Piece]:
        """Forget the silent nodes, and list what is missing and has a holder."""
        alive = self.control.alive
        self.drop([number for number, value in self.values.items() if value.to not in alive])
        for number, value in self.values.items():
            if not value.holders <= alive:
                self.values[number] = replace(value, holders=value.holders & alive)
        return self._missing.pieces(self.values)

    def _explain(self, lost: Sequence[Piece], attempts: int) -> str:
        needed = {(node, piece.to) for piece in lost for node in self.values[piece.value].holders}
        dead = sorted(needed.intersection(self.link.dead_links()))
        links = dead or sorted(needed)
        names = ", ".join(f"{sender}->{listener}" for sender, listener in links[:LINKS_NAMED])
        if len(links) > LINKS_NAMED:
            names += f" and {len(links) - LINKS_NAMED} more"
        size = sum(piece.size for piece in lost)
        if dead:
            return (
                f"{size:,} bytes cannot be delivered. Dead links: {names}. "
                "Raise the SNR (--snr, or the radios' gain), or move the nodes closer."
            )
        return (
            f"{size:,} bytes were still lost after attempt {attempts}, on links {names}. "
            "Raise the SNR, rate_margin_db or max_attempts."
        )


def _pieces(slots: Iterable[Slot]) -> Iterator[Piece]:
    return (piece for slot in slots for stream in slot.streams for piece in stream.pieces)
