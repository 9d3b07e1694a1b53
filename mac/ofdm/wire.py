"""The bulky parts of control messages: numbers at seven bits a byte, deflated where that pays."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import numpy as np

from mac.ofdm.messages import Ask, Burst, Probe, Survey
from mac.slots import Piece, Slot, Stream
from phy.arrays import Indices
from phy.precoding.feedback import pack, unpack

type Link = tuple[int, int]  # sender, listener

MASKED_NODES = 21  # among so few, a set of nodes is shorter as a mask than as a list
AHEAD_STEP_SAMPLES = 512
_DEFLATED, _MASKED = 1, 2


class _Writer(list[int]):
    def __init__(self, node_count: int = 0) -> None:
        self.masked = node_count <= MASKED_NODES

    def nodes(self, nodes: Sequence[int]) -> None:
        self += [sum(1 << node - 1 for node in nodes)] if self.masked else [len(nodes), *nodes]

    def finish(self) -> bytes:
        plain = bytearray()
        for number in self:
            while number > 127:
                plain.append(number & 127 | 128)
                number >>= 7
            plain.append(number)
        deflated = zlib.compress(plain, wbits=-15) if len(plain) > 100 else plain
        flags = _DEFLATED * (len(deflated) < len(plain)) + _MASKED * self.masked
        return bytes([flags, *min(plain, deflated, key=len)]) if plain else b""


class _Reader:
    def __init__(self, message: bytes) -> None:
        flags, body = sum(message[:1]), message[1:]
        self.masked = flags & _MASKED
        self.left: list[int] = []
        number = shift = 0
        for byte in zlib.decompress(body, wbits=-15) if flags & _DEFLATED else body:
            number, shift = number | (byte & 127) << shift, shift + 7
            if byte < 128:
                self.left.append(number)
                number = shift = 0
        self.left.reverse()
        self.number = self.left.pop

    def numbers(self, count: int) -> list[int]:
        return [self.number() for _ in range(count)]

    def nodes(self) -> tuple[int, ...]:
        return _unmasked(self.number()) if self.masked else tuple(self.numbers(self.number()))


@lru_cache(maxsize=4096)
def _unmasked(mask: int) -> tuple[int, ...]:
    return tuple(bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1)


def write_bursts(bursts: Iterable[Burst], node_count: int) -> bytes:
    out = _Writer(node_count)
    for data_symbols, mcs, slot in bursts:
        out += 2 * len(mcs) + bool(slot), data_symbols, *mcs
        for stream in slot.streams if slot else ():
            out.nodes(stream.senders)
            out.append(2 * len(stream.pieces) + bool(stream.nulled))
            if stream.nulled:
                out.nodes(stream.nulled)
            for piece in stream.pieces:
                whole = len(piece.spans) == 1 and piece.spans[0][0] == 0
                out += piece.value, 2 * piece.to + whole
                if whole:
                    out.append(piece.size)
                    continue
                out.append(len(piece.spans))
                end = 0
                for start, stop in piece.spans:
                    out += 2 * abs(start - end) + (start < end), stop - start
                    end = stop
    return out.finish()


def read_bursts(message: bytes) -> Iterator[Burst]:
    reader = _Reader(message)
    while reader.left:
        count, opens = divmod(reader.number(), 2)
        data_symbols, mcs = reader.number(), tuple(reader.numbers(count))
        slot = Slot(tuple(_read_stream(reader) for _ in mcs)) if opens else None
        yield Burst(data_symbols, mcs, slot)


def _read_stream(reader: _Reader) -> Stream:
    senders = reader.nodes()
    count, has_nulls = divmod(reader.number(), 2)
    nulled = reader.nodes() if has_nulls else ()
    pieces = []
    for _ in range(count):
        value, (to, whole), end = reader.number(), divmod(reader.number(), 2), 0
        spans = [(0, reader.number())] if whole else []
        for _ in range(0 if whole else reader.number()):
            gap, back = divmod(reader.number(), 2)
            start = end - gap if back else end + gap
            end = start + reader.number()
            spans.append((start, end))
        pieces.append(Piece(value, to, tuple(spans)))
    return Stream(senders, tuple(pieces), nulled)


def write_survey(survey: Survey, node_count: int) -> bytes:
    out = _Writer(node_count)
    if survey.probes or survey.asks or survey.forget:
        out += 2 * len(survey.probes) + survey.forget, survey.ageing, survey.phase_variance
    for senders, listeners in survey.probes:
        out.nodes(senders)
        out.nodes(listeners)
    for listener, senders, fine, ahead in survey.asks:
        out += 2 * listener + fine, ahead // AHEAD_STEP_SAMPLES
        out.nodes(senders)
    return out.finish()


def read_survey(message: bytes) -> Survey:
    if not message:
        return Survey()
    reader = _Reader(message)
    (count, forget), ageing, phase = divmod(reader.number(), 2), reader.number(), reader.number()
    probes = tuple(Probe(reader.nodes(), reader.nodes()) for _ in range(count))
    asks = []
    while reader.left:
        (listener, fine), ahead = divmod(reader.number(), 2), reader.number() * AHEAD_STEP_SAMPLES
        asks.append(Ask(listener, reader.nodes(), bool(fine), ahead))
    return Survey(probes, tuple(asks), ageing, phase, bool(forget))


def write_changes(links: Sequence[Link], changes: Indices, node_count: int) -> tuple[bytes, ...]:
    """Encode the [link, rail] changes of links that are sorted by listener, and then by sender."""
    out = _Writer(node_count)
    for listener in sorted({listener for _, listener in links}):
        out.append(listener)
        out.nodes([sender for sender, to in links if to == listener])
    return (out.finish(), pack(changes)) if links else ()


@lru_cache(maxsize=2)  # nodes in one process read each broadcast once
def read_changes(names: bytes, message: bytes) -> dict[Link, bytes]:
    """Give the bytes of each link's int64[rail] change."""
    reader, links = _Reader(names), []
    while reader.left:
        listener = reader.number()
        links += [(sender, listener) for sender in reader.nodes()]
    return dict(zip(links, map(bytes, unpack(message, len(links))), strict=True))


def write_losses(lost: Sequence[np.ndarray]) -> bytes:
    """Encode whether each [burst][block] was lost, as the lengths of runs. The first is good."""
    out = _Writer()
    flags = np.concatenate([[False], *lost, [False]])
    out += np.diff(np.flatnonzero(flags[1:] != flags[:-1]), prepend=0).tolist()
    return out.finish()


def read_losses(message: bytes, block_count: int) -> np.ndarray:
    """Give whether each [block] of a report's bursts was lost."""
    runs = _Reader(message).left[::-1]
    runs.append(block_count - sum(runs))
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs)
