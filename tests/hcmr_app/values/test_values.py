"""A job gives what plain Python would, or stops and names the type."""

import math
from collections import Counter, deque
from decimal import Decimal
from enum import IntEnum
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcmr_app import RunFailed, Stage
from hcmr_app.runtime.nodes import local
from hcmr_app.values.keys import hash_keys
from hcmr_app.values.kinds import Boxed

CASES = Path(__file__).parents[2] / "stored/cases"
MOMENT = np.datetime64


@pytest.mark.parametrize(
    ("job", "text", "expected"),
    [
        (
            "counter_values",
            "visits",
            {"ada": [("bread", 1), ("soup", 1), ("tea", 2)], "ben": [("soup", 3), ("tea", 1)]},
        ),
        ("ordered_dict_values", "visits", {"ada": "dish", "ben": "dish"}),
        ("namedtuple_values", "visits", {"ada": "bread", "ben": "soup"}),
        ("datetime64_key", "days", [3, 3]),
        ("datetime64_key", "days_missing", {"2024-03-01T00:00:00": 1, "NaT": 2}),
        ("negative_zero_key", "points", {"[0, 1]": 4}),
        ("set_key", "pairs", {"ada ben": 4}),
    ],
)
@pytest.mark.filterwarnings("ignore:The 'generic' unit")  # which the job's own NaT has
def test_stored_cases(wired, job, text, expected):
    pairs = wired(CASES / f"jobs/{job}.py", CASES / f"text/{text}.txt").pairs()
    if isinstance(expected, list):
        assert [count for _, count in pairs] == expected
    else:
        assert pairs == list(expected.items())


@pytest.mark.parametrize(
    "keys",
    [
        [[0.0, 1], [-0.0, 1.0], [False, True]],
        [np.array([0.0, 1]), np.array([-0.0, 1]), np.array([0, 1], "i1")],
        [{1, "a"}, frozenset({"a", 1.0})],
        [("a", {1}), ("a", frozenset({1}))],
        [b"a", bytearray(b"a")],
        [{"a": 1, "b": 2}, Counter(b=2, a=1), Counter(a=1, b=2, c=0)],
        [deque([1]), deque([1.0], maxlen=4)],
        [MOMENT("1960-01"), MOMENT("1960-01-01"), MOMENT("1960-01-01", "ns")],
        [(MOMENT("2020-01-01T00:00:00.5"), 1), (MOMENT("2020-01-01T00:00:00.5", "ns"), 1)],
        [np.array(["2020"], "M8[D]"), np.array(["2020"], "M8[ns]")],
        [np.timedelta64(1, "m"), np.timedelta64(60_000, "ms")],
        [MOMENT("NaT", "D"), MOMENT("NaT", "s")],
        [np.float32("nan"), np.float32("-nan")],
        [Decimal("NaN"), Decimal("NaN")],
        [[math.nan], [-math.nan]],
        [frozenset({math.nan}), {-math.nan}],
    ],
)
def test_equal_keys_are_one_group_and_keep_their_type(wired, write, keys):
    stage = Stage(
        lambda place, line: [(keys[place[1] % len(keys)], 1), ("other", 1)],
        lambda key, ones: [(sum(ones), type(key).__name__)],
    )
    pairs = wired(stage, write("in.txt", "x\n" * 30), scheme="mr").pairs()
    assert [count for count, _ in pairs] == [30, 30]
    assert {kind for _, kind in pairs} <= {"str", *(type(key).__name__ for key in keys)}


KEYS = st.recursive(
    st.sampled_from([0, 0.0, -0.0, 1, True, "a", "list", b"a", frozenset({1}), {1.0}]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.lists(inner, max_size=2).map(tuple)
        | st.dictionaries(st.sampled_from([0, 0.0, "a"]), inner, max_size=2)
    ),
    max_leaves=3,
)


@given(st.lists(KEYS, min_size=8, max_size=8))
def test_boxed_keys_are_equal_just_where_python_says_so(keys):
    boxes = list(map(Boxed, keys))
    hashes = hash_keys(boxes)
    for one, other in np.ndindex(8, 8):
        assert (boxes[one] == boxes[other]) == (keys[one] == keys[other])
        assert hashes[one] == hashes[other] or keys[one] != keys[other]


@pytest.mark.parametrize("processes", [1, 2])
def test_named_tuples_are_the_jobs_own_classes(wired, job_file, write, monkeypatch, processes):
    monkeypatch.setattr(local, "POOL_INPUT_BYTES", 0)
    source = """
        from collections import namedtuple
        from typing import NamedTuple

        class Short(NamedTuple):
            word: str

        class Long(namedtuple("Long", "word")):
            def loud(self):
                return self.word.upper()

        def map(key, line):
            yield 0, Long(line) if len(line) > 2 else Short(line)

        def reduce(key, words):
            yield key, [word.word if isinstance(word, Short) else word.loud() for word in words]
    """
    path = write("in.txt", "ab\ncde\n")
    assert wired(job_file(source), path, processes=processes).pairs() == [(0, ["ab", "CDE"])]
    edited = job_file(source.replace("upper", "title"))
    assert wired(edited, path).pairs() == [(0, ["ab", "Cde"])]


@pytest.mark.parametrize("pair", [lambda item: (item, 1), lambda item: (1, {"a": item})])
@pytest.mark.parametrize("item", [IntEnum("Mine", "A").A, type("Mine", (dict,), {})()])
def test_a_type_that_would_change_is_named(wired, write, pair, item):
    with pytest.raises(RunFailed, match="map gave an object of type Mine"):
        wired(Stage(lambda key, line: [pair(item)]), write("in.txt", "x"))


def test_a_partitions_hash_leaves_the_jobs_dicts_whole(wired, job_file, write):
    job = job_file("""
        from dataclasses import dataclass

        @dataclass(frozen=True)
        class Word:
            text: str

        PARTS = {Word("a"): 3}

        def map(key, line):
            yield line, "hash" in globals()

        def reduce(word, seen):
            yield word, any(seen)

        def partition(word, count):
            return PARTS[Word(word)] + hash(word) % 1
    """)
    assert wired(job, write("in.txt", "a\n" * 30)).pairs() == [("a", False)]


def test_what_cannot_even_be_copied_is_named(wired, write):
    with pytest.raises(RunFailed, match="map gave an object of type dict_keys"):
        wired(Stage(lambda key, line: [(line, {}.keys())]), write("in.txt", "x"))
