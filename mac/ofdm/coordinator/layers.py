"""How many layers each stream of a slot gets. A correlated or weak link does better with fewer."""

import math
from collections.abc import Callable

from mac.ofdm.protocol.cast import Antennas, Cast, cast_of, most_layers
from mac.slots import SlotShape

type Rates = list[float]  # [stream], in bytes a cell


def best_layers(
    shape: SlotShape, antennas: Antennas, rates_of: Callable[[Cast], Rates], top_rate: float
) -> tuple[Cast, Rates]:
    """Try each limit on the layers, and then each stream with the count that suited it best.

    No layer is faster than `top_rate`, so a limit that cannot match the most layers is not tried.
    """
    tried: dict[tuple[int, ...], Rates] = {}

    def rates(counts: tuple[int, ...]) -> Rates:
        if counts not in tried:
            tried[counts] = rates_of(cast_of(shape, antennas, counts))
        return tried[counts]

    slowest = min(rates(best := most_layers(shape, antennas)))
    for most in range(int(slowest / top_rate) + 1, max(best)):
        rates(tuple(min(count, most) for count in best))
    if len(tried) > 1:
        options = (zip(found, counts, strict=True) for counts, found in tried.items())
        rates(tuple(max(stream)[1] for stream in zip(*options, strict=True)))
        best = max(tried, key=lambda counts: math.prod(tried[counts]))
    return cast_of(shape, antennas, best), tried[best]
