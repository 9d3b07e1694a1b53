"""Stations in one process, filled with random values, for tests of the shuffle."""

import math
import random
from itertools import product

from hypothesis import assume
from hypothesis import strategies as st

from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.placement import place
from hcmr_app.settings import ClusterSettings
from mac.control import Control
from mac.planning import Planning
from mac.settings import LinkSettings
from mac.shuffle import Route, Shuffle
from mac.slots import Value
from mac.station import Station
from mac.store import Store
from mac.wired.link import WiredLink
from mac.wired.network import WiredNetwork
from mac.wired.port import WiredPort


def placed(scheme, max_listeners=None, **settings):
    cluster = Cluster.from_settings(ClusterSettings(**settings))
    return place(scheme, cluster, max_listeners=max_listeners)


def values_of(placement, size, functions=None):
    """Deal functions to nodes in turn. `size` gives a value's bytes from its chunk."""
    functions = functions or placement.nodes
    return {
        index * functions + function: Value(index, to, chunk.holders, size(chunk))
        for index, chunk in enumerate(placement.chunks)
        for function in range(functions)
        if (to := function % placement.nodes + 1) not in chunk.holders
    }


def uneven(seed, largest=300):
    """Sizes that are often empty or tiny."""
    draw = random.Random(seed)
    return lambda chunk: draw.choice([0, 1, 2, draw.randrange(largest), draw.randrange(largest)])


class Bench:
    """A Network of stations on wires. Nodes in `silent_after` answer only so many commands."""

    def __init__(self, placement, values, link=WiredLink, **settings):
        nodes = range(1, placement.nodes + 1)
        wires = WiredNetwork()
        self.stations = {node: Station(Store(node), WiredPort(node, wires)) for node in nodes}
        self.silent_after = {}
        self.asked = set()
        self.data = {}
        for number, value in values.items():
            self.data[number] = random.Random(number).randbytes(value.size)
            for node in value.holders:
                self.stations[node].store.hold(number, self.data[number])
        self.routes = {number: Route(v.chunk, v.to, v.holders) for number, v in values.items()}
        self.control = Control(self, nodes)
        self.link = link(self.control, LinkSettings(**settings))
        self.planning = Planning(placement.scheme, self.link, LinkSettings(**settings))
        self.shuffle = Shuffle(self.control, self.planning)

    def call(self, commands):
        self.asked |= {type(command).__name__ for command in commands.values()}
        for node in commands.keys() & self.silent_after.keys():
            self.silent_after[node] -= 1
        return {
            node: command.run(self.stations[node])
            for node, command in commands.items()
            if self.silent_after.get(node, 0) >= 0
        }

    def run(self):
        """Give the values that did not arrive."""
        self.shuffle.add(self.routes)
        return self.resume()

    def resume(self):
        self.shuffle.run()
        return self.shuffle.values.keys() - self.shuffle.arrived

    def wrong_values(self):
        """List the values that a live receiver does not have exactly."""
        return {
            number
            for number, route in self.routes.items()
            if route.to in self.control.alive
            and bytes(self.stations[route.to].store.arriving[number]) != self.data[number]
        }


class Fading:
    """Rates on a flat Rayleigh channel. Each null takes the strongest sender's power away."""

    slot_overhead_s = 20e-6
    wait_s = 0.0
    steady_s = math.inf

    def __init__(self, seed, snr=30.0, coherent=True, nodes=16):
        draw = random.Random(seed)
        pairs = product(range(1, nodes + 1), repeat=2)
        self.power = {pair: snr * draw.expovariate(1) for pair in pairs}
        self.coherent, self.antennas = coherent, (1,) * 64

    def rates(self, shapes):
        return [[self._rate(stream) for stream in shape] for shape in shapes]

    def _rate(self, stream):
        spare = len(stream.senders) - len(stream.nulled)
        snr = min(
            sum(sorted(self.power[sender, to] for sender in stream.senders)[:spare])
            for to in stream.wanted_by
        )
        return 1e6 * math.log2(1 + snr) if snr > 1 else 0.0


@st.composite
def two_groups(draw):
    k1, k2 = draw(st.integers(1, 4)), draw(st.integers(0, 4))
    gamma2, gamma1 = sorted(draw(st.fractions(0, 1, max_denominator=8)) for _ in range(2))
    assume(k1 * gamma1 + k2 * gamma2 >= 1)
    return {"k1": k1, "gamma1": str(gamma1), "k2": k2, "gamma2": str(gamma2)}


@st.composite
def any_speeds(draw, max_denominator=3, most_nodes=9):
    speeds = draw(st.lists(st.integers(1, 20), min_size=1, max_size=most_nodes))
    redundancy = draw(st.fractions(1, len(speeds), max_denominator=max_denominator))
    return {"speeds": tuple(speeds), "redundancy": str(redundancy)}
