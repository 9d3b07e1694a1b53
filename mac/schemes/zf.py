"""`zf`: distributed multi-user MIMO and no more. Listeners use nothing that they hold.

A chunk's holders zero-force to nodes that lack it, and null every other listener of the slot.
"""

from fractions import Fraction

from mac.schemes import Outline, Setup, packed
from mac.schemes.forecast import Predictor
from mac.schemes.layout import Backlog, Demand, Limits, Plan
from mac.slots import Slot, Values

place = packed.place
codes = False
adapts = True


def outline(setup: Setup) -> Outline:
    """Each chunk is served on its own, to as many receivers at once as it has holders."""
    load, everyone = Fraction(), frozenset(range(1, setup.nodes + 1))
    most = max(setup.reduce_shares)
    for holders, size in place(setup.shares):
        if setup.even:
            total, largest = most * (setup.nodes - len(holders)), most * (holders != everyone)
        else:
            lacks = [Fraction(), *(setup.reduce_shares[node - 1] for node in everyone - holders)]
            total, largest = sum(lacks, Fraction()), max(lacks)
        load += size * max(total / min(len(holders), setup.width), largest)
    return packed.outline(setup)._replace(load=load)


def schedule(values: Values, link: Predictor, setup: Setup) -> list[Slot]:
    from mac.schemes.programme import quickest  # loads NumPy, which the outline does not need

    by_holders: dict[frozenset[int], dict[Demand, int]] = {}
    for demand, size in Backlog.of(values).bytes.items():
        by_holders.setdefault(demand.holders, {})[demand] = size
    columns = [
        column for sizes in by_holders.values() for column in packed.wrap_around(sizes, setup.width)
    ]
    return quickest(values, link, Limits(setup.width, codes=codes), [Plan(columns)])
