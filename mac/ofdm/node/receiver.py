"""A node's receiving side: a round's bursts become stored bytes and acknowledgements."""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import Executor, Future, wait
from functools import cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from mac.ofdm.diagnostics.burst_log import BurstLog
from mac.ofdm.node.batch import batches
from mac.ofdm.node.feedback import Feedback
from mac.ofdm.node.reception import Reception
from mac.ofdm.protocol.channels import Precoder
from mac.ofdm.protocol.layout import Part, Run
from mac.ofdm.protocol.messages import Link
from mac.settings import LinkSettings
from mac.store import Store
from phy.arrays import Complex, Floats
from phy.ofdm.pattern import DATA, TRAINING
from phy.receiver.estimation import load_estimator
from phy.receiver.estimators import ESTIMATORS
from phy.receiver.slot import SlotReceiver


class Arrival(NamedTuple):
    """A round's bursts as they were captured."""

    parts: list[Part]
    round_start: int
    runs: list[Run]
    grids: list[Complex]  # [run][antenna, symbol, subcarrier]; fewer if a window was missed
    csi: Mapping[Link, bytes]  # that the senders had
    store: Store


class Receiver:
    """A round is decoded between `begin` and `finish`, on other cores if there are any."""

    def __init__(self, node: int, settings: LinkSettings) -> None:
        self.node, self.precoder = node, Precoder.of(settings)
        self.log, estimator = BurstLog(node), ESTIMATORS.load(settings.estimator)
        self._is_thread_safe, estimate = estimator.built_in, load_estimator(estimator)
        # Channels are remembered at the gain of the known cells.
        self._receiver = cache(lambda waveform, gain: SlotReceiver(waveform, estimate))
        self._begun: deque[tuple[Arrival, list[Reception], Future[None] | None]] = deque()
        self._burst_count, self._lost = 0, list[np.ndarray]()  # not yet acknowledged

    def restart(self, node_count: int) -> None:
        """Forget what is unfinished or unacknowledged."""
        wait([decoding for *_, decoding in self._begun if decoding])
        self._begun.clear()
        self.take_losses()
        self.log.restart(node_count)

    def take_losses(self) -> tuple[int, list[np.ndarray]]:
        """Count the bursts since the last time, and say whether each of their blocks was lost."""
        found, self._burst_count, self._lost = (self._burst_count, self._lost), 0, []
        return found

    def begin(self, arrival: Arrival, noise_powers: Floats, cores: Executor | None) -> None:
        parts, start, runs, grids, csi, store = arrival
        receptions, decoding = [], None
        if len(grids) == len(runs):
            grid, end = np.concatenate(grids, axis=1) if grids[1:] else grids[0], 0
            times = _symbol_times(start, runs, parts[0].waveform.symbol_samples)
            for batch in batches(parts, self.precoder, csi):
                rows = slice(end, end := end + int(batch.sizes[:, : DATA + 1].sum()))
                receptions.append(Reception(batch, grid[:, rows], times[rows], noise_powers, store))
        if cores and self._is_thread_safe:
            decoding = cores.submit(
                self._decode, receptions, self._begun[-1][2] if self._begun else None
            )
        else:
            self._decode(receptions, None)
        self._begun.append((arrival, receptions, decoding))

    def finish(self, feedback: Feedback, keep: int = 0) -> None:
        """Store and log all but so many rounds. Each one's longest burst sounds its links."""
        while len(self._begun) > keep:
            arrival, receptions, decoding = self._begun.popleft()
            if decoding:
                decoding.result()
            self._burst_count += len(arrival.parts)
            if not receptions:
                shares = (one for part in arrival.parts for one in part.what.shares[self.node])
                self._lost.append(np.ones(sum(share.block_count for share in shares), bool))
                continue
            longest = []
            for one in receptions:
                one.keep()
                self._lost.append(~one.passed)
                self._note(arrival, one, feedback)
                lengths = one.batch.sizes[:, DATA] * (one.batch.sizes[:, TRAINING] > 0)
                longest.append((lengths[at := int(lengths.argmax())], one, at))
            length, one, at = max(longest, key=itemgetter(0))
            if length:
                feedback.hear_burst(
                    one.batch.segments[at], one.fits.heard(at), one.batch.known_gain
                )

    def _decode(self, receptions: list[Reception], earlier: Future[None] | None) -> None:
        if earlier:  # which leaves the channels that these start from
            earlier.result()
        for one in receptions:
            one.decode(self._receiver(one.batch.waveform, one.batch.known_gain))

    def _note(self, arrival: Arrival, reception: Reception, feedback: Feedback) -> None:
        for at in self.log.wanted(reception.hears):
            part = reception.batch.parts[at]
            cast, share = part.what.cast, part.what.shares[self.node][0]
            csi = [
                arrival.csi[m, self.node] if cast.precoded else feedback.csi(m)
                for m in cast.senders
            ]
            self.log.add(arrival.round_start + part.start, share, reception.evidence(at, csi))


def _symbol_times(round_start: int, runs: list[Run], period: int) -> Floats:
    """Give the middle of each of the runs' symbols, counted in symbols."""
    starts, counts = np.array(runs).T
    skipped = (round_start + starts) / period - (counts.cumsum() - counts)
    return skipped.repeat(counts) + np.arange(0.5, counts.sum())
