"""A superframe: the rounds that one command describes, and the encoding of that command.

The command says only what nodes cannot expect. A piece is taken to go on from where its value's
last one ended, for as many bytes. A value is counted from its listener's last, and CSI is the
change since the last. The description is MessagePack, deflated against the earlier ones, so what
repeats from wave to wave costs little.
"""

import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO
from itertools import islice
from typing import NamedTuple

from msgspec import msgpack

from mac.ofdm.protocol.channels import csi_table, no_csi
from mac.ofdm.protocol.layout import RoundLayout, waveform_of
from mac.ofdm.protocol.messages import Burst, Link, Round, Rules, Sounding
from mac.ofdm.protocol.segment import Progress, Segment
from mac.slots import Piece, Slot, Stream, StreamShape
from phy.precoding.feedback import pack, unpack

REMEMBERED_BYTES = 16_384  # of earlier descriptions
OWN_CODE_BYTES = 1000  # a longer column pays for a Huffman code of its own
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
    stream_counts: list[int]  # [burst]; 0 where a slot goes on
    streams: list[list[StreamShape]]  # [place in a slot][slot that has such a place]
    data_symbols: list[int]  # [burst]; negative where it has no training
    layer_counts: list[int]  # [stream of each burst]
    mcs: list[int]  # [layer]
    values: list[int]  # [piece], each less its listener's last
    span_counts: list[int]  # [piece]
    skipped: list[int]  # [span], the surprise in its start
    grown: list[int]  # [span], and in its size


def _describe(
    before: Superframe, rules: Rules, rounds: Sequence[Round], links: list[Link]
) -> _Description:
    told = _Description._make([rules, [], links, *([] for _ in _Description._fields[3:])])
    last_spans, last_values = before.last_spans.copy(), defaultdict[int, int](int)
    for bursts, sounding in rounds:
        told.rounds.append((len(bursts), sounding))
        for burst in bursts:
            streams = burst.slot.streams if burst.slot else ()
            told.stream_counts.append(len(streams))
            told.streams.extend([] for _ in streams[len(told.streams) :])
            told.data_symbols.append(burst.data_symbols * (1 if burst.trained else -1))
            told.layer_counts.extend(burst.layer_counts)
            told.mcs.extend(burst.mcs)
            for column, stream in zip(told.streams, streams, strict=False):
                column.append(stream.shape)
                for piece in stream.pieces:
                    told.values.append(piece.value - last_values[piece.to])
                    told.span_counts.append(len(piece.spans))
                    last_values[piece.to] = piece.value
                    for start, stop in piece.spans:
                        end, size = last_spans.get(piece.value, (0, 0))
                        told.skipped.append(start - end)
                        told.grown.append(stop - start - size)
                        last_spans[piece.value] = stop, stop - start
    return told


def encode(
    before: Superframe, rules: Rules, rounds: Sequence[Round], csi: Mapping[Link, bytes]
) -> tuple[bytes, ...]:
    links = sorted(link for link in csi if csi[link] != before.csi.get(link))
    columns = list(map(msgpack.encode, _describe(before, rules, rounds, links)))
    deflater = zlib.compressobj(9, wbits=_RAW, zdict=before.descriptions)
    deflated = deflater.compress(bytes([0x90 + len(columns)]))  # the array's header
    for column in columns:
        deflated += deflater.compress(column)
        deflated += deflater.flush(zlib.Z_BLOCK) if len(column) > OWN_CODE_BYTES else b""
    deflated += deflater.flush()
    old = csi_table(_earlier_csi(before, rules, links))
    return deflated, pack(csi_table([csi[link] for link in links]) - old)


def _earlier_csi(before: Superframe, rules: Rules, links: list[Link]) -> list[bytes]:
    return [before.csi.get(link) or no_csi(rules.antennas, *link) for link in links]


@lru_cache(maxsize=2)  # nodes in one process read each command once
def decode(before: Superframe, deflated: bytes, changes: bytes) -> Superframe:
    text = zlib.decompressobj(_RAW, before.descriptions).decompress(deflated)
    told = msgpack.decode(text, type=_Description)
    last_spans, last_values = before.last_spans.copy(), defaultdict[int, int](int)
    pieces = zip(told.values, told.span_counts, strict=True)
    surprises = zip(told.skipped, told.grown, strict=True)

    def read_piece(to: int) -> Piece:
        (step, count), spans = next(pieces), []
        value = last_values[to] = last_values[to] + step
        for skipped, grown in islice(surprises, count):
            end, size = last_spans.get(value, (0, 0))
            spans.append((end + skipped, end + skipped + size + grown))
            last_spans[value] = spans[-1][1], size + grown
        return Piece(value, to, tuple(spans))

    waveform, progress, segments = waveform_of(*told.rules.waveform), before.progress, []
    columns = list(map(iter, told.streams))
    layer_counts, mcs = iter(told.layer_counts), iter(told.mcs)
    for count, symbols in zip(told.stream_counts, told.data_symbols, strict=True):
        shape = map(next, columns[:count])
        streams = [Stream(s.senders, tuple(map(read_piece, s.wanted_by)), s.nulled) for s in shape]
        slot = Slot(tuple(streams)) if streams else None
        progress = Progress.start(slot) if slot else progress
        assert progress
        counts = tuple(islice(layer_counts, len(progress.offsets)))
        burst = Burst(abs(symbols), counts, tuple(islice(mcs, sum(counts))), slot, symbols > 0)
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
