"""What a listener notes of its bursts for the report. Nothing here steers the link."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mac.ofdm.protocol.channels import csi_table, responses
from mac.ofdm.protocol.segment import Segment, Share
from phy import coding
from phy.arrays import Bytes, Complex, Floats
from phy.ofdm.pattern import slot_pattern
from phy.precoding.feedback import coefficients_of
from phy.precoding.precoders import KNOWS, NULLED
from phy.receiver.arrivals import arrivals
from phy.receiver.compare import mean_power
from phy.receiver.equaliser import Streams
from phy.receiver.evm import split_error
from phy.receiver.heard import Heard
from phy.sync.clock import Clock, FollowerClock

NULLED_KEPT, OTHERS_KEPT = 20, 6  # bursts, by each node; past that, half are dropped
FEW_NODES = 8  # more note about as many bursts in all
GOLDEN = (5**0.5 - 1) / 2  # its multiples fall evenly, and in step with no schedule
MEASURED_CELLS = 800
CONSTELLATION_POINTS = 600
SPLIT_EVERY = 2  # of the bursts whose error is measured, so many go by for one where it is split
ALWAYS_MEASURED = 3  # after so many of a kind, every third noted burst has its error measured


class Evidence(NamedTuple):
    """One burst at each stage of a listener."""

    segment: Segment
    csi: list[bytes]  # [sender], on which the burst relied
    grid: Complex  # [antenna, symbol, subcarrier]
    streams: Streams
    heard: Sequence[Heard]  # [antenna]
    symbols: Complex  # [data symbol, cell], of one layer
    sinr: Floats  # [data symbol, cell]
    decoded: Bytes
    passed: np.ndarray  # [block]
    noise_powers: Floats  # [antenna], in a cell while nobody sends


def _arrivals(burst: Evidence, node: int) -> dict[str, Any]:
    """What the first antenna's channels say of each kind of layer. Powers are over the noise."""
    (weights, hears, _), heard, noise = burst.streams, burst.heard[0], float(burst.noise_powers[0])
    cast, first_antenna = (
        burst.segment.cast,
        [one[: len(one) // len(burst.heard)] for one in burst.csi],
    )
    sounded = responses(coefficients_of(csi_table(first_antenna)), burst.segment.waveform.fft_size)
    together, apart, sent, ports, turns = arrivals(heard, weights, sounded)
    # What the listener was left to reject is no leak.
    nulled = (cast.roles.hears[:, cast.links[0].ravel().tolist().index(node)] & hears) == NULLED
    by_role = np.bincount(hears, together * (nulled | (hears != NULLED)), 3) / noise
    owners = cast.links[1] == np.array(cast.senders)[:, None]  # [sender, port]
    # Distortion follows each sender's whole power, and no null removes it.
    nulled_sent, ports = nulled @ sent, ports / noise
    links = owners @ ports
    turns = (owners @ turns)[links > 1]
    return {
        **dict(zip(("known", "wanted", "leak"), by_role.tolist(), strict=True)),
        "links": links.tolist(),
        "to_null": float(nulled @ apart) / noise,
        "leak_bias": float(nulled_sent @ heard.error_variances) / noise,
        "distortion": heard.distortion * float(links.sum()),
        "nulled_share": float(nulled_sent @ ports / (sent.sum(axis=0) @ ports + 1e-30)),
        "phase_errors_deg": abs(np.angle(turns[1:] * turns[:-1].conj(), deg=True)).ravel().tolist(),
    }


class _Sample:
    """Some of a run's bursts, evenly spread. Each one's `weight` says how many it stands for."""

    def __init__(self, limit: int, first: int = 0) -> None:
        self.limit, self.seen, self.taken, self.weight = limit, first, 0, 1
        self.kept: dict[int, dict[str, Any]] = {}  # by how many came before

    def takes(self, number: int) -> bool:
        return number * GOLDEN % 1 * self.weight < 1

    def keep(self, burst: dict[str, Any]) -> None:
        self.kept[self.seen - 1] = burst
        self.taken += 1
        if len(self.kept) >= self.limit:
            self.weight *= 2
            self.kept = {at: each for at, each in self.kept.items() if self.takes(at)}


class NodeNotes(NamedTuple):
    bursts: list[dict[str, Any]]  # their powers are over the noise
    constellations: list[dict[str, Any]]
    cfo_hz: float | None  # these two of a follower
    beacons: list[tuple[float, float, float]]  # as phy.sync.clock.Reading


class BurstLog:
    def __init__(self, node: int) -> None:
        self.node = node
        self._samples = _Sample(OTHERS_KEPT, node - 1), _Sample(NULLED_KEPT, node - 1)
        self.constellations: dict[str, dict[str, Any]] = {}  # one of each kind
        self.synchronisation = -1  # which one the times are counted from
        self._measured = 0

    def restart(self, node_count: int) -> None:
        self.synchronisation += 1
        for sample in self._samples:
            sample.weight = max(sample.weight, node_count // FEW_NODES)

    def notes(self, clock: Clock) -> NodeNotes:
        kept = [
            burst | {"weight": one.weight} for one in self._samples for burst in one.kept.values()
        ]
        notes = NodeNotes(kept, list(self.constellations.values()), None, [])
        if isinstance(clock, FollowerClock):
            return notes._replace(cfo_hz=clock.offset_hz, beacons=list(clock.readings))
        return notes

    def wanted(self, hears: Sequence[list[int]]) -> Iterator[int]:
        """Count bursts by their hears[burst][layer], and give each that is then to be added."""
        for at, roles in enumerate(hears):
            sample = self._samples[NULLED in roles]
            sample.seen += 1
            if sample.takes(sample.seen - 1):
                yield at

    def add(self, time: int, share: Share, burst: Evidence) -> None:
        sample = self._samples[NULLED in burst.streams.hears.tolist()]
        noted = {
            "synchronisation": self.synchronisation,
            "time": time,
            "listener": self.node,
            "mcs": share.mcs.name,
            "sinr_db": 10 * float(np.log10(burst.sinr[len(burst.sinr) // 2] + 1e-3).mean()),
            "samples": burst.grid.shape[1] * burst.segment.waveform.symbol_samples,
        }
        if sample.taken < ALWAYS_MEASURED or sample.taken % 3 == 1:
            noted |= self._errors(share, burst)
        sample.keep(noted | _arrivals(burst, self.node))

    @np.errstate(divide="ignore", invalid="ignore")  # A precoder may leave a subcarrier empty.
    def _errors(self, share: Share, burst: Evidence) -> dict[str, Any]:
        """Measure the error against the symbols that the first blocks must have been."""
        mcs, waveform, width = share.mcs, burst.segment.waveform, burst.symbols.shape[1]
        heard, noise = burst.heard[0], float(burst.noise_powers[0])
        blocks = -(-MEASURED_CELLS // coding.symbol_count(mcs.block_bytes, mcs))
        if not burst.passed[:blocks].all():
            return {}
        sent = coding.encode(burst.decoded[: blocks * mcs.block_bytes], mcs, seed=share.layer)
        rows, after = -(-len(sent) // width), burst.symbols.ravel()[: len(sent)]
        cells = heard.wanted_cells(waveform, burst.grid[0], burst.streams, rows)
        received, gains = (each.ravel()[: len(sent)] for each in cells)
        errors = (after - sent) * gains
        found: dict[str, Any] = {"error": mean_power(errors) / noise}
        found["evm"] = mean_power(errors) / (mean_power(gains) or math.nan)

        hears, count = burst.streams.hears.tolist(), min(CONSTELLATION_POINTS, len(sent))
        kind = "nulled" if NULLED in hears else "cancelled" if KNOWS in hears else "plain"
        if self.constellations.get(kind, {}).get("count", 0) < count:
            points = np.array([received[:count] / gains[:count], after[:count]]).tobytes()
            about = {"listener": self.node, "mcs": mcs.name, "kind": kind}
            self.constellations[kind] = about | {"count": count, "points": points}

        if burst.heard[1:]:  # combining antennas reshapes the noise, so only the EVM has a meaning
            return {"evm": found["evm"]}
        if self._measured % SPLIT_EVERY == 0 and (rows := len(sent) // width):
            pattern = slot_pattern(waveform, len(heard.channels))
            columns = pattern.data_columns.take(range(rows), axis=0, mode="wrap")
            arrived = burst.grid[0, -len(burst.symbols) :][:rows]
            grid = np.zeros_like(arrived)
            grid[np.arange(rows)[:, None], columns] = errors[: columns.size].reshape(rows, width)
            found["evm_parts"] = [x / noise for x in split_error(waveform, arrived, grid)]
        self._measured += 1
        return found
