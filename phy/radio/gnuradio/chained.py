"""Media that put a user's blocks between each node and another medium.

A chain sees its node's whole sample stream, as it would in a live radio: zeros while the node is
silent, and what the antenna hears between windows. It gives each sample back a fixed latency
later. As a radio's driver would, these media hide that latency by asking for sends earlier and
by handing over windows later, so a sample keeps its place on the node's clock. Of a long gap
in which nothing is queued, it sees only the end.
"""

import math
import threading
from abc import ABC, abstractmethod
from typing import Protocol

import numpy as np

from phy.arrays import Complex
from phy.radio.interface import Capture, RadioInfo
from phy.radio.medium import Medium
from phy.radio.scenario import Scenario

_STEP_SAMPLES = 2**17  # the most that time moves at once, which bounds memory
_LONG_GAP_SAMPLES = 4 * _STEP_SAMPLES
_SLACK = 2  # samples by which a foreseen clock reading may be out


class Chains(Protocol):
    """One chain for each antenna of each node."""

    latency_samples: int

    def push(self, node: int, samples: Complex) -> Complex:
        """Take a stream's next samples, and give as many from `latency_samples` before."""

    def close(self) -> None: ...


class _Chained(ABC):
    """Passes on to the inner medium whatever a direction leaves alone."""

    def __init__(self, inner: Medium, scenario: Scenario, chains: Chains, latency: int) -> None:
        self.inner = inner
        self._scenario = scenario
        self.chains = chains
        self._latency = latency
        self._nodes = list(scenario.oscillators)
        self._lock = threading.Lock()

    def info(self) -> RadioInfo:
        info = self.inner.info()
        return info._replace(lead_samples=info.lead_samples + self._latency)

    def antennas(self, node: int) -> int:
        return len(self._scenario.ports[node])

    def now(self, node: int) -> int:
        return self.inner.now(node)

    def send(self, node: int, start: int, samples: Complex) -> bool:
        return self.inner.send(node, start, samples)

    def capture(self, node: int, start: int, count: int) -> bool:
        return self.inner.capture(node, start, count)

    def close(self) -> None:
        self.chains.close()
        self.inner.close()

    @abstractmethod
    def _prepare(self, node: int, reading: int) -> None:
        """Queue what the inner medium needs before a node's clock there reaches `reading`."""

    @abstractmethod
    def _due_readings(self, node: int) -> list[int]:
        """When, on the inner medium's clock, each piece of a node's queued work begins."""

    @abstractmethod
    def _resume(self) -> None:
        """Take up every node's stream at the inner medium's present."""

    def _silence(self, node: int, count: int) -> Complex:
        antennas = self.antennas(node)
        return np.zeros((antennas, count) if antennas > 1 else count, np.complex64)

    def _step(self, node: int, until: int) -> tuple[int, list[Capture]]:
        """Move the inner medium toward `until`. Gives how far, and the node's captures."""
        if until - (now := self.inner.now(node)) > _LONG_GAP_SAMPLES:
            clock, time_at = self._scenario.clock, self._scenario.time_at
            due = [time_at(n, reading) for n in self._nodes for reading in self._due_readings(n)]
            idle_until = min([until, *(math.floor(clock(node, time)) for time in due)])
            if idle_until - now > _LONG_GAP_SAMPLES:
                captures = self.inner.collect(node, reached := idle_until - _STEP_SAMPLES)
                self._resume()
                return reached, captures
        until = min(until, self.inner.now(node) + _STEP_SAMPLES)
        if until >= self.inner.now(node):
            time = self._scenario.time_at(node, until)
            for each in self._nodes:
                self._prepare(each, math.floor(self._scenario.clock(each, time)))
        return until, self.inner.collect(node, until)


