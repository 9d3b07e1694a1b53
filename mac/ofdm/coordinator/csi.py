"""Sounding and CSI feedback: what the coordinator knows of the channels, and what to ask next."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable

import numpy as np

from mac.ofdm.coordinator.air import Air
from mac.ofdm.coordinator.estimators import Estimates
from mac.ofdm.protocol.cast import Antennas, Cast, ports_of
from mac.ofdm.protocol.channels import responses
from mac.ofdm.protocol.layout import RoundLayout
from mac.ofdm.protocol.messages import (
    AHEAD_STEP_SAMPLES,
    CsiRequest,
    Link,
    Probe,
    Sounding,
    ratio_of,
)
from mac.slots import SlotShape
from phy.arrays import Floats, Indices
from phy.kernels.jit import kernel
from phy.ofdm.waveform import Waveform, senders_in_a_symbol
from phy.precoding.feedback import MODES, coefficients_of, unpack

NULL_TOLERANCE = 0.15  # of the noise and distortion: the change for which a null's CSI is renewed
RATE_TOLERANCE = 0.006  # of a link's power: the change for which its strength is renewed
UNKNOWN_LIFETIME = 10_000  # of a null's CSI, until the Doppler has been measured
SKETCH = Waveform(64)  # whose subcarriers are enough to judge any waveform's


def needs_fine_csi(shape: SlotShape) -> bool:
    """Say whether senders null together. A lone one's listeners mostly reject for themselves."""
    return any(stream.nulled and stream.senders[1:] for stream in shape)


class Needs:
    """The links that a stretch of time will use. Tables are [listener, sender], by node number."""

    def __init__(self, node_count: int) -> None:
        self.samples, self._moments = np.zeros((2, node_count + 1, node_count + 1))
        self.fine = np.zeros(self.samples.shape, bool)  # for nulls

    def add(self, links: tuple | np.ndarray, fine: bool, time: float, samples: float) -> Needs:
        self.samples[links] += samples
        self._moments[links] += samples * time
        self.fine[links] |= fine
        return self

    @property
    def times(self) -> np.ndarray:
        """The mean time of each link's use."""
        return self._moments / (self.samples + 1e-9)


