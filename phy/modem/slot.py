"""One slot from bytes to bytes, for nodes that already share a clock."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phy import coding
from phy.arrays import Complex, Floats
from phy.coding.mcs import mcs_named
from phy.errors import BadInput
from phy.ofdm.symbols import Alignment, analyze, synthesize
from phy.ofdm.transmit import lay_out, sender_grid
from phy.ofdm.waveform import DEFAULT_WAVEFORM, Waveform
from phy.precoding import KNOWS, WANTS, Roles
from phy.radio.measured import MAX_ANTENNAS
from phy.receiver.equaliser import Streams
from phy.receiver.estimation import load_estimator
from phy.receiver.estimators import DEFAULT_ESTIMATOR
from phy.receiver.slot import SlotReceiver

type Payloads = Sequence[bytes] | Mapping[int, bytes]
_ON_TIME = Alignment(0)


@dataclass(frozen=True)
class SlotReception:
    """What one listener made of a slot. Several wanted streams follow one another."""

    payload: bytes | None = field(repr=False)
    """The wanted stream, or None if any of its blocks failed its CRC."""
    before: Complex = field(repr=False)
    """[QAM symbol]: what arrived at the first antenna, over the wanted stream's gain."""
    after: Complex = field(repr=False)
    """[QAM symbol]: the same, once the known streams are subtracted."""
    sinr: Floats = field(repr=False)
    """[QAM symbol]: the linear SINR that the decoder was given."""
    heard: Any = field(repr=False)
    """A `Heard`: the estimate of each sender's channel. With several antennas, one for each."""


