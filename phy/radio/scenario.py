"""One draw of a simulated channel: every link's taps, and every node's oscillator and front end."""

import math
from dataclasses import dataclass, replace
from itertools import permutations, product

import numpy as np
from numpy.typing import ArrayLike

from phy.errors import BadInput
from phy.radio.channel.channel_file import ChannelFile, Links, load_channel_file
from phy.radio.channel.frontend import FrontEnd, amplitude, draw_front_end
from phy.radio.channel.interpolation import MAX_WIDTH, interpolator_width
from phy.radio.channel.link import Link, fixed_link
from phy.radio.channel.oscillator import Oscillator, draw_oscillator
from phy.radio.channel.propagation import LinkModel, fit_link
from phy.radio.interface import RadioInfo
from phy.radio.measured import MeasuredChannel, load_measured_channel
from phy.radio.settings import ChannelSettings, is_channel_file

# Interpolators look ahead. With this much notice, no send can reach a window that has ended.
MIN_LEAD_SAMPLES = 2 * MAX_WIDTH
MAX_NODES = 256
MAX_FLIGHT_SAMPLES = 6  # 90 m at 20 MS/s; a prefix absorbs the differences between such links

_LINK, _OSCILLATOR, _FRONT_END = range(3)


@dataclass(frozen=True, repr=False, eq=False)
class Scenario:
    """The ground truth. It may feed a medium, a test or a plot, but never a node's decision.

    Node j captures, at the global time T when its clock reads n,

        y[n] = exp(-j·phase_j(T)) · Σ_i (h_ij * s_i)(T) + noise
        s_i(T) = x_i(clock_i(T)) · exp(j·phase_i(T))

    Time is in nominal samples, and nodes are numbered from 1. The noise is complex, with the power
    `noise_amplitude`² a sample, half of it in each of I and Q.

    Each antenna is a port, with its own links, front end and noise, and its node's oscillator.
    A node's first port has the node's number.
    """

    settings: ChannelSettings
    seed: int
    ports: dict[int, range]  # by node
    links: dict[tuple[int, int], Link]  # by (sender's port, listener's port)
    oscillators: dict[int, Oscillator]  # by node
    front_ends: dict[int, FrontEnd]  # by port
    interpolator_width: int
    notes: tuple[str, ...] = ()  # where the room is not as it was described

    def __repr__(self) -> str:
        return f"Scenario({self.node_count} nodes, {self.settings.snr_db:g} dB, seed {self.seed})"

    @property
    def node_count(self) -> int:
        return len(self.oscillators)

    @property
    def noise_amplitude(self) -> float:
        return amplitude(-self.settings.snr_db)

    @property
    def info(self) -> RadioInfo:
        """With the most antennas that any node has."""
        settings = self.settings
        lead = max(round(settings.lead_time_s * settings.sample_rate_hz), MIN_LEAD_SAMPLES)
        turnaround = math.ceil(round(settings.turnaround_s * settings.sample_rate_hz, 6))
        antennas = max(map(len, self.ports.values()))
        return RadioInfo(settings.sample_rate_hz, settings.carrier_hz, lead, turnaround, antennas)

    def without_long_flights(self) -> Scenario:
        """The room as a job uses it: if any first path is late, every link's is put at delay 0.

        Nodes have no timing advance, and this stands in for one, like Sionna's `normalize_delays`.
        """
        flights: dict[tuple[int, int], float] = {}  # by ports, the least between their nodes
        for senders, listeners in product(self.ports.values(), repeat=2):
            pairs = list(product(senders, listeners))
            flights |= dict.fromkeys(pairs, min(self.links[pair].flight for pair in pairs))
        if round(longest := max(flights.values()), 6) <= MAX_FLIGHT_SAMPLES:
            return self
        links = {pair: link.advanced(flights[pair]) for pair, link in self.links.items()}
        note = (
            "each link's time of flight, a delay of up to"
            f" {1e6 * longest / self.settings.sample_rate_hz:.3g} µs, was taken out of its paths"
        )
        return replace(self, links=links, notes=(*self.notes, note))

    def frequency_response(
        self, sender: int, listener: int, frequencies: ArrayLike, time: float = 0.0
    ) -> np.ndarray:
        """H(f) = Σ_p gain_p(time)·exp(-2πj·f·delay_p), for `frequencies` f in cycles a sample.

        If any node has several antennas, [sender's antenna, listener's antenna] come in front.
        """
        if len(self.front_ends) == self.node_count:
            return self.links[sender, listener].response(frequencies, time)
        rows = [[self.links[i, j] for j in self.ports[listener]] for i in self.ports[sender]]
        return np.array([[link.response(frequencies, time) for link in row] for row in rows])

    def clock(self, node: int, time: float) -> float:
        return self.oscillators[node].clock(time)

    def time_at(self, node: int, reading: float) -> float:
        return self.oscillators[node].time_at(reading)

    def clock_ppm(self, node: int) -> float:
        return self.oscillators[node].error * 1e6

    def phase(self, node: int, time: ArrayLike) -> np.ndarray:
        """Radians by which a node's carrier leads a perfect one, unwrapped."""
        times = np.asarray(time, float)
        turns = [self.oscillators[node].at_times(one)[1] for one in times.reshape(-1, 1)]
        return math.tau * np.reshape(turns, times.shape)


