"""A node's receiving side: soundings become feedback, and bursts become stored bytes."""

import math
from collections.abc import Iterator

import numpy as np

from mac.ofdm.diagnostics import BurstLog
from mac.ofdm.messages import NOT_MEASURED, STEPS_PER_DB, STEPS_PER_DEGREE, Acknowledgement
from mac.ofdm.segment import Segment, Share
from mac.slots import Span
from mac.store import Store
from phy import coding
from phy.arrays import Complex, Floats, Indices
from phy.ofdm.training import average_training, training_symbol_count
from phy.ofdm.transmit import cell_columns
from phy.ofdm.waveform import Waveform
from phy.precoding.feedback import quantise
from phy.precoding.precoders import KNOWS
from phy.receiver.compare import decibels, mean_power, turned_distance
from phy.receiver.memory import ChannelMemory, Estimate
from phy.receiver.slot import Senders, equalise, estimate_senders

PHASE_READING_SYMBOLS = 16  # how often the senders' phases are compared


def decoded_spans(share: Share, lost: bytes) -> Iterator[Span]:
    """Give the runs of a share's bytes that an acknowledgement's bit map leaves."""
    start = 0
    for block in np.flatnonzero(np.unpackbits(np.frombuffer(lost, np.uint8))).tolist():
        if start < block * share.mcs.block_bytes:
            yield start, block * share.mcs.block_bytes
        start = (block + 1) * share.mcs.block_bytes
    if start < share.size:
        yield start, share.size


def missed(share: Share) -> Acknowledgement:
    return Acknowledgement(lost=np.packbits(np.ones(share.block_count, bool)).tobytes())


class Listener:
    def __init__(self, node: int, waveform: Waveform) -> None:
        self.node, self.waveform = node, waveform
        self.memory = ChannelMemory(waveform)
        self.sounded: dict[int, Estimate] = {}
        self.noise_power = 1.0
        self.log = BurstLog(node)
        self._soundings: dict[int, tuple[Complex, float, int]] = {}

    def hear_sounding(self, sender: int, grid: Complex) -> None:
        self._soundings[sender] = (*average_training(self.waveform, grid), len(grid))

    def feedback(self, bits: int) -> dict[int, bytes]:
        """Finish a sounding; quantise each sender's channel, over the noise amplitude."""
        soundings, self._soundings = self._soundings, {}
        if soundings:
            self.noise_power = float(np.mean([noise for _, noise, _ in soundings.values()]))
        self.sounded = {
            sender: self.memory.update(sender, raw, self.noise_power / symbol_count)
            for sender, (raw, _, symbol_count) in soundings.items()
        }
        return {
            sender: quantise(self.waveform, estimate.channel / math.sqrt(self.noise_power), bits)
            for sender, estimate in self.sounded.items()
        }

    def hear_burst(
        self, segment: Segment, weights: Complex, store: Store, times: Indices, grid: Complex
    ) -> Acknowledgement:
        """Decode this node's share of a [symbol, carrier] burst, and store what passes."""
        waveform, cast = self.waveform, segment.cast
        share = segment.shares()[self.node]
        hears = cast.roles.hears[:, cast.listeners.index(self.node)].copy()
        senders = estimate_senders(
            waveform, grid, times.astype(float), cast.senders, self.memory, self.noise_power
        )
        data = grid[training_symbol_count(len(cast.senders)) :, cell_columns(waveform)]
        known = segment.cells(waveform, store, np.flatnonzero(hears == KNOWS).tolist())
        equalised = equalise(waveform, data, senders, weights, hears, known)

        count = coding.symbol_count(share.size, share.mcs)
        decoded, passed = coding.decode(
            equalised.symbols.ravel()[:count],
            equalised.sinr.ravel()[:count],
            share.size,
            share.mcs,
            seed=share.stream,
        )
        lost = np.packbits(~passed).tobytes().rstrip(b"\0")
        stream = segment.slot.streams[share.stream]
        for start, stop in decoded_spans(share, lost):
            store.accept(stream, share.offset + start, decoded[start:stop])

        sinr_db = 10 * float(np.log10(equalised.sinr[::PHASE_READING_SYMBOLS] + 1e-3).mean())
        errors_deg = self._phase_errors_deg(cast.senders, senders)
        self.log.add(
            int(times[0]), share, sinr_db, errors_deg, data, equalised, self.noise_power,
            decoded, passed,
        )  # fmt: skip
        phase_error = NOT_MEASURED
        if errors_deg.size:
            phase_error = round(math.sqrt(mean_power(errors_deg)) * STEPS_PER_DEGREE)
        drift_db = round(max(self._drift_db(cast.senders, senders), -30))
        return Acknowledgement(round(sinr_db * STEPS_PER_DB), drift_db, phase_error, lost)

    def _phase_errors_deg(self, nodes: list[int], senders: Senders) -> Floats:
        """Give [pair, reading] phases between clearly heard senders, against their sounding."""
        turns = np.array(
            [
                np.vdot(self.sounded[node].channel, channel) * phasors[::PHASE_READING_SYMBOLS]
                for node, channel, phasors in zip(nodes, *senders[:2], strict=True)
                if node in self.sounded and mean_power(channel) > self.noise_power
            ]
        )
        return np.angle(turns[1:] * turns[:-1].conj(), deg=True)

    def _drift_db(self, nodes: list[int], senders: Senders) -> float:
        """Measure how the channels' shapes have changed since sounding, over the noise."""
        change = -senders.error_variance
        for node, channel in zip(nodes, senders.channels, strict=True):
            if then := self.sounded.get(node):
                change += turned_distance(channel, then.channel)
                change -= then.error_variance
        return decibels(change / len(nodes) / self.noise_power)