class SlotModem:
    """Senders share out several streams at once, and each listener decodes those that it wants.

    On each subcarrier, listener k receives

        y_k = Σ_j Σ_m h[k, m] · w[j, m] · x_j + noise

    from the streams' QAM symbols x_j. It estimates each h[k, m], subtracts the streams that it
    knows, and takes those that are nulled as noise. This is the shuffle of Lampiris, Jiménez
    Zorrilla and Elia, "Mapping Heterogeneity Does Not Affect Wireless Coded MapReduce", III-B.

    Args:
        roles: who sends and hears each stream. Streams, senders and listeners count from 0.
        weights: w, as complex[stream, sender, subcarrier] or anything that broadcasts to it. A
            sender has unit power when the band's mean of Σ_j |w|² is 1; nothing limits it here.
        byte_counts: each stream's length, or one for all.
        mcs: each stream's MCS, or one for all.
        antennas: each sender's number, or one for all. `weights` then has a column for each
            antenna, sender by sender, and a sender's power is shared among its antennas.

    Here two senders each have a listener, who knows the other's stream:

    >>> roles = Roles(sends=np.eye(2), hears=[[WANTS, KNOWS], [KNOWS, WANTS]])
    >>> modem, payloads = SlotModem(roles, 1, byte_counts=3), [b"red", b"fox"]
    >>> heard = 0.5j * modem.modulate(0, payloads) + modem.modulate(1, payloads)
    >>> heard += np.random.default_rng(0).normal(0, 0.1, (len(heard), 2)) @ [1, 1j]
    >>> modem.demodulate(0, heard, noise_power=0.02, known={1: b"fox"}).payload
    b'red'

    And here one sender with two antennas sends two layers to a listener with two:

    >>> layers = Roles(sends=[[1], [1]], hears=[[WANTS], [WANTS]])
    >>> modem = SlotModem(layers, np.eye(2)[:, :, None], byte_counts=3, antennas=2)
    >>> heard = [[1, 0.5], [0.5j, 1]] @ modem.modulate(0, payloads)
    >>> modem.demodulate(0, heard, noise_power=0.001).payload
    b'redfox'
    """

    def __init__(
        self,
        roles: Roles,
        weights: ArrayLike,
        byte_counts: int | Sequence[int],
        mcs: str | Sequence[str] = "qpsk-1/2",
        waveform: Waveform = DEFAULT_WAVEFORM,
        estimator: Any = DEFAULT_ESTIMATOR,
        antennas: int | Sequence[int] = 1,
    ) -> None:
        self.waveform, self._estimator = waveform, load_estimator(estimator)
        self._sends, self._hears = (np.array(table, np.uint8, ndmin=2) for table in roles)
        count = len(self._sends)
        if len(self._hears) != count or not (self._hears == WANTS).any(axis=0).all():
            raise BadInput(
                f"roles.hears must be [{count} streams, listener], and each listener must want "
                f"at least one stream, but it is {self._hears.tolist()}"
            )
        counts = _spread("antennas", antennas, self._sends.shape[1:]).tolist()
        if not all(isinstance(each, int) and 1 <= each <= MAX_ANTENNAS for each in counts):
            raise BadInput(
                f"antennas must be whole numbers from 1 to {MAX_ANTENNAS}, not {antennas}"
            )
        self._nodes = np.repeat(range(len(counts)), counts).tolist()  # of each sending antenna
        given = _spread("weights", weights, (count, len(self._nodes), len(waveform.carriers)))
        self._weights = np.ascontiguousarray(given * self._sends[:, self._nodes, None], "c8")
        self._sizes = _spread("byte_counts", byte_counts, (count,)).tolist()
        if not all(isinstance(size, int) and size > 0 for size in self._sizes):
            raise BadInput(f"byte_counts must be whole numbers above 0, not {byte_counts}")
        self._mcs = [mcs_named(name) for name in _spread("mcs", mcs, (count,))]
        self._lengths = list(map(coding.symbol_count, self._sizes, self._mcs, strict=True))
        self._data_symbols = -(-max(self._lengths) // len(waveform.data_columns))

    def modulate(self, sender: int, payloads: Payloads) -> Complex:
        """Give one sender's complex64[sample], or [antenna, sample] if it has several.

        It reads `payloads[stream]` only of its own streams.
        """
        sender = _position("sender", sender, self._sends)
        streams = np.flatnonzero(self._sends[:, sender]).tolist()
        first, antennas = self._nodes.index(sender), self._nodes.count(sender)
        cells, weights = (
            self._cells(streams, payloads),
            self._weights[streams, first : first + antennas],
        )
        grids = sender_grid(self.waveform, first, len(self._nodes), cells, weights) / antennas**0.5
        return synthesize(self.waveform, grids if antennas > 1 else grids[0], _ON_TIME)[1]

    def demodulate(
        self,
        listener: int,
        samples: ArrayLike,
        noise_power: float,
        known: Payloads = (),
        alignment: Alignment = _ON_TIME,
    ) -> SlotReception:
        """Decode complex[sample] or [antenna, sample], which has `noise_power` a sample.

        The slot starts at the first sample, unless an `alignment` says otherwise. The listener
        reads `known[stream]` only of the streams that `roles` says it knows.
        """
        waveform, senders = self.waveform, range(len(self._nodes))
        hears = self._hears[:, _position("listener", listener, self._hears)].copy()
        samples, rows = np.asarray(samples), waveform.training_symbols(len(senders))
        rows += self._data_symbols
        needed, antennas = rows * waveform.symbol_samples, np.atleast_2d(samples)
        if (
            antennas.ndim != 2
            or antennas.shape[1] < needed
            or not 0 < len(antennas) <= MAX_ANTENNAS
        ):
            raise BadInput(
                f"this slot takes {needed} samples in a row, at each of 1 to {MAX_ANTENNAS} "
                f"antennas, not {samples.shape}"
            )
        if not 0 < noise_power < np.inf:
            raise BadInput(f"noise_power must be above 0, not {noise_power}")
        cells = self._cells(np.flatnonzero(hears == KNOWS).tolist(), known)
        streams, grid = (
            Streams(self._weights, hears, cells),
            analyze(waveform, antennas, alignment, rows),
        )
        cell_noise = noise_power * len(waveform.carriers) / waveform.fft_size
        symbols, sinrs, heard = SlotReceiver(waveform, self._estimator).receive(
            grid, np.arange(float(rows)), senders, streams, cell_noise, self._nodes
        )

        payload, passed, points = b"", True, []
        for stream, after, sinr in zip(
            np.flatnonzero(hears == WANTS).tolist(), symbols, sinrs, strict=True
        ):
            data, blocks = coding.decode(
                after, sinr, self._sizes[stream], self._mcs[stream], stream
            )
            payload, passed = payload + data.tobytes(), passed and bool(blocks.all())
            alone = streams._replace(hears=WANTS * (np.arange(len(hears)) == stream))
            received, gains = heard[0].wanted_cells(waveform, grid[0], alone, self._data_symbols)
            before = np.divide(received, gains, np.zeros_like(gains), where=gains != 0)
            points.append([each.flat[: self._lengths[stream]] for each in (before, after, sinr)])
        before, after, sinr = map(np.concatenate, zip(*points, strict=True))
        estimates = heard if samples.ndim == 2 else heard[0]
        return SlotReception(payload if passed else None, before, after, sinr, estimates)

    def _cells(self, streams: list[int], payloads: Payloads) -> Complex:
        held = payloads if isinstance(payloads, Mapping) else dict(enumerate(payloads))
        symbols = []
        for stream in streams:
            data = np.frombuffer(held.get(stream, b""), np.uint8)
            if len(data) != self._sizes[stream]:
                raise BadInput(
                    f"stream {stream} needs {self._sizes[stream]} bytes, not {len(data)}"
                )
            symbols.append(coding.encode(data, self._mcs[stream], stream))
        return lay_out(self.waveform, symbols, self._data_symbols)


def _spread(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise BadInput(f"{name} must fit the shape {shape}, not {np.shape(values)}") from None


def _position(name: str, position: int, table: np.ndarray) -> int:
    if position not in range(table.shape[1]):
        raise BadInput(f"{name}s count from 0 to {table.shape[1] - 1}, so there is no {position}")
    return int(position)
