"""A node's receiving side: a round's bursts become stored bytes and acknowledgements."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from mac.ofdm.diagnostics.burst_log import BurstLog, Evidence
from mac.ofdm.node.batch import Batch, batches
from mac.ofdm.node.feedback import Feedback
from mac.ofdm.protocol.channels import Precoder
from mac.ofdm.protocol.layout import Part, Run
from mac.ofdm.protocol.messages import Link
from mac.ofdm.protocol.segment import decoded_spans
from mac.settings import LinkSettings
from mac.store import Store
from phy.arrays import Bytes, Complex, Floats
from phy.coding.blocks import decode_layers
from phy.precoding.precoders import KNOWS, WANTS
from phy.receiver.equaliser import Streams
from phy.receiver.estimation import load_estimator
from phy.receiver.heard import Fits
from phy.receiver.slot import Bursts, SlotReceiver


class Arrival(NamedTuple):
    """A round's bursts as they were captured."""

    parts: list[Part]
    round_start: int
    runs: list[Run]
    grids: list[Complex]  # [run][antenna, symbol, subcarrier]; fewer if a window was missed
    csi: Mapping[Link, bytes]  # that the senders had
    store: Store


class Decoded(NamedTuple):
    """A batch at each stage. From `symbols` on, its wanted layers lie end to end."""

    grid: Complex  # [antenna, symbol, subcarrier]
    hears: Bytes  # [burst, layer]
    fits: Fits
    symbols: Complex
    sinr: Floats
    data: Bytes
    passed: np.ndarray  # [block]
    starts: list[tuple[int, int, int]]  # [burst]: its first cell, byte and block


class Receiver:
    def __init__(self, node: int, settings: LinkSettings) -> None:
        self.node, self.precoder = node, Precoder.of(settings)
        self.log, estimator = BurstLog(node), load_estimator(settings.estimator)
        # Channels are remembered at the gain of the known cells.
        self._receiver = cache(lambda waveform, gain: SlotReceiver(waveform, estimator))
        self._burst_count, self._lost = 0, list[np.ndarray]()  # not yet acknowledged

    def restart(self) -> None:
        self.take_losses()
        self.log.synchronisation += 1

    def take_losses(self) -> tuple[int, list[np.ndarray]]:
        """Count the bursts since the last time, and say whether each of their blocks was lost."""
        found, self._burst_count, self._lost = (self._burst_count, self._lost), 0, []
        return found

    def receive(self, arrival: Arrival, feedback: Feedback) -> None:
        """Decode bursts, none of which depends on another. The longest also sounds its links."""
        parts, start, runs, grids, csi, store = arrival
        self._burst_count += len(parts)
        if len(grids) < len(runs):
            blocks = (share.block_count for part in parts for share in part.what.shares[self.node])
            self._lost.append(np.ones(sum(blocks), bool))
            return
        grid, end = np.concatenate(grids, axis=1) if grids[1:] else grids[0], 0
        times, longest = _symbol_times(start, runs, parts[0].waveform.symbol_samples), []
        for batch in batches(parts, self.precoder, csi):
            rows = slice(end, end := end + int(batch.symbol_counts.sum()))
            found = self._decode(batch, grid[:, rows], times[rows], store, feedback.noise_powers)
            self._keep(batch, found, store)
            for at in self.log.wanted(found.hears):
                self._note(arrival, batch, found, at, feedback)
            lengths = batch.symbol_counts.prod(axis=1)  # 0 without training
            longest.append((lengths.max(), batch, found.fits, int(lengths.argmax())))
        length, batch, fits, at = max(longest, key=lambda burst: burst[0])
        if length:
            feedback.hear_burst(batch.segments[at], fits.heard(at), batch.known_gain)

    def _decode(
        self, batch: Batch, grid: Complex, times: Floats, store: Store, noise_powers: Floats
    ) -> Decoded:
        casts, waveform = [one.cast for one in batch.segments], batch.parts[0].waveform
        hears = np.array([cast.hears[:, cast.listeners.index(self.node)] for cast in casts])
        ports, known = (
            np.array([cast.paths[1] for cast in casts]),
            batch.cells(store, hears == KNOWS),
        )
        bursts = Bursts(batch.symbol_counts, ports, batch.nodes, batch.weights, hears, known)
        receiver = self._receiver(waveform, batch.known_gain)
        symbols, sinr, fits = receiver.receive_bursts(grid, times, bursts, noise_powers)

        table, starts, cell, byte, block = [], [], 0, 0, 0
        for segment, roles in zip(batch.segments, hears.tolist(), strict=True):
            cells, first = (
                segment.burst.data_symbols * len(waveform.data_columns),
                roles.index(WANTS),
            )
            layers = [(0, 0, 0, cells)] * roles.count(WANTS)  # A piece may end before its layers.
            shares = segment.shares[self.node]
            starts.append((cell + (shares[0].layer - first) * cells, byte, block))
            for share in shares:
                layers[share.layer - first] = share.size, share.mcs.index, share.layer, cells
                byte, block = byte + share.size, block + share.block_count
            table += layers
            cell += len(layers) * cells
        data, passed = np.empty(byte, np.uint8), np.empty(block, bool)
        decode_layers(symbols, sinr, np.array(table), data, passed)
        return Decoded(grid, hears, fits, symbols, sinr, data, passed, starts)

    def _keep(self, batch: Batch, found: Decoded, store: Store) -> None:
        """Store the blocks that passed, and note those that did not."""
        self._lost.append(lost := ~found.passed)
        stretches, decoded, byte, block = [], [], 0, 0
        for segment in batch.segments:
            for share in segment.shares[self.node]:
                stream = segment.slot.streams[share.stream]
                for first, last in decoded_spans(share, lost[block : block + share.block_count]):
                    stretches.append((stream, share.offset + first, share.offset + last))
                    decoded.append(found.data[byte + first : byte + last])
                byte, block = byte + share.size, block + share.block_count
        if stretches:
            store.unmix(stretches, np.concatenate(decoded))

    def _note(
        self, arrival: Arrival, batch: Batch, found: Decoded, at: int, feedback: Feedback
    ) -> None:
        """Give the log a burst's first layer."""
        segment, (cell, byte, block) = batch.segments[at], found.starts[at]
        cast, share, end = (
            segment.cast,
            segment.shares[self.node][0],
            found.fits.data_symbols[at, 1],
        )
        shape = segment.burst.data_symbols, len(segment.waveform.data_columns)
        cells = slice(cell, cell + shape[0] * shape[1])
        evidence = Evidence(
            segment,
            [arrival.csi[m, self.node] if cast.precoded else feedback.csi(m) for m in cast.senders],
            found.grid[:, end - segment.symbol_count : end],
            Streams(batch.weights[at], found.hears[at], found.symbols[:0]),
            found.fits.heard(at),
            found.symbols[cells].reshape(shape),
            found.sinr[cells].reshape(shape),
            found.data[byte : byte + share.size],
            found.passed[block : block + share.block_count],
            feedback.noise_powers,
        )
        self.log.add(arrival.round_start + batch.parts[at].start, share, evidence)


def _symbol_times(round_start: int, runs: list[Run], period: int) -> Floats:
    """Give the middle of each of the runs' symbols, counted in symbols."""
    starts, counts = np.array(runs).T
    skipped = (round_start + starts) / period - (counts.cumsum() - counts)
    return skipped.repeat(counts) + np.arange(0.5, counts.sum())
