"""The first slots of a long shuffle, which go out before it is planned.

One sounding does not tell how fast the room moves, or how much the radios distort. A few
milliseconds of bursts do, and the plan for the rest can then allow for both.
"""

from mac.schemes.forecast import Predictor, rates_of
from mac.schemes.layout import Backlog, Plan, lay_out
from mac.slots import Slot, Values

OPENING_SLOT_OVERHEADS = 80  # about 2 ms at 20 MS/s
LEAST_OPENINGS = 4  # in the whole shuffle
COLUMNS_TRIED = 24


def best_slots(values: Values, link: Predictor, plan: Plan, codes: bool = True) -> list[Slot]:
    """Take from a fixed plan the slots that carry most."""
    backlog = Backlog.of(values)
    pick_sender = None if plan.beamforms else lambda to, senders: min(senders)
    some = plan.columns[:: len(plan.columns) // COLUMNS_TRIED + 1]
    groups = ([demand for demand in column if demand in backlog.bytes] for column, _ in some)
    layouts = [lay_out(group, pick_sender, codes) for group in groups if group]
    rated = zip(layouts, rates_of(layouts, link), strict=True)
    slots: list[Slot] = []
    left_s = OPENING_SLOT_OVERHEADS * link.slot_overhead_s
    for layout, rates in sorted(rated, key=lambda pair: -sum(pair[1].values())):
        if not slots and sum(backlog.bytes.values()) < LEAST_OPENINGS * left_s * sum(
            rates.values()
        ):
            break
        if left_s > 0 and all(rates.values()):
            time_s = min(left_s, *(backlog.bytes.get(d, 0) / rate for d, rate in rates.items()))
            slots += backlog.serve(layout, {d: round(time_s * rate) for d, rate in rates.items()})
            left_s -= time_s
    return slots
