"""The shuffle: passes of slots over a link, until every receiver has every value."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from functools import partial
from math import inf

from msgspec.structs import replace

from mac.control import Control
from mac.digests import Fingerprint, Route, damaged, describe_held
from mac.ledger import Ledger, whole
from mac.planning import Planning
from mac.relays import Hold, badly_served, choose_relays
from mac.slots import Piece, Slot, Value, Values
from mac.undeliverable import Undeliverable, undeliverable

__all__ = ["Route", "Shuffle"]

MAX_EMPTY_PASSES = 3  # in a row, with no slot that the link can serve
GAP_WAITS = 5  # of the link: a repair takes longer than a shorter gap between waves
PROGRESS_STEPS = 10_000


class Shuffle:
    """Call `add` and then `run`: once for each wave, and again after nodes have gone silent."""

    def __init__(
        self,
        control: Control,
        planning: Planning,
        on_progress: Callable[[int, int], None] | None = None,
    ) -> None:
        self.control, self.planning = control, planning
        self.link, self.scheme = planning.link, planning.scheme
        self.on_progress = on_progress

        self.values: dict[int, Value] = {}
        self.arrived: set[int] = set()  # whole, with the digest checked
        self.delivered_bytes = 0
        self.passes = 0
        self.retransmitted_bytes = 0
        self.rescheduled_bytes = 0  # of the scheme's own slots, which the link could not serve
        self.relayed_bytes = 0

        self._fingerprints: dict[int, Fingerprint] = {}  # of values that have had a holder
        self._missing = Ledger()
        self._untried = Ledger()  # the missing bytes that have never been on the air
        self._wave: dict[int, Value] = {}  # the values that the scheme has not yet seen
        self._mapped_s = 0.0  # when they were ready
        self._wave_s = 0.0  # how long the last wave was on the air
        self._alive = set(control.alive)  # as the values' holders have it
        self._total_bytes = 0

    def add(
        self, routes: Mapping[int, Route], arrived: Iterable[int] = (), mapped_s: float = 0.0
    ) -> None:
        """Take on values by id. A known value with the same receiver keeps what has arrived.

        `arrived` lists values that are already in their receivers' stores. The others exist from
        `mapped_s` on, by the link's clock.
        """
        self.link.wait_until(mapped_s)
        found = describe_held(self.control, routes, self.scheme.setup.nodes)
        self.planning.await_sizes(mapped_s)
        self._mapped_s, restored = mapped_s, found.keys() & arrived
        for number, (chunk, to, holders) in routes.items():
            if number in self._fingerprints and self.values[number].to == to:
                self.values[number] = replace(self.values[number], holders=holders)
                continue
            if number in self.values:
                self.drop([number])
            now = found.get(number)
            self.values[number] = Value(chunk, to, holders, now.size if now else 0)
            self._wave[number] = self.values[number]
            if now:
                self._fingerprints[number] = now
                if number not in restored:
                    self._expect(number)
        if restored:
            for number in self._check_arrivals():
                self._expect(number)

    def drop(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            for table in (self.values, self._wave, self._fingerprints):
                table.pop(number, None)
            self.arrived.discard(number)
            self._missing.close(number)
            self._untried.close(number)

    def run(self, next_wave_s: float = inf) -> None:
        """Deliver all that live nodes can.

        If another wave is due, everything is tried once, and losses are repaired until then.
        """
        more, attempt, empty_passes = next_wave_s < inf, 0, 0
        if has_time := self.link.now_s + self._wave_s < next_wave_s:
            self.link.settle()  # so that all losses so far are known
        while True:
            if not self._deliverable(self._untried):
                if self.link.now_s + GAP_WAITS * self.link.wait_s >= next_wave_s:
                    return
                self.link.settle()
                if not self._deliverable(self._missing) and (more or not self._reopen_damaged()):
                    return
            self.link.prepare()
            self._total_bytes = self.delivered_bytes + self._missing.byte_count()
            untried = self._deliverable(self._untried)
            if untried and empty_passes < MAX_EMPTY_PASSES:
                sent_bytes = self._first_attempt(untried, more, has_time)
            else:
                attempt += 1
                sent_bytes = self._repair(attempt, empty_passes > MAX_EMPTY_PASSES)
            empty_passes = 0 if sent_bytes else empty_passes + 1

    def _first_attempt(self, untried: Sequence[Piece], more: bool, has_time: bool) -> int:
        """The scheme's own slots go first, unless nodes that it counts on have gone."""
        scheme, planning = self.scheme, self.planning
        wave, self._wave = self._wave, {}
        is_whole = self._has_all_nodes and self._untried.spans == whole(wave).spans
        if is_whole and (slots := planning.opening(wave, self._mapped_s)):
            return self._send(slots, 0, more)
        relayed = self._relay(untried)
        if is_whole:
            return self._send_wave(wave, relayed, more, has_time)
        slots = planning.slots(
            partial(scheme.replan, self._deliverable(self._untried), self.values)
        )
        self._untried = Ledger()  # what the scheme left out has no workable rate
        return self._send(slots, 0, more)

    def _send_wave(self, wave: Values, relayed: Set[int], more: bool, has_time: bool) -> int:
        """If there is time after a wave, earlier ones' repair is planned while it is on the air."""
        scheme, planning = self.scheme, self.planning
        own = {number: value for number, value in wave.items() if number not in relayed}
        planning.expect(own)
        slots = planning.slots(partial(scheme.schedule, own), self._mapped_s)
        self._untried = Ledger()
        repairs, ready_s = self._repairs_before(wave) if has_time else ((), 0.0)
        start_s = self.link.now_s
        sent_bytes = self._send(slots, 0, more or bool(repairs))
        self._wave_s = self.link.now_s - start_s
        if self._has_all_nodes:
            self.rescheduled_bytes += self._untried.byte_count() * (not scheme.adapts)
            self.link.wait_until(ready_s)
            self.retransmitted_bytes += self._send(repairs, 1, more)
        for number in relayed & self.values.keys():
            self._untried.open(number, self.values[number].size)
        return sent_bytes

    def _repairs_before(self, wave: Values) -> tuple[Sequence[Slot], float]:
        if not (numbers := self._missing.spans.keys() - wave.keys()):
            return (), 0.0
        lost = [piece for piece in self._deliverable(self._missing) if piece.value in numbers]
        return self.planning.meanwhile(partial(self.scheme.leftovers, lost, self.values, attempt=1))

    @property
    def _has_all_nodes(self) -> bool:
        return len(self.control.alive) == self.scheme.setup.nodes

    def _relay(self, pieces: Sequence[Piece]) -> set[int]:
        """Give a relay those values that need one, which makes it one of their holders."""
        weak = badly_served((p.value for p in pieces), self.values, self.link.weak_links())
        if not weak:
            return set()
        choose = partial(choose_relays, weak, self.control.alive)
        hop = _FirstHop(self.control, self.planning)
        for number, relay in self.planning.counted(choose).items():
            hop.values[number] = replace(weak[number], to=relay)
            hop._fingerprints[number] = self._fingerprints[number]
            hop._expect(number)
        try:
            hop.run()
        except Undeliverable:  # the next attempt may find a better relay
            hop._check_arrivals()
        by_relay: dict[int, list[int]] = {}
        for number in sorted(hop.arrived):
            value, relay = self.values[number], hop.values[number].to
            self.values[number] = replace(value, holders=value.holders | {relay})
            self.relayed_bytes += value.size
            by_relay.setdefault(relay, []).append(number)
        self.control.ask({relay: Hold(numbers) for relay, numbers in by_relay.items()})
        return hop.arrived

    def _repair(self, attempt: int, is_stuck: bool) -> int:
        self.link.settle()
        self._relay(self._deliverable(self._missing))
        lost = self._deliverable(self._missing)
        if lost and (is_stuck or attempt >= self.planning.settings.max_attempts):
            needed = {(node, p.to) for p in lost for node in self.values[p.value].holders}
            raise undeliverable(
                self.link, self.control.alive, needed, sum(p.size for p in lost), attempt
            )
        slots = self.planning.slots(
            lambda link, _: self.scheme.leftovers(lost, self.values, link, attempt)
        )
        self.rescheduled_bytes += self._untried.byte_count() * self.scheme.adapts
        sent_bytes = self._send(slots, attempt, more=False)
        self._untried = Ledger()
        self.retransmitted_bytes += sent_bytes
        return sent_bytes

    def _send(self, slots: Sequence[Slot], attempt: int, more: bool) -> int:
        """Count the bytes that went on the air. The others are still untried."""
        if not slots:
            return 0
        self.passes += 1
        watches = self.scheme.adapts and not attempt
        is_stale = partial(self.planning.is_outdated, slots) if watches else None
        unsent = self.link.send(slots, self._on_delivered, attempt, is_stale, more)
        for piece in _pieces(slots) if self._untried.spans else ():
            self._untried.strike(piece)
        self._untried = Ledger([*self._untried.pieces(self.values), *_pieces(unsent)])
        return _byte_count(slots) - _byte_count(unsent)

    def _on_delivered(self, piece: Piece) -> None:
        if piece.value not in self.values or self.values[piece.value].to != piece.to:
            return  # its function has moved since it was sent
        before = self.delivered_bytes
        self.delivered_bytes += self._missing.strike(piece)
        step = self._total_bytes // PROGRESS_STEPS + 1
        done = self.delivered_bytes == self._total_bytes
        if self.on_progress and (done or self.delivered_bytes // step > before // step):
            self.on_progress(self.delivered_bytes, self._total_bytes)

    def _expect(self, number: int) -> None:
        self._missing.open(number, self.values[number].size)
        self._untried.open(number, self.values[number].size)

    def _reopen_damaged(self) -> bool:
        """Check what has arrived, and say whether there is more to deliver."""
        for number in self._check_arrivals():
            self._missing.open(number, self.values[number].size)
            self.delivered_bytes -= self.values[number].size
        return bool(self._deliverable(self._missing))

    def _check_arrivals(self) -> set[int]:
        """Check the digests of whole values, if any is new, and return the damaged ones."""
        complete = {number for number in self._fingerprints if number not in self._missing}
        expected: dict[int, dict[int, Fingerprint]] = {
            self.values[number].to: {} for number in complete - self.arrived
        }
        for number in complete:
            expected.get(self.values[number].to, {})[number] = self._fingerprints[number]
        bad = set[int]().union(*damaged(self.control, expected).values())
        self.arrived = complete - bad
        return bad

    def _deliverable(self, ledger: Ledger) -> list[Piece]:
        """Forget the silent nodes, and list what the ledger has and a live node holds."""
        if (alive := self.control.alive) != self._alive:
            self._alive = set(alive)
            self.drop([number for number, value in self.values.items() if value.to not in alive])
            for number, value in self.values.items():
                self.values[number] = replace(value, holders=value.holders & alive)
        return ledger.pieces(self.values)


class _FirstHop(Shuffle):
    """Values on their way to relays, for which no scheme has planned."""

    def _first_attempt(self, untried: Sequence[Piece], more: bool, has_time: bool) -> int:
        slots = self.planning.slots(
            lambda link, _: self.scheme.leftovers(untried, self.values, link)
        )
        self._untried = Ledger()
        return self._send(slots, 0, more)

    def _relay(self, pieces: Sequence[Piece]) -> set[int]:
        return set()


def _byte_count(slots: Iterable[Slot]) -> int:
    return sum([stop - start for piece in _pieces(slots) for start, stop in piece.spans])


def _pieces(slots: Iterable[Slot]) -> Iterator[Piece]:
    return (piece for slot in slots for stream in slot.streams for piece in stream.pieces)
