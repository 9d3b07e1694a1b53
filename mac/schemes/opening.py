"""The first slots of a long shuffle, which go out before it is planned.

One sounding does not tell how fast the room moves, or how much the radios distort. A few
milliseconds of bursts do, and the plan for the rest can then allow for both.
"""

from collections import Counter
from math import inf

from mac.schemes.forecast import Predictor, rates_of
from mac.schemes.layout import Backlog, Demand, Plan, lay_out
from mac.slots import Slot, Values

OPENING_SLOT_OVERHEADS = 80  # about 2 ms at 20 MS/s
MOST_SHARE = 1 / 3  # of the bytes
MOST_WAITING_SHARE = 0.1  # of the shuffle's time, for the opening's feedback
COLUMNS_TRIED = 24


def best_slots(values: Values, link: Predictor, plan: Plan, codes: bool = True) -> list[Slot]:
    """Take from a fixed plan the slots that carry most, or none if the shuffle is short.

    None takes more of a demand than the plan gives it, so the rest still fills its slots.
    """
    backlog, lengths = Backlog.of(values), Counter[Demand]()
    for column, length in plan.columns:
        lengths.update(dict.fromkeys(column, length))
    parts = [
        part
        for column, length in plan.columns[:: len(plan.columns) // COLUMNS_TRIED + 1]
        if (
            part := {
                d: backlog.bytes[d] * length // lengths[d] for d in column if d in backlog.bytes
            }
        )
    ]
    pick_sender = None if plan.beamforms else lambda to, senders: min(senders)
    layouts = [lay_out(list(part), pick_sender, codes) for part in parts]
    rated = zip(layouts, parts, rates_of(layouts, link), strict=True)
    ranked = sorted(rated, key=lambda one: -sum(one[2].values()))
    fastest = sum(ranked[0][2].values()) if ranked else 0
    wanted_s = OPENING_SLOT_OVERHEADS * link.slot_overhead_s
    shuffle_s = sum(backlog.bytes.values()) / (fastest or inf)
    left_s = min(wanted_s, MOST_SHARE * shuffle_s)
    if left_s < wanted_s / 2 or link.wait_s > MOST_WAITING_SHARE * shuffle_s:
        return []
    slots: list[Slot] = []
    for layout, part, rates in ranked:
        if left_s > link.slot_overhead_s and all(rates.values()):
            time_s = min(left_s, *(part[d] / rate for d, rate in rates.items()))
            slots += backlog.serve(layout, {d: int(time_s * rate) for d, rate in rates.items()})
            left_s -= time_s
    return slots
