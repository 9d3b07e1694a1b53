"""Relays: a value goes through another node where its holders reach its receiver badly."""

from collections.abc import Iterable, Set

from mac.control import Command
from mac.schemes.forecast import Predictor
from mac.slots import StreamShape, Values
from mac.station import Station

LEAST_GAIN = 2  # in rate, since a relayed value loses its place in the scheme's shared slots

type Pair = tuple[int, int]  # sender, listener


class Hold(Command[None], frozen=True):
    """Take values that have arrived as held, so as to pass them on."""

    values: list[int]

    def run(self, station: Station) -> None:
        for value in self.values:
            station.store.hold(value, bytes(station.store.arriving.pop(value)))


def badly_served(numbers: Iterable[int], values: Values, weak: Set[Pair]) -> Values:
    """Pick the values whose every holder has a weak link to the receiver."""
    found = {number: values[number] for number in numbers} if weak else {}
    return {n: v for n, v in found.items() if all((node, v.to) in weak for node in v.holders)}


def choose_relays(values: Values, nodes: Set[int], link: Predictor) -> dict[int, int]:
    """Give the quickest relay for each value that two hops deliver much sooner than one."""
    demands = {(value.holders, value.to) for value in values.values()}
    pairs = {(node, other) for holders, _ in demands for node in holders for other in nodes}
    pairs |= {(other, to) for _, to in demands for other in nodes}
    asked = sorted((sender, to) for sender, to in pairs if sender != to)
    answers = link.rates([(StreamShape((sender,), (to,), ()),) for sender, to in asked])
    rates = {pair: float(rate) for pair, (rate,) in zip(asked, answers, strict=True)}

    def best_rate(holders: Set[int], to: int) -> float:
        return max(rates[node, to] for node in holders)

    def two_hop_rate(holders: Set[int], relay: int, to: int) -> float:
        first, second = best_rate(holders, relay), rates[relay, to]
        return first * second / (first + second) if first and second else 0.0

    chosen = {}
    for holders, to in demands:
        ways = ((two_hop_rate(holders, node, to), node) for node in nodes - {to, *holders})
        rate, relay = max(ways, default=(0.0, 0))
        if rate > LEAST_GAIN * best_rate(holders, to):
            chosen[holders, to] = relay
    return {n: node for n, v in values.items() if (node := chosen.get((v.holders, v.to)))}
