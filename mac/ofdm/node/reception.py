"""A batch of bursts on its way from a grid to bytes."""

from itertools import chain

import numpy as np

from mac.ofdm.diagnostics.burst_log import Evidence
from mac.ofdm.node.batch import Batch
from mac.ofdm.protocol.segment import decoded_spans
from mac.store import Store
from phy.arrays import Complex, Floats
from phy.coding.blocks import decode_layers
from phy.precoding.precoders import KNOWS, WANTS
from phy.receiver.equaliser import Streams
from phy.receiver.slot import Bursts, SlotReceiver


class Reception:
    """Only `decode` takes long. It is nearly all compiled, and may run on another thread.

    In `symbols`, `sinr`, `data` and `passed`, the wanted layers lie end to end.
    """

    def __init__(
        self, batch: Batch, grid: Complex, times: Floats, noise_powers: Floats, store: Store
    ) -> None:
        self.batch, self.grid, self.times = batch, grid, times  # [antenna, symbol, subcarrier]
        self.noise_powers, self.store, node = noise_powers, store, store.node
        casts, width = [one.cast for one in batch.segments], len(batch.waveform.data_columns)
        self.hears = [cast.hears[:, cast.listeners.index(node)].tolist() for cast in casts]
        self._flat_hears = np.fromiter(chain.from_iterable(self.hears), np.uint8)
        self._ports = np.concatenate([cast.paths[1] for cast in casts])
        self._known = batch.payload(store, (self._flat_hears == KNOWS).tolist())
        self._starts: list[tuple[int, int, int]] = []  # [burst]: its first cell, byte and block
        table, cell, byte, block = [], 0, 0, 0
        for segment, roles in zip(batch.segments, self.hears, strict=True):
            cells, first = segment.burst.data_symbols * width, roles.index(WANTS)
            layers = [(0, 0, 0, cells)] * roles.count(WANTS)  # A piece may end before its layers.
            self._starts.append(
                (cell + (segment.shares[node][0].layer - first) * cells, byte, block)
            )
            for share in segment.shares[node]:
                layers[share.layer - first] = share.size, share.mcs.index, share.layer, cells
                byte, block = byte + share.size, block + share.block_count
            table += layers
            cell += len(layers) * cells
        self._wanted = np.array(table)
        self.data, self.passed = np.empty(byte, np.uint8), np.empty(block, bool)

    def decode(self, receiver: SlotReceiver) -> None:
        batch, known = self.batch, self._known.cells()
        bursts = Bursts(
            batch.sizes, self._ports, batch.nodes, batch.flat_weights, self._flat_hears, known
        )
        found = receiver.receive_bursts(self.grid, self.times, bursts, self.noise_powers)
        self.symbols, self.sinr, self.fits = found
        decode_layers(self.symbols, self.sinr, self._wanted, self.data, self.passed)

    def keep(self) -> None:
        """Store the blocks that passed."""
        stretches, spans, byte, block, lost = [], [], 0, 0, ~self.passed
        is_whole = not lost.any()
        for segment in self.batch.segments:
            for share in segment.shares[self.store.node]:
                stream, end = segment.slot.streams[share.stream], block + share.block_count
                good = [(0, share.size)] if is_whole else decoded_spans(share, lost[block:end])
                for first, last in good:
                    stretches.append((stream, share.offset + first, share.offset + last))
                    spans.append(slice(byte + first, byte + last))
                byte, block = byte + share.size, end
        if spans:
            data = self.data if is_whole else np.concatenate([self.data[span] for span in spans])
            self.store.unmix(stretches, data)

    def evidence(self, burst: int, csi: list[bytes]) -> Evidence:
        """Give the stages of a burst's first layer."""
        segment, (cell, byte, block) = self.batch.segments[burst], self._starts[burst]
        share, end = segment.shares[self.store.node][0], self.fits.data_symbols[burst, 1]
        shape = segment.burst.data_symbols, len(segment.waveform.data_columns)
        cells = slice(cell, cell + shape[0] * shape[1])
        return Evidence(
            segment,
            csi,
            self.grid[:, end - segment.symbol_count : end],
            Streams(
                self.batch.weights[burst], np.array(self.hears[burst], np.uint8), self.symbols[:0]
            ),
            self.fits.heard(burst),
            self.symbols[cells].reshape(shape),
            self.sinr[cells].reshape(shape),
            self.data[byte : byte + share.size],
            self.passed[block : block + share.block_count],
            self.noise_powers,
        )
