"""A node's bursts in a round as arrays, which go through `phy` in a few compiled calls."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

import numpy as np

from mac.ofdm.protocol.channels import Precoder
from mac.ofdm.protocol.layout import Part
from mac.ofdm.protocol.messages import Link
from mac.ofdm.protocol.segment import Segment
from mac.store import Store
from phy.arrays import Complex
from phy.coding.blocks import encode_layers
from phy.kernels.jit import read_only


class Batch:
    """Bursts in a row that have equally many senders, ports and layers."""

    def __init__(self, parts: list[Part], precoder: Precoder, csi: Mapping[Link, bytes]) -> None:
        self.parts = parts
        self.segments: list[Segment] = [part.what for part in parts]
        self.known_gain = precoder.known_gain(self.segments[0].cast)
        counts = [(one.training_symbols, one.burst.data_symbols) for one in self.segments]
        self.symbol_counts = np.array(counts)
        self.nodes = np.array([one.cast.links[1] for one in self.segments])  # [burst, port]
        # [burst, layer, port, subcarrier]
        self.weights = np.array(
            [one.weights(precoder, csi) for one in self.segments], "c8", order="C"
        )

    def cells(self, store: Store, chosen: np.ndarray) -> Complex:
        """Modulate the chosen[burst, layer] from a node's own values, and lay them end to end."""
        width, stretches, table = len(self.parts[0].waveform.data_columns), [], list[int]()
        for burst, at in np.argwhere(chosen).tolist():
            segment = self.segments[burst]
            stream, mcs, offset, size = segment.layers[at]
            stretches.append((segment.slot.streams[stream], offset, offset + size))
            table += size, mcs.index, at, segment.burst.data_symbols * width
        cells = np.empty(sum(table[3::4]), np.complex64)
        if table:
            data = read_only(store.mix(stretches), np.uint8)
            encode_layers(data, np.array(table).reshape(-1, 4), cells)
        return cells


def batches(
    parts: Sequence[Part], precoder: Precoder, csi: Mapping[Link, bytes]
) -> Iterator[Batch]:
    def sizes(part: Part) -> tuple[int, ...]:
        return len(part.what.cast.senders), *part.what.cast.roles.sends.shape

    return (Batch(list(alike), precoder, csi) for _, alike in groupby(parts, sizes))
