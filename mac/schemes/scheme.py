"""A scheme as the rest of hcmr sees it, whether built in or a user's."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from inspect import signature
from itertools import islice
from math import inf
from typing import Any

from msgspec.structs import replace

from mac.ledger import whole
from mac.schemes import SCHEMES, Chunk, Outline, Setup, packed
from mac.schemes.drain import drain
from mac.schemes.forecast import HighSnr, Predictor, Watched
from mac.schemes.kept import KeptPlan
from mac.schemes.layout import Limits
from mac.schemes.validator import InvalidSchedule, checked_chunks, checked_slots
from mac.schemes.work import charge, metered
from mac.slots import Piece, Slot, Stream, Values
from phy.errors import BadInput

MAX_ITEMS = 2_000_000  # chunks or slots
USERS_PIECE_S = 10e-6  # what a user's code is charged for each piece that it gives,
USERS_SHAPE_S = 40e-6  # and for each shape that it asks about
CALL_S = 130e-6  # counted work, for each call of a built-in scheme or the general scheduler
COMPARE_S = 0.5e-6  # for each value that is found to be as it was
# A plan stands for at least so many times as long as it took: in a job's first stage, and later.
PATIENCE = (3, 100)
OUTGROWN = 4  # a plan for so many times fewer bytes spares slots at too high a price

# The attempts from which slots become simpler.
ONE_LISTENER_FROM = 3
ONE_SENDER_FROM = 7

type Schedule = Callable[[Values, Predictor], Iterable[Slot]]


class Scheme:
    """A scheme on one cluster. Its flags also bind the general scheduler, so that a baseline
    stays a baseline in retransmissions.
    """

    def __init__(self, source: Any, setup: Setup) -> None:
        self.plugin = plugin = SCHEMES.load(source)
        self.name = plugin.name
        self.setup = setup
        self.beamforms = bool(plugin.get("beamforms", True))  # streams may have several senders
        self.codes = bool(plugin.get("codes", True))  # listeners may use what they hold
        self.adapts = bool(plugin.get("adapts", False))  # it plans again when the room changes
        self.has_schedule = bool(plugin.get("schedule"))
        self.planning_s = 0.0  # all its counted work so far

        self._plan: Schedule | None = None  # the latest from `prepare`
        self._former: Schedule | None = None  # the one before
        self._in_use: Schedule | None = None
        self._plan_s = 0.0  # what the last look at the channel cost
        self._coherent = True  # as the link then was
        self._planned_bytes = inf
        self._outgrown = False
        self._last: tuple[Schedule | None, Values | None, Sequence[Slot]] = None, None, ()

    def outline(self) -> Outline | None:
        return self.plugin.call("outline", self.setup) if self.plugin.get("outline") else None

    @cached_property
    def chunks(self) -> tuple[Chunk, ...]:
        if not self.plugin.get("place"):
            return tuple(packed.place(self.setup.shares))
        chunks = self._listed("place", self._bound("place"), self.setup.shares)
        try:
            return checked_chunks(chunks, self.setup.nodes)
        except InvalidSchedule as error:
            raise BadInput(f"The placement of {self.name} is impossible: {error}.") from None

    def prepare(self, values: Values, link: Predictor, within_s: float = inf) -> None:
        """Make the slow part of a plan from expected sizes, and keep it.

        A built-in search stops early, so as to take little more than `within_s`.
        """
        renews = not self._outgrown
        self._coherent, self._outgrown = link.coherent, False
        if self.plugin.get("plan_ahead"):
            before_s = self.planning_s
            with self._working(link, within_s) as watched:
                self._former = former = self._plan
                renewed = (
                    isinstance(former, KeptPlan) and renews and former.renewed(values, watched)
                )
                self._plan = renewed or self._plan_ahead(values, watched)
            self._planned_bytes = sum(value.size for value in values.values())
            self._plan_s = self.planning_s - before_s

    def is_stale(self, link: Predictor, age_s: float, later_stage: bool = False) -> bool:
        """Say whether to `prepare` again, so long after the last time. Asking costs nothing."""
        is_hurried = isinstance(self._plan, KeptPlan) and self._plan.is_hurried
        could_gain = age_s > link.steady_s / 2 or self._outgrown or is_hurried
        is_due = could_gain and age_s > PATIENCE[later_stage] * self._plan_s
        return self.adapts and (is_due or link.coherent != self._coherent)

    def schedule(self, values: Values, link: Predictor, ready: bool = True) -> list[Slot]:
        """Make the scheme's own slots for whole values.

        Until the latest plan is `ready` the one before it serves, or else the fixed slots.
        If none was prepared, one is made for these values alone.
        """
        before_s, size_bytes = self.planning_s, sum(value.size for value in values.values())
        self._outgrown |= size_bytes > OUTGROWN * self._planned_bytes
        with self._working(link) as watched:
            self._in_use = plan = self._plan if ready else self._former
            if ready and not plan and self.plugin.get("plan_ahead"):
                plan = self._plan_ahead(values, watched)
            if self._last[:2] == (plan, values):  # as in the stages of an iterative job
                charge(COMPARE_S * len(values))
                return list(self._last[2])
            slots = self._own_slots(plan, values, watched)
            if self.plugin.built_in and not watched.asked:
                self._last = plan, dict(values), tuple(slots)
        if not self.plugin.get("plan_ahead"):
            self._plan_s = self.planning_s - before_s
        return slots

    def ideal_schedule(self, values: Values) -> list[Slot]:
        """Make the slots of the paper's model, which has no channel to plan for and no clock."""
        with metered():
            return self._own_slots(
                None, values, HighSnr(self.setup.antennas or (1,) * self.setup.nodes)
            )

    def opening(self, values: Values, link: Predictor) -> list[Slot]:
        """Make the slots, if any, that a user's scheme sends before its first `schedule`."""
        if not self.adapts:
            return []
        with self._working(link) as watched:
            return self._slots("opening", self._bound("opening"), values, watched)

    def replan(
        self, pieces: Sequence[Piece], values: Values, link: Predictor, ready: bool = True
    ) -> list[Slot]:
        """Schedule what a pass left untried. A scheme that adapts sees it as shorter values,
        unless the plan that left it is still the latest.
        """
        plan = self._plan if ready else self._former
        if not self.adapts or (self._plan and plan is self._in_use):
            return self.leftovers(pieces, values, link)
        rest = {piece.value: piece for piece in pieces}
        shorter = {number: replace(values[number], size=rest[number].size) for number in rest}

        def in_place(stream: Stream) -> Stream:
            cuts = (
                Piece(p.value, p.to, sum((rest[p.value].cut(*span).spans for span in p.spans), ()))
                for p in stream.pieces
            )
            return replace(stream, pieces=tuple(cuts))

        slots = self.schedule(shorter, link, ready)
        return [Slot(tuple(map(in_place, slot.streams))) for slot in slots]

    def leftovers(
        self, pieces: Sequence[Piece], values: Values, link: Predictor, attempt: int = 0
    ) -> list[Slot]:
        """Schedule any pieces with the general scheduler."""
        with self._working(link) as watched:
            charge(CALL_S)
            return drain(pieces, values, watched, self._limits(attempt), hasty=True)

    def _limits(self, attempt: int) -> Limits:
        width = 1 if attempt >= ONE_LISTENER_FROM else self.setup.width
        # Late attempts take turns, since a link may need beamforming or be spoilt by it.
        beamforms = self.beamforms and not (attempt >= ONE_SENDER_FROM and attempt % 2)
        return Limits(width, beamforms, self.codes)

    @contextmanager
    def _working(self, link: Predictor, allowed_s: float = inf) -> Iterator[Watched]:
        with metered(allowed_s) as meter:
            yield Watched(link)
        self.planning_s += meter.spent_s

    def _plan_ahead(self, values: Values, link: Predictor) -> Schedule:
        with self.plugin.blamed():
            plan: Schedule = self._bound("plan_ahead")(dict(values), link)
        if not callable(plan):
            raise BadInput(f"plan_ahead of {self.name} must return a function, not {plan!r}.")
        return plan

    def _own_slots(self, plan: Schedule | None, values: Values, link: Predictor) -> list[Slot]:
        if plan or self.has_schedule:
            return self._slots("schedule", plan or self._bound("schedule"), values, link)
        return drain(whole(values).pieces(values), values, link, self._limits(0))

    def _slots(self, name: str, function: Schedule, values: Values, link: Predictor) -> list[Slot]:
        if self.plugin.built_in:
            charge(CALL_S)
            return list(function(values, link))
        with metered():  # only the stated costs count, whichever of our helpers it calls
            given = self._listed(name, function, dict(values), watched := Watched(link))
        try:
            slots = checked_slots(given, values, name != "opening", link.antennas)
        except InvalidSchedule as error:
            raise BadInput(f"The {name} of {self.name} is impossible: {error}.") from None
        pieces = sum(len(slot.listeners) for slot in slots)
        charge(USERS_PIECE_S * pieces + USERS_SHAPE_S * watched.asked)
        return slots

    def _bound(self, name: str) -> Callable[..., Any]:
        function: Callable[..., Any] = self.plugin.get(name)
        with self.plugin.blamed():
            wants_setup = "setup" in signature(function).parameters
        return partial(function, setup=self.setup) if wants_setup else function

    def _listed(self, name: str, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        with self.plugin.blamed():
            result = function(*arguments)
            if not isinstance(result, Iterable):
                raise BadInput(
                    f"{name} of {self.name} must return a list or yield, not {result!r}."
                )
            items = list(islice(result, MAX_ITEMS + 1))
        if len(items) > MAX_ITEMS:
            raise BadInput(f"{name} of {self.name} gave over {MAX_ITEMS:,} items. Does it end?")
        return items
