import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from hcmr_app.inputs.datasets import Lines, Pairs

SHARES = st.lists(st.floats(0.01, 1), min_size=1, max_size=9)


def records(chunks):
    return [record for chunk in chunks for record in zip(*chunk.records(), strict=True)]


@given(st.lists(st.text("ab é\n\x0c\u2028", max_size=60), min_size=1, max_size=3), SHARES)
def test_every_line_is_in_one_chunk_with_its_file_and_number(texts, shares):
    lines, expected = Lines("text"), []
    for index, text in enumerate(texts):
        lines.append(f"file{index}", [text.encode()])
        split = text.removesuffix("\n").split("\n") if text else []
        expected += [((f"file{index}", number), line) for number, line in enumerate(split, 1)]
    assert sorted(records(lines.split(shares))) == expected


@given(st.integers(0, 200), SHARES)
def test_every_pair_is_in_one_chunk(count, shares):
    pairs = [(number, [number]) for number in range(count)]
    assert sorted(records(Pairs(pairs, 0).split(shares))) == pairs


def test_chunks_of_sorted_input_are_alike_and_of_their_planned_size():
    lines = Lines("bytes")
    lines.append("sorted", [b"".join(b"%06d\n" % number for number in range(200_000))])
    shares = [1 / 2, 1 / 3, 1 / 6]
    for share, chunk in zip(shares, lines.split(shares), strict=True):
        keys, values = chunk.records()
        numbers = np.array(values, int)
        assert [line - 1 for _, line in keys] == numbers.tolist()
        np.testing.assert_allclose(np.bincount(numbers // 20_000), share * 20_000, rtol=0.01)


def test_a_sample_draws_lines_by_their_bytes():
    lines = Lines("bytes")
    lines.append("alternating", [(b"a\n" + b"b" * 5 + b"\n") * 10_000])
    assert abs(lines.sample(2500).count(b"a") / 2500 - 1 / 4) < 0.03