def draw_scenario(settings: ChannelSettings, node_count: int, seed: int) -> Scenario:
    """Draw a room: a link between each two nodes, and each node's clock and front end.

    A path's gain is a sum of 16 rays, g(t) = Σ_r a_r·exp(2πj·f_r·t), with Gaussian a_r and with
    f_r drawn from the Doppler spectrum. Each node and each pair has its own random stream, so no
    other setting disturbs its draw.

    >>> from phy.radio.settings import channel_settings
    >>> room = draw_scenario(channel_settings("office"), node_count=7, seed=0)
    >>> carriers = np.arange(-28, 29) / 64
    >>> now, later = (room.frequency_response(1, 4, carriers, time) for time in (0, 20e6 * 0.025))
    >>> now.shape
    (57,)
    >>> round(float(np.linalg.norm(later - now) / np.linalg.norm(now)), 2)  # its change in 25 ms
    0.66
    """
    if not 1 <= node_count <= MAX_NODES:
        raise BadInput(f"a simulated channel takes 1 to {MAX_NODES} nodes, not {node_count}")
    if seed < 0:
        raise BadInput(f"the seed must not be negative, but is {seed}")
    counts, measured = antenna_counts(settings, node_count), _measured(settings)

    def stream(*key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))

    nodes = range(1, node_count + 1)
    oscillators = {node: draw_oscillator(settings, stream(_OSCILLATOR, node)) for node in nodes}
    if isinstance(measured, MeasuredChannel) and not settings.shared_reference:
        for node, ppm in enumerate(measured.clock_ppm, 1):
            oscillators[node] = replace(oscillators[node], error=ppm * 1e-6)
    offsets = [0.0] + [one.error * one.carrier for one in oscillators.values()]
    width = interpolator_width(max(offsets) - min(offsets))

    ports = {n: range(n, n + counts[n - 1] * node_count, node_count) for n in nodes}
    links: dict[tuple[int, int], Link] = {}
    if measured:
        if isinstance(measured, ChannelFile):
            given = measured.links(settings.sample_rate_hz, width)
        else:
            given = _measured_links(measured, settings.sample_rate_hz, width)
    model, silent = LinkModel(settings, width), fixed_link(np.zeros(1), np.zeros(1, complex), width)
    for i, j in permutations(nodes, 2):
        ends = list(product(enumerate(ports[i]), enumerate(ports[j])))
        if measured:  # a link that was not measured takes its reverse, or else is silent
            for (a, one), (b, other) in ends:
                links[one, other] = given.get((i, j, a, b)) or given.get((j, i, b, a), silent)
        elif i > j and not settings.path_loss_db:  # links are reciprocal
            links |= {(one, other): links[other, one] for (_, one), (_, other) in ends}
        else:
            shape = counts[i - 1], counts[j - 1]
            drawn = model.draw_links(i, j, shape, stream(_LINK, *sorted((i, j))))
            links |= {(one, other): drawn[a, b] for (a, one), (b, other) in ends}
    front_ends = {}
    for node in nodes:
        others = [ports[other] for other in nodes if other != node]
        for antenna, port in enumerate(ports[node]):
            heard_power = sum(links[i, port].power / len(other) for other in others for i in other)
            rng = stream(_FRONT_END, node, antenna) if antenna else stream(_FRONT_END, node)
            front_ends[port] = draw_front_end(settings, heard_power or 1.0, rng)
            links |= {(own, port): silent for own in ports[node]}
            links[port, port] = fixed_link(np.zeros(1), np.ones(1, complex), width)
    return Scenario(settings, seed, ports, links, oscillators, front_ends, width)


def described_node_count(settings: ChannelSettings) -> int | None:
    """How many nodes a scenario must have, if its settings place them or give their links."""
    return next(iter(_described_counts(settings, _measured(settings)).values()), None)


def _measured(settings: ChannelSettings) -> ChannelFile | MeasuredChannel | None:
    if not (source := settings.measured_channel):
        return None
    return load_channel_file(source) if is_channel_file(source) else load_measured_channel(source)


def _described_counts(
    settings: ChannelSettings, measured: ChannelFile | MeasuredChannel | None
) -> dict[str, int]:
    counts = {
        "path_loss_db": len(settings.path_loss_db),
        "positions_m": len(settings.positions_m),
        "antennas": np.size(settings.antennas) * (np.size(settings.antennas) > 1),
        "measured_channel": measured.node_count if measured else 0,
    }
    return {name: count for name, count in counts.items() if count}


def antenna_counts(settings: ChannelSettings, node_count: int) -> tuple[int, ...]:
    """[node]. A measured channel brings its antennas, of which the settings may take fewer."""
    asked, measured = settings.antennas, _measured(settings)
    for name, count in _described_counts(settings, measured).items():
        if count != node_count:
            raise BadInput(
                f"{name} describes {count} nodes but the run has {node_count}: make them agree"
            )
    counts = tuple(np.resize(asked, node_count).tolist())
    if not measured:
        return counts
    for node, (count, held) in enumerate(zip(counts, measured.antennas, strict=True), 1):
        if count > held:
            raise BadInput(
                f"antennas gives node {node} {count}, but measured_channel has paths for {held}:"
                " leave antennas out"
            )
    return measured.antennas if asked == 1 else counts


def _measured_links(channel: MeasuredChannel, rate_hz: float, width: int) -> Links:
    return {
        (link.sender, link.listener, link.sender_antenna - 1, link.listener_antenna - 1): fit_link(
            channel, link, rate_hz, width
        )
        for link in channel.links
    }