class TransmitChains(_Chained):
    """The transmitter is on only during the node's sends, whatever the chain gives between them."""

    direction = "transmit"

    def __init__(self, inner: Medium, scenario: Scenario, chains: Chains) -> None:
        super().__init__(inner, scenario, chains, chains.latency_samples + _SLACK)
        self._lead = self.info().lead_samples
        self._resume()
        self._sends: dict[int, list[tuple[int, Complex]]] = {node: [] for node in self._nodes}

    def send(self, node: int, start: int, samples: Complex) -> bool:
        with self._lock:
            if start < max(self.now(node) + self._lead, self._fed[node]):
                return False
            self._sends[node].append((int(start), np.array(samples, np.complex64)))
            return True

    def collect(self, node: int, until: int) -> list[Capture]:
        with self._lock:
            reached, captures = self._step(node, until)
            while reached < until:
                reached, more = self._step(node, until)
                captures += more
            return captures

    def _due_readings(self, node: int) -> list[int]:
        return [start - self._lead for start, _ in self._sends[node]]

    def _resume(self) -> None:
        self._fed = {node: self.inner.now(node) + self._lead for node in self._nodes}

    def _prepare(self, node: int, reading: int) -> None:
        first, last = self._fed[node], reading + self._lead
        if last <= first:
            return
        stream, is_on = self._silence(node, count := last - first), np.zeros(last - first, bool)
        first_out = first - self.chains.latency_samples
        for start, samples in self._sends[node]:
            in_stream, in_send = _overlap(first, count, start, samples)
            stream[..., in_stream] += samples[..., in_send]
            is_on[_overlap(first_out, count, start, samples)[0]] = True
        shaped = self.chains.push(node, stream)
        edges = np.flatnonzero(np.diff(is_on, prepend=False, append=False))
        for on, off in edges.reshape(-1, 2).tolist():
            self.inner.send(node, first_out + on, shaped[..., on:off])
        self._fed[node] = last
        self._sends[node] = [
            (start, samples)
            for start, samples in self._sends[node]
            if start + samples.shape[-1] > first_out + count
        ]


class ReceiveChains(_Chained):
    """Every node listens to the inner medium without a break, and windows are cut afterwards."""

    direction = "receive"
    _BEHIND = 4 * _SLACK  # samples before the present, up to which the inner medium has answered

    def __init__(self, inner: Medium, scenario: Scenario, chains: Chains) -> None:
        super().__init__(inner, scenario, chains, chains.latency_samples + self._BEHIND)
        self._resume()
        self._windows: dict[int, list[Capture]] = {node: [] for node in self._nodes}

    def now(self, node: int) -> int:
        return self._now[node]

    def capture(self, node: int, start: int, count: int) -> bool:
        with self._lock:
            if start < self.now(node):
                return False
            self._windows[node].append(Capture(int(start), self._silence(node, count)))
            return True

    def collect(self, node: int, until: int) -> list[Capture]:
        with self._lock:
            while self.now(node) < until:
                captures = self._step(node, until + self._latency)[1]
                self._heard[node] += [c.samples for c in captures if c.start >= self._now[node]]
                for each in self._nodes:
                    self._listen(each)
            windows = self._windows[node]
            self._windows[node] = [w for w in windows if _end(w) > until]
            return [w for w in windows if _end(w) <= until]

    def _due_readings(self, node: int) -> list[int]:
        return [w.start for w in self._windows[node] if _end(w) > self._now[node]]

    def _resume(self) -> None:
        for node in self._nodes:
            self.inner.collect(node, self.inner.now(node) - 1)  # drops what came before a gap
        self._queued = {node: self.inner.now(node) for node in self._nodes}
        self._heard = {node: [self._silence(node, self._BEHIND)] for node in self._nodes}
        self._now = {node: self.inner.now(node) - self._latency for node in self._nodes}

    def _prepare(self, node: int, reading: int) -> None:
        """One window ends in time to be collected. A short one keeps the next from being late."""
        for edge in (reading - _SLACK, reading + _SLACK):
            if edge > (start := self._queued[node]):
                self.inner.capture(node, start, edge - start)
                self._queued[node] = edge

    def _listen(self, node: int) -> None:
        """Pass what a node has heard through its chain, into its windows."""
        reading, first = self.inner.now(node), self._now[node]
        if not (count := reading - self._latency - first):
            return
        captures = self.inner.collect(node, reading - 1)  # which moves no time
        heard = np.concatenate(
            self._heard[node] + [capture.samples for capture in captures], axis=-1
        )
        shaped = self.chains.push(node, heard[..., :count])
        for window in self._windows[node]:
            in_stream, in_window = _overlap(first, count, *window)
            window.samples[..., in_window] = shaped[..., in_stream]
        self._heard[node], self._now[node] = [heard[..., count:]], first + count


def _end(window: Capture) -> int:
    return window.start + window.samples.shape[-1]


def _overlap(start: int, count: int, other_start: int, other: Complex) -> tuple[slice, slice]:
    """What two spans share, counted from the start of each."""
    first = max(start, other_start)
    last = max(min(start + count, other_start + other.shape[-1]), first)
    return slice(first - start, last - start), slice(first - other_start, last - other_start)
