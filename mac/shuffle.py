"""The shuffle: passes of slots over a link, until every receiver has every value."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf

from msgspec.structs import replace

from mac.control import Control
from mac.digests import Disagreement, Expect, Fingerprint, Route, intact, survey
from mac.ledger import Ledger, whole
from mac.link import Airtime, Link
from mac.schemes.forecast import durations_s
from mac.schemes.scheme import Scheme
from mac.settings import LinkSettings
from mac.slots import Piece, Slot, Value
from phy.errors import RunFailed

__all__ = ["Disagreement", "Route", "Shuffle"]

MAX_REPLANS = 3  # of `adaptive`, when its predictions prove wrong
STALE_SHARE = 0.05  # of a pass; with less than this left, it is taken to have run to its end
MAX_EMPTY_PASSES = 3  # in a row, with no slot that the link can serve
LINKS_NAMED = 8


class Shuffle:
    """Call `add`, then `run`. After nodes have gone silent, both may be called again."""

    def __init__(
        self,
        control: Control,
        link: Link,
        scheme: Scheme,
        settings: LinkSettings,
        on_progress: Callable[[int, int], None] | None = None,
        on_arrived: Callable[[list[int]], None] | None = None,
    ) -> None:
        self.control = control
        self.link = link
        self.scheme = scheme
        self.settings = settings
        self.on_progress = on_progress
        self.on_arrived = on_arrived

        self.values: dict[int, Value] = {}
        self.arrived: set[int] = set()  # whole, with the digest checked
        self.delivered_bytes = 0
        self.passes = 0
        self.retransmissions = 0
        self.retransmitted_bytes = 0
        self.rescheduled_bytes = 0  # in slots of the scheme that the link could not serve

        self._fingerprints: dict[int, Fingerprint] = {}  # of values that have had a holder
        self._missing = Ledger()
        self._untried = Ledger()  # the missing bytes that have never been on the air
        self._total_bytes = 0
        self._replans = 0

    def add(self, routes: Mapping[int, Route], arrived: Iterable[int] = ()) -> None:
        """Take on values by id. A known value with the same receiver keeps what has arrived.

        `arrived` lists values that are already in their receivers' stores.
        """
        found = survey(self.control, routes)
        restored = set(arrived)
        fresh = []
        for number, (chunk, to, holders) in routes.items():
            before, now = self._fingerprints.get(number), found.get(number)
            if before and now and before != now:
                raise Disagreement(chunk, tuple(sorted(holders)))
            if before and self.values[number].to == to:
                self.values[number] = replace(self.values[number], holders=holders)
                continue
            self.drop([number])
            self.values[number] = Value(chunk, to, holders, now.size if now else 0)
            if now:
                self._fingerprints[number] = now
                if number not in restored:
                    fresh.append(number)
        self._expect(fresh)
        self._check_arrivals(restored & found.keys())

    def drop(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            self.values.pop(number, None)
            self._fingerprints.pop(number, None)
            self.arrived.discard(number)
            self._missing.close(number)
            self._untried.close(number)

    def run(self) -> set[int]:
        """Deliver all that live nodes can, and return the values that have no live holder."""
        attempt = empty_passes = 0
        while True:
            self._check_arrivals()
            self._forget_the_silent()
            if not self._missing.pieces(self.values):
                return self.values.keys() - self.arrived
            self.link.prepare()
            self._forget_the_silent()
            self._total_bytes = self.delivered_bytes + self._missing.byte_count()
            if untried := self._untried.pieces(self.values):
                self._first_attempt(untried)
            elif lost := self._missing.pieces(self.values):
                attempt += 1
                if attempt >= self.settings.max_attempts or empty_passes >= MAX_EMPTY_PASSES:
                    raise RunFailed(self._explain(lost, attempt))
                slots = self.scheme.leftovers(lost, self.values, self.link, attempt)
                empty_passes = 0 if slots else empty_passes + 1
                self.retransmissions += bool(slots)
                self.retransmitted_bytes += sum(piece.size for piece in _pieces(slots))
                self._send(slots, attempt)

    def airtime(self) -> Airtime:
        """Add the control messages' time to the link's."""
        control_s = self.settings.control_s(self.control.byte_count)
        return replace(self.link.airtime, control=self.link.airtime.control + control_s)

    def _first_attempt(self, untried: Sequence[Piece]) -> None:
        everyone = len(self.control.alive) == self.scheme.setup.nodes
        if everyone and not self.passes and self._untried.spans == whole(self.values).spans:
            slots = self._scheme_slots()
        else:
            slots = self.scheme.replan(untried, self.values, self.link)

        before = len(self.control.alive), self.link.coherent
        stop_if_stale = self.scheme.adapts and self._replans < MAX_REPLANS
        self._send(slots, 0, stop_if_stale)
        disturbed = len(self.control.alive) < before[0] or self.link.coherent < before[1]
        unheard_bytes = self._untried.byte_count()
        stale = stop_if_stale and unheard_bytes > STALE_SHARE * sum(p.size for p in untried)
        if disturbed or stale:  # the link stopped early, so the rest is still a first attempt
            self._replans += not disturbed
        else:
            for piece in untried:
                self._untried.close(piece.value)

    def _scheme_slots(self) -> list[Slot]:
        """Keep the scheme's slots that the link can serve, and reschedule the other bytes."""
        slots = self.scheme.schedule(self.values, self.link)
        times_s = durations_s(slots, self.link)
        slots = [slot for slot, time_s in zip(slots, times_s, strict=True) if time_s < inf]
        rest = whole(self.values)
        for piece in _pieces(slots):
            rest.strike(piece)
        self.rescheduled_bytes += rest.byte_count()
        return slots + self.scheme.leftovers(rest.pieces(self.values), self.values, self.link)

    def _send(self, slots: Sequence[Slot], attempt: int, stop_if_stale: bool = False) -> None:
        if slots:
            self.passes += 1
            self.link.send(slots, self._on_delivered, attempt, stop_if_stale)

    def _on_delivered(self, piece: Piece) -> None:
        self.delivered_bytes += self._missing.strike(piece)
        if piece.spans:  # a value goes out in order, so its earlier bytes have had their turn
            self._untried.strike(replace(piece, spans=((0, piece.spans[-1][1]),)))
        if self.on_progress:
            self.on_progress(self.delivered_bytes, self._total_bytes)

    def _expect(self, numbers: Iterable[int]) -> None:
        sizes: dict[int, dict[int, int]] = {}
        for number in numbers:
            value = self.values[number]
            sizes.setdefault(value.to, {})[number] = value.size
            self._missing.open(number, value.size)
            self._untried.open(number, value.size)
        self.control.ask({node: Expect(part) for node, part in sizes.items()})

    def _check_arrivals(self, restored: set[int] | None = None) -> None:
        """Check the digests of newly whole values, or of `restored`. Bad ones go again."""
        expected: dict[int, dict[int, Fingerprint]] = {}
        for number in sorted(self._fingerprints if restored is None else restored):
            if number not in self.arrived and number not in self._missing:
                expected.setdefault(self.values[number].to, {})[number] = self._fingerprints[number]
        good = intact(self.control, expected)
        bad = [number for part in expected.values() for number in part if number not in good]
        self._expect(bad)
        if restored is None:
            for number in bad:
                self._untried.close(number)
                if self.values[number].to in self.control.alive:
                    self.delivered_bytes -= self.values[number].size
        self.arrived |= good
        if good and self.on_arrived:
            self.on_arrived(sorted(good))

    def _forget_the_silent(self) -> None:
        alive = self.control.alive
        self.drop([number for number, value in self.values.items() if value.to not in alive])
        for number, value in self.values.items():
            if not value.holders <= alive:
                self.values[number] = replace(value, holders=value.holders & alive)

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


def _pieces(slots: Iterable[Slot]) -> list[Piece]:
    return [piece for slot in slots for stream in slot.streams for piece in stream.pieces]
