"""A node's bursts in a round as arrays, which go through `phy` in a few compiled calls."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mac.ofdm.protocol.channels import Precoder
from mac.ofdm.protocol.layout import Part
from mac.ofdm.protocol.messages import Link
from mac.ofdm.protocol.segment import Segment
from mac.store import Store
from phy.arrays import Bytes, Complex, Indices
from phy.coding.blocks import encode_layers
from phy.kernels.jit import read_only


class Payload(NamedTuple):
    """Some layers' bytes, end to end."""

    data: Bytes
    layers: Indices  # a `phy.coding.blocks.layer_table`

    def cells(self) -> Complex:
        cells = np.empty(self.layers[:, 3].sum(), np.complex64)
        encode_layers(self.data, self.layers, cells)
        return cells


class Batch:
    """Bursts in a row that have equally many senders, ports and layers."""

    def __init__(self, parts: list[Part], precoder: Precoder, csi: Mapping[Link, bytes]) -> None:
        self.parts, self.waveform = parts, parts[0].waveform
        self.segments: list[Segment] = [part.what for part in parts]
        self.known_gain = precoder.known_gain(self.segments[0].cast)
        counts = [(one.training_symbols, one.burst.data_symbols) for one in self.segments]
        self.symbol_counts = np.array(counts)
        self.nodes = np.array([one.cast.links[1] for one in self.segments])  # [burst, port]
        # [burst, layer, port, subcarrier]
        self.weights = np.array(
            [one.weights(precoder, csi) for one in self.segments], "c8", order="C"
        )

    def payload(self, store: Store, chosen: np.ndarray) -> Payload:
        """Make the chosen[burst, layer] from a node's own values."""
        width, stretches, table = len(self.waveform.data_columns), [], list[int]()
        for burst, at in zip(*(each.tolist() for each in chosen.nonzero()), strict=True):
            segment = self.segments[burst]
            stream, mcs, offset, size = segment.layers[at]
            stretches.append((segment.slot.streams[stream], offset, offset + size))
            table += size, mcs.index, at, segment.burst.data_symbols * width
        data = read_only(store.mix(stretches), np.uint8)
        return Payload(data, np.array(table, np.int64).reshape(-1, 4))


def batches(
    parts: Sequence[Part], precoder: Precoder, csi: Mapping[Link, bytes]
) -> Iterator[Batch]:
    def sizes(part: Part) -> tuple[int, ...]:
        return len(part.what.cast.senders), *part.what.cast.roles.sends.shape

    return (Batch(list(alike), precoder, csi) for _, alike in groupby(parts, sizes))
