"""Control messages that establish each value's size and digest, and check it on arrival.

One holder describes each value. A receiver answers with one summary of all that has arrived, and
goes into detail only when that is wrong.
"""

from collections.abc import Iterable, Mapping
from hashlib import sha256
from itertools import accumulate, pairwise
from typing import NamedTuple

from mac.control import Command, Control
from mac.station import Station

DIGEST_BYTES = 4

type Listing = tuple[list[int], bytes]  # sizes, and the digests of those that are not empty


class Route(NamedTuple):
    """A value whose size is not yet known: its chunk, its receiver and the nodes that hold it."""

    chunk: int
    to: int
    holders: frozenset[int]


class Fingerprint(NamedTuple):
    size: int
    digest: bytes


def fingerprint(data: bytes | bytearray) -> Fingerprint:
    # Not a CRC: an error that slipped through a block's CRC would slip through that too.
    return Fingerprint(len(data), sha256(data).digest()[:DIGEST_BYTES] if data else b"")


def summary(fingerprints: Mapping[int, Fingerprint]) -> bytes:
    filled = sorted((value, *found) for value, found in fingerprints.items() if found.size)
    return sha256(repr(filled).encode()).digest()[:DIGEST_BYTES]


class Describe(Command[Listing], frozen=True):
    steps: list[int]  # from each value id to the next, which is shorter than the ids
    held: bool  # or else arriving

    def run(self, station: Station) -> Listing:
        values: Mapping[int, bytes | bytearray]
        values = station.store.held if self.held else station.store.arriving
        found = [fingerprint(values[value]) for value in accumulate(self.steps)]
        return [size for size, _ in found], b"".join(digest for _, digest in found)


class Summarise(Command[bytes], frozen=True):
    first: int  # the least value id that counts

    def run(self, station: Station) -> bytes:
        arriving = station.store.arriving.items()
        return summary(
            {value: fingerprint(data) for value, data in arriving if value >= self.first}
        )


class Discard(Command[None], frozen=True):
    values: list[int]

    def run(self, station: Station) -> None:
        for value in self.values:
            station.store.arriving.pop(value, None)


def describe_held(
    control: Control, routes: Mapping[int, Route], node_count: int
) -> dict[int, Fingerprint]:
    """Fingerprint each value that has a live holder.

    While no node has failed, each knows which values it is to describe, and is not asked.
    """
    found: dict[int, Fingerprint] = {}
    while True:
        by_holder: dict[int, list[int]] = {}
        for value, route in routes.items():
            if value not in found and (holders := route.holders & control.alive):
                by_holder.setdefault(min(holders), []).append(value)
        if not by_holder:
            return found
        found |= _describe(control, by_holder, held=True, standing=len(control.alive) == node_count)


def damaged(
    control: Control, expected: Mapping[int, Mapping[int, Fingerprint]], first: int = 0
) -> dict[int, list[int]]:
    """Find each node's values, from the id `first` on, that are not as expected. Discard them."""
    answers = control.ask(dict.fromkeys(expected, Summarise(first)))
    doubtful = {
        node: expected[node] for node in answers if answers[node] != summary(expected[node])
    }
    theirs = _describe(control, doubtful, held=False)
    bad = {
        node: [value for value, wanted in part.items() if theirs.get(value) != wanted]
        for node, part in doubtful.items()
    }
    control.ask({node: Discard(values) for node, values in bad.items() if values})
    return bad


def _describe(
    control: Control, asked: Mapping[int, Iterable[int]], held: bool, standing: bool = False
) -> dict[int, Fingerprint]:
    ids = {node: sorted(values) for node, values in asked.items()}
    steps = {node: [after - before for before, after in pairwise([0, *ids[node]])] for node in ids}
    replies = control.ask({node: Describe(steps[node], held) for node in ids}, standing)
    found = {}
    for node, (sizes, digests) in replies.items():
        ends = pairwise(accumulate((DIGEST_BYTES * bool(size) for size in sizes), initial=0))
        for value, size, (start, stop) in zip(ids[node], sizes, ends, strict=True):
            found[value] = Fingerprint(size, digests[start:stop])
    return found
