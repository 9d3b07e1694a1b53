"""A scheme as the rest of hcmr sees it, whether built in or a user's."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from inspect import signature
from itertools import islice
from typing import Any

from msgspec.structs import replace

from mac.ledger import whole
from mac.schemes import SCHEMES, Chunk, Outline, Setup, packed
from mac.schemes.drain import drain
from mac.schemes.forecast import Predictor
from mac.schemes.layout import Limits
from mac.schemes.validator import InvalidSchedule, checked_chunks, checked_slots
from mac.slots import Piece, Slot, Stream, StreamShape, Values
from phy.errors import BadInput

MAX_ITEMS = 2_000_000  # chunks or slots

# The attempts from which slots become simpler.
TWO_LISTENERS_FROM = 3
ONE_LISTENER_FROM = 5
ONE_SENDER_FROM = 7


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

    def outline(self) -> Outline | None:
        return self.plugin.call("outline", self.setup) if self.plugin.get("outline") else None

    @cached_property
    def chunks(self) -> tuple[Chunk, ...]:
        if not self.plugin.get("place"):
            return tuple(packed.place(self.setup.shares))
        chunks = self._call("place", self.setup.shares)
        try:
            return checked_chunks(chunks, self.setup.nodes)
        except InvalidSchedule as error:
            raise BadInput(f"The placement of {self.name} is impossible: {error}.") from None

    def schedule(self, values: Values, link: Predictor) -> list[Slot]:
        """Make the scheme's own slots for whole values."""
        if not self.has_schedule:
            return self.leftovers(whole(values).pieces(values), values, link)
        return self._slots("schedule", values, link)

    def load_code(self, values: Values, link: Predictor) -> None:
        """Load what planning needs, which a long-lived coordinator would have done already."""
        if self.adapts and self.has_schedule:
            from mac.schemes import programme

            programme.load_code()
        if self.beamforms and (value := next((v for v in values.values() if v.holders), None)):
            link.rates([(StreamShape(tuple(sorted(value.holders)), (value.to,), ()),)])

    def opening(self, values: Values, link: Predictor) -> list[Slot]:
        """Make the slots that go out before the plan is made."""
        able = self.adapts and self.plugin.get("opening")
        return self._slots("opening", values, link, complete=False) if able else []

    def replan(self, pieces: Sequence[Piece], values: Values, link: Predictor) -> list[Slot]:
        """Schedule what has not been tried. A scheme that adapts sees it as shorter values."""
        if not self.adapts:
            return self.leftovers(pieces, values, link)
        rest = {piece.value: piece for piece in pieces}
        shorter = {number: replace(values[number], size=rest[number].size) for number in rest}

        def in_place(stream: Stream) -> Stream:
            cuts = (
                Piece(p.value, p.to, sum((rest[p.value].cut(*span).spans for span in p.spans), ()))
                for p in stream.pieces
            )
            return replace(stream, pieces=tuple(cuts))

        return [Slot(tuple(map(in_place, slot.streams))) for slot in self.schedule(shorter, link)]

    def leftovers(
        self, pieces: Sequence[Piece], values: Values, link: Predictor, attempt: int = 0
    ) -> list[Slot]:
        """Schedule any pieces with the general scheduler."""
        width = self.setup.width
        if attempt >= TWO_LISTENERS_FROM:
            width = 1 if attempt >= ONE_LISTENER_FROM else min(2, width)
        # Late attempts take turns, since a link may need beamforming or be spoilt by it.
        beamforms = self.beamforms and not (attempt >= ONE_SENDER_FROM and attempt % 2)
        return drain(pieces, values, link, Limits(width, beamforms, self.codes))

    def _slots(
        self, name: str, values: Values, link: Predictor, complete: bool = True
    ) -> list[Slot]:
        slots = self._call(name, dict(values), link)
        try:
            return slots if self.plugin.built_in else checked_slots(slots, values, complete)
        except InvalidSchedule as error:
            raise BadInput(f"The {name} of {self.name} is impossible: {error}.") from None

    def _call(self, name: str, *arguments: Any) -> list[Any]:
        if "setup" in signature(self.plugin.get(name)).parameters:
            arguments += (self.setup,)
        with self.plugin.blamed():
            result = self.plugin.call(name, *arguments)
            if not isinstance(result, Iterable):
                raise BadInput(
                    f"{name} of {self.name} must return a list or yield, not {result!r}."
                )
            items = list(islice(result, MAX_ITEMS + 1))
        if len(items) > MAX_ITEMS:
            raise BadInput(f"{name} of {self.name} gave over {MAX_ITEMS:,} items. Does it end?")
        return items
