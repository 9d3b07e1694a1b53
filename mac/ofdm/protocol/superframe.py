"""A superframe: the rounds that one command describes, and the encoding of that command.

The command says only what nodes cannot expect. A piece is taken to go on from where its value's
last one ended, for as many bytes, and CSI is the change since the last. The description is
MessagePack, deflated against the earlier ones, so what repeats from wave to wave costs little.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO
from itertools import batched
from typing import NamedTuple

from msgspec import msgpack

from mac.ofdm.protocol.channels import csi_table, no_csi
from mac.ofdm.protocol.layout import RoundLayout, waveform_of
from mac.ofdm.protocol.messages import Burst, Link, Round, Rules, Sounding
from mac.ofdm.protocol.segment import Progress, Segment
from mac.slots import Piece, Slot, SlotShape, Stream
from phy.precoding.feedback import pack, unpack

REMEMBERED_BYTES = 16_384  # of earlier descriptions
_RAW = -15  # deflate with no header


@dataclass(frozen=True, eq=False)
class Superframe:
    """A command as every node has read it, with what they keep in mind for the next."""

    rounds: Sequence[RoundLayout] = ()
    csi: dict[Link, bytes] = field(default_factory=dict)  # all that has been passed on
    progress: Progress | None = None  # of the last burst's slot
    last_spans: dict[int, tuple[int, int]] = field(default_factory=dict)  # end and size, by value
    descriptions: bytes = b""


FIRST = Superframe()  # what comes before the first command of a synchronisation


class _Description(NamedTuple):
    """Like things stand together, since they deflate better so."""

    rules: Rules
    rounds: list[tuple[int, Sounding | None]]  # each one's count of bursts
    links: list[Link]  # whose CSI has changed
    shapes: list[SlotShape]  # [burst]; empty where a slot goes on
    layer_counts: list[tuple[int, ...]]  # [burst]
    mcs: list[tuple[int, ...]]  # [burst]
    data_symbols: list[int]  # [burst]; negative where it has no training
    values: list[int]  # [piece], each less the one before
    spans: list[list[int]]  # [piece], the surprises in each span's start and size


def encode(
    before: Superframe, rules: Rules, rounds: Sequence[Round], csi: Mapping[Link, bytes]
) -> tuple[bytes, ...]:
    links = sorted(link for link in csi if csi[link] != before.csi.get(link))
    bursts = [burst for one in rounds for burst in one.bursts]
    counts = [(len(one.bursts), one.sounding) for one in rounds]
    told = _Description(rules, counts, links, [], [], [], [], [], [])
    last_spans, last_value = before.last_spans.copy(), 0
    for data_symbols, layer_counts, mcs, slot, trained in bursts:
        told.shapes.append(slot.shape if slot else ())
        told.layer_counts.append(layer_counts)
        told.mcs.append(mcs)
        told.data_symbols.append(data_symbols if trained else -data_symbols)
        for piece in (p for stream in slot.streams for p in stream.pieces) if slot else ():
            told.values.append(piece.value - last_value)
            told.spans.append([])
            last_value = piece.value
            for start, stop in piece.spans:
                end, size = last_spans.get(piece.value, (0, 0))
                told.spans[-1] += start - end, stop - start - size
                last_spans[piece.value] = stop, stop - start
    deflater = zlib.compressobj(9, wbits=_RAW, zdict=before.descriptions)
    deflated = deflater.compress(msgpack.encode(told)) + deflater.flush()
    old = csi_table(_earlier_csi(before, rules, links))
    return deflated, pack(csi_table([csi[link] for link in links]) - old)


def _earlier_csi(before: Superframe, rules: Rules, links: list[Link]) -> list[bytes]:
    return [before.csi.get(link) or no_csi(rules.antennas, *link) for link in links]


@lru_cache(maxsize=2)  # nodes in one process read each command once
def decode(before: Superframe, deflated: bytes, changes: bytes) -> Superframe:
    text = zlib.decompressobj(_RAW, before.descriptions).decompress(deflated)
    told = msgpack.decode(text, type=_Description)
    last_spans, value = before.last_spans.copy(), 0
    values, surprises = iter(told.values), iter(told.spans)

    def read_piece(to: int) -> Piece:
        nonlocal value
        value, spans = value + next(values), []
        for skipped, grown in batched(next(surprises), 2, strict=True):
            end, size = last_spans.get(value, (0, 0))
            spans.append((end + skipped, end + skipped + size + grown))
            last_spans[value] = spans[-1][1], size + grown
        return Piece(value, to, tuple(spans))

    waveform, progress, segments = waveform_of(*told.rules.waveform), before.progress, []
    bursts = zip(told.data_symbols, told.layer_counts, told.mcs, strict=True)
    for shape, (symbols, layer_counts, mcs) in zip(told.shapes, bursts, strict=True):
        streams = [Stream(s.senders, tuple(map(read_piece, s.wanted_by)), s.nulled) for s in shape]
        slot = Slot(tuple(streams)) if streams else None
        progress = Progress.start(slot) if slot else progress
        assert progress
        burst = Burst(abs(symbols), layer_counts, mcs, slot, symbols > 0)
        segments.append(Segment(progress, burst, waveform, told.rules.antennas))
        progress = segments[-1].after
    rounds = []
    for count, sounding in told.rounds:
        rounds.append(RoundLayout(told.rules, segments[:count], sounding))
        del segments[:count]

    old = _earlier_csi(before, told.rules, told.links)
    table = csi_table(old)
    new = BytesIO((table + unpack(changes, len(table))).tobytes())
    csi = before.csi | {link: new.read(len(was)) for link, was in zip(told.links, old, strict=True)}
    descriptions = (before.descriptions + text)[-REMEMBERED_BYTES:]
    return Superframe(rounds, csi, progress, last_spans, descriptions)
