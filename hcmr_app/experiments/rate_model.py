"""A model of a shuffle's airtime, with no waveform, no overhead and perfect channel knowledge.

It takes the true channel of the seed, the scheme's own slots for even values, and the link's
precoder and power limit. A stream carries the mean over carriers of log2(1 + SINR/gap) bits a cell
to its worst listener. Its results are never to be shown as measurements.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import permutations

import numpy as np
from msgspec.structs import replace

from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.placement import place
from hcmr_app.settings import Settings
from mac.ofdm.protocol.cast import Cast, cast_of, most_layers
from mac.ofdm.protocol.channels import Precoder
from mac.schemes.forecast import durations_s
from mac.slots import SlotShape
from phy.arrays import Floats
from phy.coding.mcs import MCS_TABLE
from phy.errors import RunFailed
from phy.precoding.precoders import WANTS
from phy.precoding.sinr import predict_sinr
from phy.radio.scenario import draw_scenario

INTERMEDIATE_BYTES = 1_000_000  # the airtime is given for so many
FINENESS = 10_000  # sizes are scaled up, so that rounding them to bytes costs nothing
TOP_BITS = float(MCS_TABLE[-1].bits_per_symbol * MCS_TABLE[-1].code_rate)


class IdealLink:
    coherent = True
    slot_overhead_s = wait_s = 0.0
    steady_s = math.inf

    def __init__(self, settings: Settings, nodes: int, gap_db: float, capped: bool) -> None:
        scenario = draw_scenario(settings.channel_settings(), nodes, settings.seed)
        waveform = settings.link.frame_waveform()
        self.precoder = Precoder.of(settings.link)
        self.gap = 10 ** (gap_db / 10)
        self.most_bits = TOP_BITS if capped else math.inf
        frequencies = waveform.carriers[waveform.data_columns] / waveform.fft_size
        symbol_rate_hz = scenario.settings.sample_rate_hz / waveform.symbol_samples
        self.cells_per_s = len(frequencies) * symbol_rate_hz
        # Noise fills the whole band, and signal only the used carriers.
        scale = math.sqrt(waveform.fft_size / len(waveform.carriers)) / scenario.noise_amplitude
        self.antennas = tuple(map(len, scenario.ports.values()))
        self.responses = {}  # [listener's antenna, port, subcarrier]
        for m, k in permutations(scenario.ports, 2):
            sizes = self.antennas[m - 1], self.antennas[k - 1], -1
            paths = scenario.frequency_response(m, k, frequencies).reshape(sizes).swapaxes(0, 1)
            self.responses[m, k] = (scale / math.sqrt(sizes[0]) * paths).astype(np.complex64)
        self._known_rates = cache(self._rates)

    def rates(self, shapes: Sequence[SlotShape]) -> list[Floats]:
        return [self._known_rates(shape) for shape in shapes]

    def _rates(self, shape: SlotShape) -> Floats:
        widest = most_layers(shape, self.antennas)
        counts = (tuple(min(n, most) for n in widest) for most in range(1, max(widest) + 1))
        return max(
            (self._cast_rates(cast_of(shape, self.antennas, n)) for n in counts), key=np.prod
        )

    def _cast_rates(self, cast: Cast) -> Floats:
        """Known layers cancel perfectly, but a null is only as deep as the precoder makes it."""
        rows = [np.hstack([self.responses[m, k] for m in cast.senders]) for k in cast.listeners]
        channel = np.ascontiguousarray(np.vstack(rows))
        roles = self.precoder.weights(cast, channel), cast.roles.hears, cast.hears, cast.links
        sinr = predict_sinr(channel, *roles, np.zeros(channel.shape[:2]), (0.0, 0.0, 0.0))
        bits = np.full(len(cast.hears), self.most_bits)  # [layer], at its worst listener
        np.minimum.at(
            bits, (cast.hears.T == WANTS).nonzero()[1], np.log2(1 + sinr / self.gap).mean(axis=1)
        )
        firsts = np.cumsum([0, *cast.layer_counts[:-1]])
        return np.add.reduceat(bits, firsts) * self.cells_per_s / 8


def model_airtime_s(settings: Settings, gap_db: float, capped: bool) -> float:
    """Give the time to shuffle what is needed of INTERMEDIATE_BYTES."""
    cluster = Cluster.from_settings(settings)
    placement = place(settings.scheme, cluster, max_listeners=settings.max_listeners)
    link = IdealLink(settings, cluster.nodes, gap_db, capped)
    even = placement.even_schedule
    values = {key: replace(one, size=one.size * FINENESS) for key, one in even.values.items()}
    slots = placement.scheme.schedule(values, link)
    airtime_s = float(sum(durations_s(slots, link)))
    served = sum(piece.size for slot in slots for s in slot.streams for piece in s.pieces)
    if airtime_s == math.inf or served < sum(value.size for value in values.values()):
        raise RunFailed("A link that the scheme needs carries nothing in the rate model.")
    return airtime_s * INTERMEDIATE_BYTES / (even.unit * FINENESS * cluster.nodes)
