"""A node's bursts in a round as arrays, which go through `phy` in a few compiled calls."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress, groupby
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
    """Bursts in a row whose known cells have one gain, laid out as `phy.receiver.slot.Bursts`."""

    def __init__(self, parts: list[Part], precoder: Precoder, csi: Mapping[Link, bytes]) -> None:
        self.parts, self.waveform = parts, parts[0].waveform
        self.segments: list[Segment] = [part.what for part in parts]
        self.known_gain = precoder.known_gain(self.segments[0].cast)
        self.weights = [one.weights(precoder, csi) for one in self.segments]
        self.flat_weights = np.concatenate(self.weights, None, dtype=np.complex64)
        self.nodes = np.concatenate([one.cast.links[1] for one in self.segments])
        self.sizes = np.array(
            [
                (one.training_symbols, one.burst.data_symbols, weights.shape[1], len(weights))
                for one, weights in zip(self.segments, self.weights, strict=True)
            ]
        )

    def payload(self, store: Store, chosen: Iterable[bool]) -> Payload:
        """Make the chosen of all the bursts' layers from a node's own values."""
        width, stretches, table = len(self.waveform.data_columns), [], list[int]()
        layers = ((one, at) for one in self.segments for at in range(len(one.layers)))
        for segment, at in compress(layers, chosen):
            stream, mcs, offset, size = segment.layers[at]
            stretches.append((segment.slot.streams[stream], offset, offset + size))
            table += size, mcs.index, at, segment.burst.data_symbols * width
        data = read_only(store.mix(stretches), np.uint8)
        return Payload(data, np.array(table, np.int64).reshape(-1, 4))


def batches(
    parts: Sequence[Part], precoder: Precoder, csi: Mapping[Link, bytes]
) -> Iterator[Batch]:
    """There is only one, unless senders share their power."""
    alike = groupby(parts, lambda part: precoder.known_gain(part.what.cast))
    return (Batch(list(some), precoder, csi) for _, some in alike)
