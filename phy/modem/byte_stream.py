"""A stream of bytes as numbered frames, so that the far end can count what it missed.

Each frame's payload starts with `HEADER`: the mark `hs`, the stream's tag, the frame's number from
0, and how many frames are known to follow. Only a stream's last frame has none to follow.

>>> payloads = Splitter(frame_bytes=4).split(b"ten bytes!", ended=True)
>>> joiner = Joiner()
>>> [joiner.take(payload) for payload in payloads[::2]]
[b'ten ', b's!']
>>> joiner.loss()
'1 of 3 frames is missing'
"""

import struct
import zlib

from phy.errors import BadInput

HEADER = struct.Struct("<2sHII")
MAX_FRAME_BYTES = 1_000_000
_MARK = b"hs"
_NUMBERS = 2**32


class Splitter:
    """Cuts one stream into payloads for `phy.modulate`."""

    def __init__(self, frame_bytes: int, expected_bytes: int = 0) -> None:
        """`expected_bytes` of the whole stream, if known, lets a lost end be counted in full."""
        if not 1 <= frame_bytes <= MAX_FRAME_BYTES:
            raise BadInput(f"a frame carries 1 to {MAX_FRAME_BYTES:,} bytes, not {frame_bytes:,}")
        self._frame_bytes = frame_bytes
        self._expected_bytes = expected_bytes
        self._number = 0
        self._tag = 0

    def split(self, data: bytes, ended: bool) -> list[bytes]:
        """Payloads for all of `data`. The end of a stream takes a frame even if there is none."""
        size = self._frame_bytes
        if not self._number:
            self._tag = zlib.crc32(data[:size]) & 0xFFFF
        self._expected_bytes -= len(data)
        later = 0 if ended else max(-(-self._expected_bytes // size), 1)
        starts = range(0, len(data) or ended, size)
        payloads = []
        for index, start in enumerate(starts, 1):
            following = min(len(starts) - index + later, _NUMBERS - 1)
            header = HEADER.pack(_MARK, self._tag, self._number % _NUMBERS, following)
            payloads.append(header + data[start : start + size])
            self._number += 1
        return payloads


class Joiner:
    """Takes the payloads of one stream or of several in turn, and counts the frames left out."""

    def __init__(self) -> None:
        self._received = 0
        self._missing = 0
        self._exact = True
        self._foreign = 0
        self._tag: int | None = None
        self._next_number = 0
        self._following = 0  # as the latest frame promised
        self._damaged = 0  # since the latest frame

    def take(self, payload: bytes) -> bytes:
        """The stream's bytes in a frame that passed its check."""
        if len(payload) < HEADER.size or not payload.startswith(_MARK):
            self._foreign += 1
            return b""
        _, tag, number, following = HEADER.unpack_from(payload)
        skipped = (number - self._next_number) % _NUMBERS
        if self._following and tag == self._tag and skipped < _NUMBERS // 2:
            self._missing += skipped
        else:  # another stream, or the same one again
            self._missing += max(self._following + number, self._damaged)
            self._exact &= not self._following
        self._tag, self._next_number, self._following = tag, number + 1, following
        self._received += 1
        self._damaged = 0
        return payload[HEADER.size :]

    def note_damaged(self) -> None:
        """A frame failed its check. That may be the only trace of a short stream."""
        self._damaged += 1

    @property
    def missing(self) -> int:
        """Frames that are lost whatever comes next."""
        return self._missing + self._damaged

    def loss(self) -> str | None:
        """What is missing if the samples end here, or None if nothing is."""
        missing = self._missing + max(self._following, self._damaged)
        if missing:
            exact = self._exact and not self._following and not self._damaged
            return (
                f"{'' if exact else 'at least '}{missing} of {missing + self._received} frames"
                f" {'is' if missing == 1 else 'are'} missing"
                + (", the end among them" if self._following else "")
            )
        if self._foreign:
            return f"{self._foreign} of the frames did not come from hcmr modulate"
        return None if self._received else "0 frames were found"
