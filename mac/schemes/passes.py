"""Which scheduler makes the slots of each pass."""

from collections.abc import Sequence
from math import inf

from mac.ledger import whole
from mac.schemes import Scheme
from mac.schemes.drain import drain
from mac.schemes.forecast import Forecast, Predictor, durations_s
from mac.schemes.layout import Backlog, Demand
from mac.schemes.packed import packed_slots
from mac.schemes.paper import fits, paper_slots
from mac.slots import Piece, Slot, Stream, Values

UNICAST_SCHEMES = ("mr", "uncoded")

# The attempts from which slots become simpler.
TWO_LISTENERS_FROM = 3
ONE_LISTENER_FROM = 5
ONE_SENDER_FROM = 7


def scheme_slots(scheme: Scheme, values: Values, link: Predictor) -> list[Slot]:
    """Make the scheme's own schedule for whole values."""
    if scheme.groups and fits(scheme.groups, values):
        return paper_slots(scheme.groups, values)
    pieces = whole(values).pieces(values)
    if scheme.name == "packed":
        return packed_slots(pieces, values, scheme.max_listeners)
    return leftover_slots(scheme, pieces, values, link, attempt=0)


def leftover_slots(
    scheme: Scheme, pieces: Sequence[Piece], values: Values, link: Predictor, attempt: int
) -> list[Slot]:
    """Schedule any pieces. A baseline stays a baseline: it gains no coding or beamforming."""
    if scheme.name in UNICAST_SCHEMES:
        return unicast_slots(pieces, values, link)
    if scheme.name == "adaptive" and attempt < TWO_LISTENERS_FROM:
        from mac.schemes.adaptive import adaptive_slots  # loads SciPy

        return adaptive_slots(pieces, values, link, scheme.max_listeners)
    width = scheme.max_listeners
    if attempt >= TWO_LISTENERS_FROM:
        width = 1 if attempt >= ONE_LISTENER_FROM else min(2, width or 2)
    # Late attempts take turns, since a link may need beamforming or be spoilt by it.
    one_sender = scheme.name == "cmr" or (attempt >= ONE_SENDER_FROM and attempt % 2 == 1)
    return drain(pieces, values, link, width, beamform=not one_sender)


def unicast_slots(pieces: Sequence[Piece], values: Values, link: Predictor) -> list[Slot]:
    """Send each piece on its own from the best-placed holder, if any can reach the receiver."""
    forecast = Forecast(link, Backlog(pieces, values).bytes, beamform=False)
    demands = (Demand(piece.to, values[piece.value].holders) for piece in pieces)
    return [
        Slot((Stream(forecast.alone[demand][0].senders, (piece,)),))
        for piece, demand in zip(pieces, demands, strict=True)
        if forecast.rate_alone[demand] > 0
    ]


def servable(slots: Sequence[Slot], link: Predictor) -> list[Slot]:
    durations = durations_s(slots, link)
    return [slot for slot, duration_s in zip(slots, durations, strict=True) if duration_s < inf]
