"""Sharing: values that go from one node to all the others, each in one multicast stream."""

from collections.abc import Mapping, Sequence
from functools import partial

from mac.control import Control
from mac.digests import Fingerprint, Route, damaged, describe_held
from mac.ledger import Ledger
from mac.planning import Planning
from mac.schemes.forecast import Predictor
from mac.slots import Piece, Slot, Span, Stream, StreamShape
from mac.undeliverable import undeliverable


class Sharing:
    """One round of sharing. Its value ids must be higher than any other that is arriving."""

    def __init__(self, control: Control, planning: Planning, origins: Mapping[int, int]) -> None:
        """`origins` has the node that holds each value."""
        self.control, self.planning, self.link = control, planning, planning.link
        self.origins = origins
        self.fingerprints: dict[int, Fingerprint] = {}
        self.relayed_bytes = 0
        self._missing = {node: Ledger() for node in sorted(control.alive)}  # by listener

    def run(self, ready_s: float) -> set[int]:
        """Give every live node every value, and return those that no live node has whole."""
        self.link.wait_until(ready_s)
        routes = {value: Route(0, 0, frozenset({node})) for value, node in self.origins.items()}
        self.fingerprints = describe_held(self.control, routes, self.planning.scheme.setup.nodes)
        self.planning.await_sizes(ready_s)
        for value, (size, _) in self.fingerprints.items():
            for node in self._missing.keys() - {self.origins[value]}:
                self._missing[node].open(value, size)

        attempt = 0
        while lacking := self._lacking() or self._damaged():
            if attempt >= self.planning.settings.max_attempts:
                needed = {(s, to) for v in lacking for s in self._holders(v) for to in lacking[v]}
                size = sum(
                    stop - start for v in lacking for start, stop in self._gaps(v, lacking[v])
                )
                raise undeliverable(self.link, self.control.alive, needed, size, attempt)
            self.link.prepare()
            slots = self.planning.counted(partial(self._slots, lacking, attempt > 0))
            self.link.send(slots, self._strike, attempt)
            attempt += 1
        return {value for value in self.origins if not self._holders(value)}

    def _strike(self, piece: Piece) -> None:
        self._missing[piece.to].strike(piece)

    def _holders(self, value: int) -> list[int]:
        """A node that has decoded all of a value holds it."""
        nodes = sorted(self.control.alive) if value in self.fingerprints else []
        return [node for node in nodes if value not in self._missing[node]]

    def _lacking(self) -> dict[int, list[int]]:
        """List the live nodes that lack part of each value that a live node holds."""
        alive = sorted(self.control.alive)
        found = {v: [n for n in alive if v in self._missing[n]] for v in self.fingerprints}
        return {value: nodes for value, nodes in found.items() if 0 < len(nodes) < len(alive)}

    def _damaged(self) -> dict[int, list[int]]:
        """Check every node's copies, and have the bad ones sent again."""
        whole = {value: found for value, found in self.fingerprints.items() if self._holders(value)}
        expected = {
            node: {value: found for value, found in whole.items() if self.origins[value] != node}
            for node in self.control.alive
        }
        for node, values in damaged(self.control, expected, min(self.origins)).items():
            for value in values:
                self._missing[node].open(value, whole[value].size)
        return self._lacking()

    def _slots(
        self, lacking: Mapping[int, Sequence[int]], repairs: bool, link: Predictor
    ) -> list[Slot]:
        """Send all that any listener lacks. A repair comes from the holder that reaches most."""
        slots = []
        for value, listeners in lacking.items():
            sender, *_ = holders = self._holders(value)
            if repairs:
                sender, listeners = self._best_sender(holders, listeners, link)
            spans = self._gaps(value, listeners)
            stream = Stream((sender,), tuple(Piece(value, to, spans) for to in listeners))
            self.relayed_bytes += stream.size * (sender != self.origins[value])
            slots.append(Slot((stream,)))
        return slots

    @staticmethod
    def _best_sender(
        holders: Sequence[int], listeners: Sequence[int], link: Predictor
    ) -> tuple[int, Sequence[int]]:
        pairs = [(sender, to) for sender in holders for to in listeners]
        rates = link.rates([(StreamShape((s,), (to,), ()),) for s, to in pairs])
        reached: dict[int, dict[int, float]] = {}
        for (sender, to), (rate,) in zip(pairs, rates, strict=True):
            if rate > 0:
                reached.setdefault(sender, {})[to] = rate
        if not reached:
            return holders[0], listeners
        best = max(reached, key=lambda node: (len(reached[node]), min(reached[node].values())))
        return best, list(reached[best])

    def _gaps(self, value: int, listeners: Sequence[int]) -> tuple[Span, ...]:
        """Give the byte ranges that any of the listeners lacks."""
        gaps: list[Span] = []
        for start, stop in sorted(s for to in listeners for s in self._missing[to].spans[value]):
            if gaps and start <= gaps[-1][1]:
                start, stop = gaps[-1][0], max(stop, gaps.pop()[1])
            gaps.append((start, stop))
        return tuple(gaps)
