"""What a job's functions are given, and what is made of what they give."""

import math
import os
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from hcmr_app import RunFailed, Stage
from hcmr_app.runtime.nodes import local

CASES = Path(__file__).parents[2] / "stored/cases/jobs"
SEEDED = (CASES / "hash_partition.py").read_text()
NAN = math.nan


def read_counts(out):
    rows = (
        row.split("\t")
        for part in out.glob("part-*")
        for row in part.read_text("utf-8").splitlines()
    )
    return sorted((word, int(count)) for word, count in rows)


def in_order(wired, path, values):
    """Give the values as `combine` sees them in one chunk, and as `reduce` does."""

    def listed(key, seen):
        yield key, repr(seen)

    def map(key, line):
        return ((0, value) for value in values)

    stages = Stage(map, combine=listed), Stage(map, listed)
    return [wired(stage, path).pairs()[0][1] for stage in stages]


@pytest.fixture
def pool_starts_midway(monkeypatch):
    """As it does when the first chunks have taken long."""
    paced = local.LocalNetwork.paced

    def late(network, stage, batches, size_bytes):
        yield from batches[:3]
        yield from paced(network, stage, batches[3:], math.inf)

    monkeypatch.setattr(local.LocalNetwork, "paced", late)


def test_a_hash_partition_on_thirty_books(shared, wired, write, tmp_path, pool_starts_midway):
    books = write("books.txt", (shared / "samples/alice.txt").read_bytes() * 30)
    wired(CASES / "hash_partition.py", books, tmp_path / "out", processes=2, scheme="mr")
    counts = read_counts(tmp_path / "out")
    assert (len(counts), dict(counts)["the"]) == (5298, 45210)


def test_a_hash_partition_keeps_each_key_whole(wired, prose, counts, pool_starts_midway):
    assert wired(CASES / "hash_partition.py", prose, processes=2, scheme="mr").pairs() == counts


def test_a_partition_that_no_rule_can_mend_is_refused(wired, prose, tmp_path, pool_starts_midway):
    here = os.getpid()
    stage = Stage(
        lambda key, line: [("lines", 1)], partition=lambda key, count: int(os.getpid() == here)
    )
    with pytest.raises(RunFailed, match="sent the key 'lines' to parts 0 and 1"):
        wired(stage, prose, tmp_path / "out", processes=2, scheme="mr")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("call", ["hash(", "str.__hash__("])
def test_a_hash_partition_survives_resuming(run_hcmr, write, prose, counts, tmp_path, call):
    dying = """
import os
counted, plain_reduce = [], reduce

def reduce(key, values):
    counted.append(key)
    if len(counted) == 400 and os.environ["PYTHONHASHSEED"] == "1":
        os._exit(9)
    return plain_reduce(key, values)
"""
    job, out = write("job.py", SEEDED.replace("hash(", call) + dying), tmp_path / "out"
    command = "run", job, prose, "--out", out, "--radio=wired", "--set=processes=1", "--resume"
    ends = [run_hcmr(*command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"]
    assert [end.returncode for end in ends] == [9, 0]
    assert read_counts(out) == counts


def test_a_partition_reaches_hash_through_the_users_other_functions(wired, write, tmp_path):
    def spread(key):
        return hash((key, None))

    stage = Stage(
        lambda key, line: [(word, 1) for word in line.split()],
        partition=lambda key, count: spread(key) % count,
    )
    path = write("in.txt", "a b c d e f g h")
    parts = wired(stage, path, tmp_path / "out").parts
    # Checkpoints rely on these places, in every process and every release.
    words = ["".join(part.read_text().split()[::2]) for part in parts]
    assert ",".join(words) == "bg,,cf,h,de,a,"


def test_combine_gets_its_values_ascending(wired):
    assert wired(CASES / "combine_order.py", CASES / "floats.txt").pairs()[0][1] == -7.0


def test_a_nan_leaves_the_other_values_ascending(wired):
    result = wired(CASES / "nan_value_median.py", CASES / "nan_mixed.txt")
    numbers = (CASES / "nan_mixed.txt").read_text().replace("nan", "").split()
    assert result.pairs() == [("x", sorted(map(float, numbers)))]


@pytest.mark.parametrize(
    "values",
    [
        [-7.0, -0.5, 0.25, 3, 1e9],
        [1.0, 2.0, 3.0, NAN, NAN],
        [(1.0, "b"), (2.0, "a"), (NAN, "a")],
        [np.float32(1), np.float32(2), np.float32(NAN)],
        [(-2, 1), (-1, 300), (200, 0)],
        [-1, 2, "a", None],
    ],
    ids=range(6),
)
def test_combine_and_reduce_see_one_order(wired, write, values):
    mixed = [*values[-1:], *values[1:-1][::-1], values[0]]
    assert in_order(wired, write("in.txt", "x"), mixed) == [repr(values)] * 2


def test_every_nan_is_one_key(wired, prose):
    stage = Stage(lambda key, line: [((float("nan"), 1), 1)], lambda key, ones: [(0, sum(ones))])
    assert wired(stage, prose).pairs() == [(0, 600)]


def test_a_dict_stands_for_its_pairs(wired):
    expected = sorted(Counter((CASES / "two.txt").read_text().split()).items())
    assert wired(CASES / "map_returns_dict.py", CASES / "two.txt").pairs() == expected
    stage = Stage(reduce=lambda key, values: {"ab": 1}, combine=lambda key, values: {"cd": 2})
    assert wired(stage, CASES / "two.txt").pairs() == [("ab", 1)]


@pytest.mark.parametrize("given", [("to", "be"), [b"to"], [{"a": 1, "b": 2}], [{1, 2}]], ids=str)
@pytest.mark.parametrize("hook", ["map", "combine", "reduce"])
def test_what_merely_has_two_items_is_no_pair(wired, hook, given):
    with pytest.raises(RunFailed, match=rf"{hook} must .*yield \(key, value\) pairs"):
        wired(Stage(**{hook: lambda key, value: given}), CASES / "two.txt")
