"""Which bytes of which values their receivers still lack."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from operator import itemgetter

from mac.slots import Piece, Span, Values


class Ledger:
    def __init__(self, pieces: Iterable[Piece] = ()) -> None:
        """Enter pieces, which must not overlap, as missing."""
        self.spans: dict[int, list[Span]] = {}  # by value id: sorted, apart and never empty
        for value, (start, stop) in sorted((p.value, span) for p in pieces for span in p.spans):
            spans = self.spans.setdefault(value, [])
            spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, stop))

    def __contains__(self, value: int) -> bool:
        return value in self.spans

    def open(self, value: int, size: int) -> None:
        """Enter a whole value as missing."""
        self.close(value)
        if size:
            self.spans[value] = [(0, size)]

    def close(self, value: int) -> None:
        self.spans.pop(value, None)

    def strike(self, piece: Piece) -> int:
        """Strike a piece off, and return how many of its bytes were missing."""
        spans = self.spans.get(piece.value, [])
        struck = 0
        for start, stop in piece.spans:
            if spans and spans[0][0] == start and stop < spans[0][1]:  # the usual case: in order
                spans[0] = stop, spans[0][1]
                struck += stop - start
                continue
            first = bisect_right(spans, start, key=itemgetter(1))
            last = bisect_left(spans, stop, key=itemgetter(0))
            if first < last:
                struck += sum(min(high, stop) - max(low, start) for low, high in spans[first:last])
                ends = (spans[first][0], start), (stop, spans[last - 1][1])
                spans[first:last] = [(low, high) for low, high in ends if low < high]
        if not spans:
            self.close(piece.value)
        return struck

    def byte_count(self) -> int:
        return sum(stop - start for spans in self.spans.values() for start, stop in spans)

    def pieces(self, values: Values) -> list[Piece]:
        """List what is missing and has a holder, as one piece a value."""
        return [
            Piece(value, values[value].to, tuple(spans))
            for value, spans in sorted(self.spans.items())
            if values[value].holders
        ]


def whole(values: Values) -> Ledger:
    """Make the ledger of a shuffle that has not begun."""
    ledger = Ledger()
    for number, value in values.items():
        ledger.open(number, value.size)
    return ledger