class Csi:
    """The feedback since a synchronisation. Tables are [listener, sender], by node number.

    Those of paths are by port number instead.
    """

    def __init__(self, air: Air, estimates: Estimates) -> None:
        self.air, self.estimates = air, estimates
        self.renewal_samples = 0  # spent on probes and feedback, after each first sounding
        self.restart((1,) * air.node_count)

    def restart(self, antennas: Antennas) -> None:
        square, paths = (len(antennas) + 1,) * 2, (sum(antennas) + 1,) * 2
        self.ports = ports_of(antennas)
        self.paths = np.zeros((*paths, 2 * MODES), np.int64)  # I and Q of each mode
        self.path_sketches = np.zeros((*paths, len(SKETCH.carriers)), np.complex64)
        self.path_powers = np.zeros(paths)
        self.known = np.zeros(square, bool)
        self.is_whole = False  # every link is known
        self.powers = np.zeros(square)  # over the noise
        self.errors = np.zeros(square)  # over the power, at the time that each was predicted for
        self.times = np.zeros(square)
        self.probed = np.zeros(square)
        self.first_error = 0.0  # of a typical link in the first sounding
        self.void = True  # all must be measured afresh, whatever the clock says
        self.answered = 0  # the start of the last round whose feedback has come
        self._promised = np.zeros(square)  # these two count the requests not yet answered
        self._fine = np.zeros(square, bool)
        self._requests: dict[int, deque[tuple[int, CsiRequest]]] = defaultdict(deque)

    @property
    def awaited(self) -> bool:
        return any(self._requests[node] for node in self.air.control.alive)

    @property
    def all_links(self) -> np.ndarray:
        present = np.zeros(len(self.known), bool)
        present[list(self.air.synchronised & self.air.control.alive)] = True
        return np.outer(present, present) & ~np.eye(len(present), dtype=bool)

    def lifetime(self, fine: bool) -> float:
        """Give the age at which CSI is worth renewing."""
        if fine and self.estimates.medians.fading is None:
            return UNKNOWN_LIFETIME
        tolerance = NULL_TOLERANCE * self.estimates.floor if fine else RATE_TOLERANCE
        return math.sqrt(tolerance) / (self.estimates.doppler + 1e-20)

    def errors_at(self, links: tuple, time: float) -> Floats:
        """Give some links' errors at a time, over their powers."""
        tables = self.errors, self.times, self.probed
        return _aged(*tables, *links, float(time), self.estimates.doppler)

    def fresh_errors(self, ageing: float) -> Floats:
        """Give all links' errors as they will be once renewed, if a burst then adds `ageing`."""
        return np.minimum(self.errors, 2 * self.first_error) + ageing

    def plan_full_sounding(self, start: int, time: float, fine: bool) -> Sounding:
        """Have every link fed back as it will be at `time`."""
        links = self.all_links
        return self._plan(start, Needs(len(links) - 1).add(links, fine, time, 1), links, links)

    def plan_sounding(self, start: int, needs: Needs, later: Needs | None) -> Sounding | None:
        """Request what would be stale. A prediction for `later` needs a probe before the latest."""
        if self.void:
            return self.plan_full_sounding(start, start, fine=True)
        asked = self._stale(needs)
        probed = asked | self._stale(later) if later else asked
        return self._plan(start, needs, asked, probed) if probed.any() else None

    def _stale(self, needs: Needs) -> np.ndarray:
        lifetimes = np.where(needs.fine, self.lifetime(True), self.lifetime(False))
        is_stale = (abs(needs.times - self._promised) > lifetimes) | (needs.fine & ~self._fine)
        return is_stale & self.known & (needs.samples > 0)

    def _plan(self, start: int, needs: Needs, asked: np.ndarray, probed: np.ndarray) -> Sounding:
        requests, times = [], needs.times
        for listener in np.flatnonzero(asked.any(axis=1)).tolist():
            for fine in False, True:
                senders = np.flatnonzero(asked[listener] & (needs.fine[listener] == fine)).tolist()
                if senders:
                    ahead = max(
                        round((times[listener, senders].mean() - start) / AHEAD_STEP_SAMPLES), 0
                    )
                    requests.append(CsiRequest(listener, tuple(senders), fine, ahead))
                    self._promised[listener, senders] = start + ahead * AHEAD_STEP_SAMPLES
                    self._fine[listener, senders] = fine
        forget, self.void = self.void, False
        statistics = self.estimates.medians._replace(distortion=None, phase_walk=None).encode()
        return Sounding(self._probes(probed), tuple(requests), statistics, forget)

    def _probes(self, links: np.ndarray) -> tuple[Probe, ...]:
        """Let senders share a symbol, unless one must hear another."""
        most = senders_in_a_symbol(self.air.waveform.prefix_samples)
        probes: list[tuple[set[int], set[int]]] = []
        for sender in np.flatnonzero(links.any(axis=0)).tolist():
            wanted = set(np.flatnonzero(links[:, sender]).tolist())
            for senders, listeners in probes:
                has_room = sum(len(self.ports[node]) for node in (*senders, sender)) <= most
                if has_room and sender not in listeners and not wanted & senders:
                    senders.add(sender)
                    listeners |= wanted
                    break
            else:
                probes.append(({sender}, wanted))
        return tuple(Probe(tuple(sorted(senders)), tuple(sorted(to))) for senders, to in probes)

    def expect(self, start: int, layout: RoundLayout) -> None:
        """Note what a round has requested."""
        requests = layout.sounding.requests
        self.air.counts["soundings"] += bool(requests)
        self.renewal_samples += layout.probes_end * bool(self.answered)
        for request in requests:
            self._requests[request.listener].append((start, request))
        # Listeners may have taken a late sender's silence for a channel.
        self.void |= start in self.air.late_starts

    def learn(self, listener: int, message: bytes) -> None:
        start, request = self._requests[listener].popleft()
        links = listener, list(request.senders)
        antennas = self.ports[listener]
        triples = [(m, a, b) for m in request.senders for a in antennas for b in self.ports[m]]
        senders, rows, columns = np.array(triples).T
        self.paths[rows, columns] += unpack(message[1:], len(rows))
        channels = coefficients_of(self.paths[rows, columns])
        self.path_sketches[rows, columns] = responses(channels, SKETCH.fft_size)
        self.path_powers[rows, columns] = powers = np.square(np.abs(channels)).sum(axis=1)
        self.powers[links] = np.bincount(senders, powers)[links[1]] / len(antennas)
        self.errors[links] = ratio_of(message[0])
        self.times[links] = start + request.ahead_steps * AHEAD_STEP_SAMPLES
        if self.known[links].any():  # fine CSI is passed on as well
            self.renewal_samples += self.air.control_samples(len(message) * (1 + request.fine))
        self.probed[links] = start
        self.answered, self.known[links] = start, True
        self.is_whole = np.count_nonzero(self.known) == len(self.ports[1:]) * len(self.ports[2:])

    def of(self, casts: Iterable[Cast]) -> dict[Link, bytes]:
        """Give the CSI that these slots' precoders need."""
        links = {(m, k) for c in casts if c.precoded for m in c.senders for k in c.listeners}
        return {link: self.link(*link).tobytes() for link in links}

    def link(self, sender: int, listener: int) -> Indices:
        """Give its [listener's antenna, port, I or Q] CSI."""
        rows, columns = self.ports[listener], self.ports[sender]
        return self.paths[rows.start : rows.stop, columns.start : columns.stop]


@kernel
def _aged(
    errors: Floats,
    meant: Floats,
    probed: Floats,
    listeners: Indices,
    senders: Indices,
    time: float,
    doppler: float,
) -> Floats:
    """A prediction that is held past the time that it was `meant` for goes stale.

    The part of its error that comes from looking ahead also grows, with the square of the reach.
    """
    aged = np.empty((len(listeners), len(senders)))
    for row, column in np.ndindex(aged.shape):
        link = listeners[row, 0], senders[column]
        error, reach = errors[link], meant[link] - probed[link]
        held, ahead = (doppler * (time - meant[link])) ** 2, min(error, (doppler * reach) ** 2)
        grown = ahead * ((time - probed[link]) / (reach + 1)) ** 2
        error += min(grown, error + 2 * math.sqrt(error * held)) - ahead + held
        aged[row, column] = error / (1 + error / 2)
    return aged
