import numpy as np
import pytest
from msgspec.structs import astuple

from mac.control import Control
from mac.ofdm.link import OfdmLink
from mac.ofdm.node.port import RadioPort
from mac.settings import LinkSettings
from mac.slots import Piece, Slot, Stream
from mac.station import Station
from mac.store import Store
from phy.radio.scenario import draw_scenario
from phy.radio.settings import channel_settings
from phy.radio.sim.medium import MediumRadio, SimMedium


class Bench:
    """Stations on the simulated medium, with slots made by hand."""

    def __init__(self, nodes, preset="indoor", seed=0, link=None, wrap=None, **channel):
        settings = LinkSettings(**(link or {}))
        self.scenario = draw_scenario(channel_settings(preset, channel), nodes, seed)
        medium = SimMedium(self.scenario)
        self.stations = {}
        for node in range(1, nodes + 1):
            radio = MediumRadio(medium, node)
            radio = wrap(node, radio) if wrap else radio
            self.stations[node] = Station(Store(node), RadioPort(node, radio, settings))
        self.control = Control(self, self.stations)
        self.link = OfdmLink(self.control, settings)
        self.rng = np.random.default_rng(seed)
        self.data = []

    def call(self, commands):
        stations = self.stations
        return {node: it.run(stations[node]) for node, it in commands.items() if node in stations}

    @property
    def airtime_s(self):
        return sum(astuple(self.link.airtime))

    def goodput(self, slots):
        """Send once; give the bits that arrived, over the samples of airtime."""
        pieces = [piece for slot in slots for stream in slot.streams for piece in stream.pieces]
        shares = self.send(slots)
        return 8 * sum(shares[p.to] * p.size for p in pieces) / (self.airtime_s * 20e6)

    def piece(self, to, holders, size):
        value = len(self.data)
        self.data.append(self.rng.integers(0, 256, size, np.uint8))
        for node in holders:
            self.stations[node].store.hold(value, self.data[value].tobytes())
        return Piece(value, to, ((0, size),))

    def unicast(self, size, sender=1, to=2):
        return Slot((Stream((sender,), (self.piece(to, [sender], size),)),))

    def two_transmitters(self, size):
        """Nodes 1 and 2 send to 3 and 4, each of which knows the other's stream."""
        first, second = self.piece(3, [1, 4], size), self.piece(4, [2, 3], size)
        return Slot((Stream((1,), (first,)), Stream((2,), (second,))))

    def broadcast(self, size, senders=(1, 2)):
        """The paper's second sub-phase: nodes 4 and 5 null each other and know 6 and 7's."""
        streams = []
        for to, nulled, knowing in [(4, 5, (6, 7)), (5, 4, (6, 7)), (6, 7, (4, 5)), (7, 6, (4, 5))]:
            piece = self.piece(to, [*senders, *knowing], size)
            streams.append(Stream(senders, (piece,), (nulled,)))
        return Slot(tuple(streams))

    def send(self, slots, **options):
        """Send once; give the share of bytes that each listener acknowledged and really has."""
        wanted, right = {}, {}
        for piece in (p for slot in slots for stream in slot.streams for p in stream.pieces):
            wanted[piece.to] = wanted.get(piece.to, 0) + piece.size
            right[piece.to] = 0

        def check(piece):
            arrived = self.stations[piece.to].store.arriving[piece.value]
            for start, stop in piece.spans:
                assert np.array_equal(arrived[start:stop], self.data[piece.value][start:stop])
            right[piece.to] += piece.size

        self.link.prepare()
        self.link.send(slots, check, **options)
        return {node: right[node] / wanted[node] for node in wanted}


@pytest.fixture(scope="session")
def bench():
    return Bench
