import pytest
from hypothesis import given
from hypothesis import strategies as st

from phy.errors import BadInput
from phy.modem.byte_stream import Joiner, Splitter

DATA = bytes(range(95))


def frames(data=DATA):
    return Splitter(10).split(data, ended=True)


def join(payloads):
    """None stands for a damaged frame."""
    joiner = Joiner()
    parts = [joiner.take(each) if each else joiner.note_damaged() for each in payloads]
    return b"".join(filter(None, parts)), joiner.loss()


def test_the_header_is_as_the_manual_says():
    assert Splitter(4).split(b"abcde", ended=True) == [
        b"hs\x11\xcd\0\0\0\0\1\0\0\0abcd",  # the CRC-32 of abcd is ed82cd11
        b"hs\x11\xcd\1\0\0\0\0\0\0\0e",
    ]


@given(st.lists(st.binary(max_size=40)), st.binary(max_size=40), st.integers(0, 200))
def test_any_pieces_come_back_whole_whatever_size_was_expected(pieces, last, expected):
    splitter = Splitter(7, expected)
    payloads = [payload for piece in pieces for payload in splitter.split(piece, ended=False)]
    ending = splitter.split(last, ended=True)
    assert join(payloads + ending) == (b"".join(pieces) + last, None)
    assert join(payloads + ending[:-1])[1]


@given(st.sets(st.integers(0, 9), min_size=1, max_size=9))
def test_every_missing_frame_is_counted_wherever_it_was(lost):
    data, loss = join([each for number, each in enumerate(frames()) if number not in lost])
    assert data == bytes(byte for byte in DATA if byte // 10 not in lost)
    assert loss.startswith(f"{'at least ' * (9 in lost)}{len(lost)} of 10 frames")


def test_a_known_size_counts_an_end_that_had_not_been_read():
    assert "at least 8 of 10" in join(Splitter(10, 95).split(DATA[:20], ended=False))[1]


def test_streams_may_follow_each_other():
    other = frames(DATA[::-1])
    assert join(frames() + frames() + other) == (DATA + DATA + DATA[::-1], None)
    assert "at least 10 of 20" in join(frames()[:5] + other[5:])[1]
    assert "at least 12 of 20" in join(frames()[:5] + frames()[2:5])[1]


def test_a_damaged_frame_counts_once_even_if_it_was_a_whole_stream():
    assert "1 of 10" in join([*frames()[:3], None, *frames()[4:]])[1]
    assert "1 of 11" in join([*frames(), None])[1]
    assert "1 of 11" in join([None, *frames()])[1]


def test_no_frames_and_foreign_frames_are_not_an_empty_stream():
    assert join(frames(b"")) == (b"", None)
    assert join([]) == (b"", "0 frames were found")
    assert join([b"straight from phy.modulate"])[1].startswith("1 of the frames did not come")


def test_a_frame_must_carry_something():
    with pytest.raises(BadInput, match="not 0"):
        Splitter(0)
