"""A scheme's planning, as work that takes time on the link's clock."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count
from math import inf
from typing import Any

from mac.link import Link
from mac.schemes.forecast import Predictor, Watched
from mac.schemes.scheme import Scheme
from mac.schemes.work import metered
from mac.settings import LinkSettings
from mac.slots import Slot, SlotShape, Values

RECUT_WORTH = 20  # a newer plan takes over slots that will last so many times as long as a cut


class _Noting:
    """A link that notes whether it was asked for rates."""

    def __init__(self, link: Link) -> None:
        self._link, self.was_asked = link, False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._link, name)

    def rates(self, shapes: Sequence[SlotShape]) -> Sequence[Iterable[float]]:
        self.was_asked = True
        return self._link.rates(shapes)


class Planning:
    """Slow plans are made in the background, and delay nothing. The air waits for slots."""

    def __init__(self, scheme: Scheme, link: Link, settings: LinkSettings) -> None:
        self.scheme, self.link, self.settings = scheme, link, settings
        self.intervals_s: list[tuple[float, float]] = []  # of work, until a reader empties it
        self.has_begun = False  # whether it has been told what to expect
        self.is_later_stage = False
        self._has_opened = False
        self.ready_s = 0.0  # when the latest slow plan is, or was, finished
        self._begun_s: float | None = None  # when it was begun
        self._expected: Values = {}
        self._cut_s = 0.0  # when the latest slots were made
        self._sent_from_s = 0.0  # when they went on the air
        self._cutting_s = 0.0  # how long that took
        self._cut_by_latest = True  # whether they follow the latest slow plan

    def expect(self, values: Values, within_s: float = inf) -> None:
        """Plan ahead for values of these sizes, which are due in so long.

        Chunks with a count of holders that these lack are still expected, in other waves.
        """
        counts = {len(value.holders) for value in values.values() if value.size}
        others = (v for v in self._expected.values() if len(v.holders) not in counts and v.size)
        self.has_begun, self._expected = True, {**dict(zip(count(-1, -1), others)), **values}
        self._refresh(within_s)

    def slots(
        self, make: Callable[[Predictor, bool], Sequence[Slot]], known_s: float = inf
    ) -> Sequence[Slot]:
        """Wait for `make(link, ready)`, where `ready` says whether the slow plan may be used.

        If it asks nothing of the link, it began once the values were known, at `known_s`.
        """
        self._refresh()
        now_s, link, before_s = self.link.now_s, _Noting(self.link), self.scheme.planning_s
        self._cut_by_latest = now_s >= self.ready_s
        slots = make(link, self._cut_by_latest)
        earliest_s = max(known_s, self._cut_s, self.ready_s * self._cut_by_latest)
        start_s = now_s if link.was_asked else min(earliest_s, now_s)
        self._cutting_s = self.scheme.planning_s - before_s
        self._work(start_s, self._cutting_s)
        return slots

    def opening(self, values: Values, known_s: float) -> Sequence[Slot]:
        """Give a user's `opening` its one turn."""
        if self._has_opened or not self.scheme.plugin.get("opening"):
            return ()
        self._has_opened = True
        return self.slots(lambda link, _: self.scheme.opening(values, link), known_s)

    def meanwhile(
        self, make: Callable[[Predictor], Sequence[Slot]]
    ) -> tuple[Sequence[Slot], float]:
        """Make slots while the air is busy with others, and say when they are ready."""
        now_s, before_s = self.link.now_s, self.scheme.planning_s
        slots = make(self.link)
        self.intervals_s.append((now_s, ready_s := now_s + self.scheme.planning_s - before_s))
        return slots, ready_s

    def counted[Result](self, decide: Callable[[Predictor], Result]) -> Result:
        """Wait for a decision that is not the scheme's."""
        with metered() as meter:
            decision = decide(Watched(self.link))
        self._work(self.link.now_s, meter.spent_s)
        return decision

    def _work(self, start_s: float, duration_s: float) -> None:
        """Keep the air waiting until some work is done."""
        self._cut_s = start_s + duration_s
        self.intervals_s.append((start_s, self._cut_s))
        self.link.wait_until(self._cut_s)
        self._sent_from_s = self.link.now_s

    def await_sizes(self, mapped_s: float) -> None:
        """Let values' sizes come in, and their slots go out, where control has a latency."""
        latency_s = min(self.link.wait_s, self.settings.control_round_trip_s)
        self._work(max(mapped_s, self._cut_s), latency_s)

    def is_outdated(self, slots: Sequence[Slot], waiting: Sequence[Slot]) -> bool:
        """Whether a newer plan is ready, and enough of the latest slots are waiting to use it."""
        self._refresh()
        now_s = self.link.now_s
        if self._cut_by_latest or now_s < self.ready_s:
            return False
        whole, left = (sum(slot.size for slot in some) for some in (slots, waiting))
        sending_s = now_s - self._sent_from_s
        return sending_s * left > RECUT_WORTH * self._cutting_s * (whole - left)

    def _refresh(self, within_s: float = inf) -> None:
        now_s, begun_s = self.link.now_s, self._begun_s
        if not self._expected or now_s < self.ready_s:
            return
        if begun_s is None or self.scheme.is_stale(self.link, now_s - begun_s, self.is_later_stage):
            before_s = self.scheme.planning_s
            self.scheme.prepare(self._expected, self.link, within_s)
            self._begun_s, self._cut_by_latest = now_s, False
            if duration_s := self.scheme.planning_s - before_s:
                self.ready_s = now_s + duration_s
                self.intervals_s.append((now_s, self.ready_s))
