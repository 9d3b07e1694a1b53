"""One draw of a simulated channel: every link's taps, and every node's oscillator and front end."""

import math
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

from phy.errors import BadInput
from phy.radio.channel.channel_file import ChannelFile, load_channel_file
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
    """

    settings: ChannelSettings
    seed: int
    links: dict[tuple[int, int], Link]  # by (sender, listener)
    oscillators: dict[int, Oscillator]
    front_ends: dict[int, FrontEnd]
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
        settings = self.settings
        lead = max(round(settings.lead_time_s * settings.sample_rate_hz), MIN_LEAD_SAMPLES)
        turnaround = math.ceil(round(settings.turnaround_s * settings.sample_rate_hz, 6))
        return RadioInfo(settings.sample_rate_hz, settings.carrier_hz, lead, turnaround)

    def without_long_flights(self) -> Scenario:
        """The room as a job uses it: if any first path is late, every link's is put at delay 0.

        Nodes have no timing advance, and this stands in for one, like Sionna's `normalize_delays`.
        """
        longest = max(link.flight for link in self.links.values())
        if round(longest, 6) <= MAX_FLIGHT_SAMPLES:
            return self
        links = {pair: link.advanced(link.flight) for pair, link in self.links.items()}
        note = (
            "each link's time of flight, a delay of up to"
            f" {1e6 * longest / self.settings.sample_rate_hz:.3g} µs, was taken out of its paths"
        )
        return replace(self, links=links, notes=(*self.notes, note))

    def frequency_response(
        self, sender: int, listener: int, frequencies: ArrayLike, time: float = 0.0
    ) -> np.ndarray:
        """H(f) = Σ_p gain_p(time)·exp(-2πj·f·delay_p), for `frequencies` f in cycles a sample."""
        return self.links[sender, listener].response(frequencies, time)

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
    measured = _measured(settings)
    for name, count in _described_counts(settings, measured).items():
        if count != node_count:
            raise BadInput(
                f"{name} describes {count} nodes but the run has {node_count}: make them agree"
            )

    def stream(*key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))

    nodes = range(1, node_count + 1)
    oscillators = {node: draw_oscillator(settings, stream(_OSCILLATOR, node)) for node in nodes}
    if isinstance(measured, MeasuredChannel) and not settings.shared_reference:
        for node, ppm in enumerate(measured.clock_ppm, 1):
            oscillators[node] = replace(oscillators[node], error=ppm * 1e-6)
    offsets = [0.0] + [one.error * one.carrier for one in oscillators.values()]
    width = interpolator_width(max(offsets) - min(offsets))

    pairs = list(permutations(nodes, 2))
    links: dict[tuple[int, int], Link] = {}
    if isinstance(measured, ChannelFile):
        links = measured.links(settings.sample_rate_hz, width)
    elif measured:
        links = _measured_links(measured, pairs, settings.sample_rate_hz, width)
    else:  # both directions share a stream, so links are reciprocal
        model = LinkModel(settings, width)
        for pair in pairs:
            reverse = None if settings.path_loss_db else links.get(pair[::-1])
            links[pair] = reverse or model.draw_link(*pair, stream(_LINK, *sorted(pair)))
    front_ends = {}
    for node in nodes:
        heard_power = sum(links[other, node].power for other in nodes if other != node)
        front_ends[node] = draw_front_end(settings, heard_power or 1.0, stream(_FRONT_END, node))
        links[node, node] = fixed_link(np.zeros(1), np.ones(1, complex), width)
    return Scenario(settings, seed, links, oscillators, front_ends, width)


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
        "measured_channel": measured.node_count if measured else 0,
    }
    return {name: count for name, count in counts.items() if count}


def _measured_links(
    channel: MeasuredChannel, pairs: list[tuple[int, int]], rate_hz: float, width: int
) -> dict[tuple[int, int], Link]:
    """A link that was not measured takes its reverse, or else is silent."""
    fitted = {
        (link.sender, link.listener): fit_link(channel, link, rate_hz, width)
        for link in channel.links
    }
    silent = fixed_link(np.zeros(1), np.zeros(1, complex), width)
    return {pair: fitted.get(pair) or fitted.get(pair[::-1], silent) for pair in pairs}
