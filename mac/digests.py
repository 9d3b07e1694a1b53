"""Control messages that establish each value's size and digest, and check it on arrival.

Nodes answer with one summary wherever the coordinator can work out what it should be, and go
into detail only when it is wrong.
"""

from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import NamedTuple

from mac.control import Command, Control
from mac.station import Station
from phy.arrays import Bytes
from phy.errors import RunFailed

DIGEST_BYTES = 4


class Route(NamedTuple):
    """A value whose size is not yet known: its chunk, its receiver and the nodes that hold it."""

    chunk: int
    to: int
    holders: frozenset[int]


class Fingerprint(NamedTuple):
    size: int
    digest: int


class Disagreement(RunFailed):
    """Nodes that mapped the same chunk got different bytes."""

    def __init__(self, chunk: int, nodes: tuple[int, ...]) -> None:
        super().__init__(chunk, nodes)
        self.chunk = chunk
        self.nodes = nodes

    def __str__(self) -> str:
        nodes = " and ".join(map(str, self.nodes))
        return f"mapping chunk {self.chunk} on nodes {nodes} gave different bytes"


def fingerprint(data: Bytes) -> Fingerprint:
    # Not a CRC: an error that slipped through a block's CRC would slip through that too.
    return Fingerprint(len(data), int.from_bytes(sha256(data.data).digest()[:DIGEST_BYTES]))


def summary(fingerprints: Iterable[Fingerprint | None]) -> int:
    return int.from_bytes(sha256(repr(list(fingerprints)).encode()).digest()[:DIGEST_BYTES])


class Describe(Command[tuple[list[Fingerprint], int]], frozen=True):
    """The first holder of each group lists its values; all other values go in one summary."""

    groups: tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]  # holders, value ids

    def run(self, station: Station) -> tuple[list[Fingerprint], int]:
        node, held = station.store.node, station.store.held
        listed: list[Fingerprint] = []
        others: list[Fingerprint] = []
        for holders, values in self.groups:
            if node in holders:
                into = listed if node == holders[0] else others
                into.extend(fingerprint(held[value]) for value in values)
        return listed, summary(others)


class Expect(Command[None], frozen=True):
    sizes: dict[int, int]  # by value id

    def run(self, station: Station) -> None:
        for value, size in self.sizes.items():
            station.store.expect(value, size)


class Inspect(Command[list[Fingerprint | None]], frozen=True):
    values: tuple[int, ...]

    def run(self, station: Station) -> list[Fingerprint | None]:
        arriving = station.store.arriving
        return [
            fingerprint(arriving[value]) if value in arriving else None for value in self.values
        ]


class Summarise(Command[int], frozen=True):
    values: tuple[int, ...]

    def run(self, station: Station) -> int:
        return summary(Inspect(self.values).run(station))


def survey(control: Control, routes: Mapping[int, Route]) -> dict[int, Fingerprint]:
    """Fingerprint each value that has a live holder, and see that all its holders agree."""
    while True:
        by_holders: dict[frozenset[int], list[int]] = {}
        for value, route in sorted(routes.items()):
            if holders := route.holders & control.alive:
                by_holders.setdefault(holders, []).append(value)
        groups = tuple((tuple(sorted(nodes)), tuple(ids)) for nodes, ids in by_holders.items())
        asked = frozenset().union(*by_holders)
        replies = control.ask(dict.fromkeys(asked, Describe(groups)))
        if asked <= control.alive:
            break

    listed = {node: iter(reply[0]) for node, reply in replies.items()}
    found = {value: next(listed[nodes[0]]) for nodes, values in groups for value in values}
    for node, (_, answer) in replies.items():
        copies = tuple(value for nodes, values in groups if node in nodes[1:] for value in values)
        if answer != summary(found[value] for value in copies):
            details, _ = control.ask({node: Describe((((node,), copies),))}).get(node, ([], 0))
            for value, theirs in zip(copies, details, strict=False):
                if theirs != found[value]:
                    first = next(nodes[0] for nodes, values in groups if value in values)
                    raise Disagreement(routes[value].chunk, (first, node))
    return found


def intact(control: Control, expected: Mapping[int, Mapping[int, Fingerprint]]) -> set[int]:
    """Return the values that arrived unharmed, given their fingerprints by receiver."""
    answers = control.ask({node: Summarise(tuple(values)) for node, values in expected.items()})
    doubtful = [node for node in answers if answers[node] != summary(expected[node].values())]
    good = {value for node in answers if node not in doubtful for value in expected[node]}
    details = control.ask({node: Inspect(tuple(expected[node])) for node in doubtful})
    for node, theirs in details.items():
        pairs = zip(expected[node].items(), theirs, strict=True)
        good.update(value for (value, wanted), got in pairs if got == wanted)
    return good
