"""Users' own jobs."""

import random
import re
import sys
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from hcmr_app import BadInput, RunFailed, Stage
from hcmr_app.runtime.nodes import local

WORDS = """
def map(key, line, shortest=1):
    for word in set(line.split()):
        if len(word) >= shortest:
            yield word, 1

def reduce(word, ones):
    yield word, sum(ones)

combine = reduce
"""


def words(key, line):
    return ((word, 1) for word in line.split())


def add(key, values):
    yield key, sum(values)


def lines_with(prose, shortest=1):
    lines = prose.read_text("utf-8").splitlines()
    return Counter(word for line in lines for word in set(line.split()) if len(word) >= shortest)


def test_a_file_with_a_parameter_that_iterates_over_a_set(wired, job_file, prose):
    result = wired(job_file(WORDS), prose, params={"shortest": "4"})
    assert dict(result.pairs()) == lines_with(prose, 4)


@pytest.mark.parametrize(
    ("job", "params", "message"),
    [
        (WORDS, {"shortes": "4"}, "Did you mean 'shortest'"),
        (WORDS, {"shortest": "four"}, "shortest must be int, not 'four'"),
        (WORDS.replace("=1", ""), {}, "--param shortest=VALUE"),
        (WORDS.replace("map(", "mapper("), {}, "has no map"),
        ("def map(key, value):\n  yield (", {}, r"job\.py, line 2 is not valid Python"),
        ("\nx = 1\nimport no_such_module", {}, r"no_such_module.* at .*job\.py, line 2"),
        ("input_format = 'edge'", {}, "Did you mean 'edges'"),
    ],
    ids=range(7),
)
def test_a_flawed_job_is_refused(wired, job_file, prose, job, params, message):
    with pytest.raises(BadInput, match=message):
        wired(job_file(job), prose, params=params)


def test_a_mistyped_job_name(wired, prose):
    with pytest.raises(BadInput, match="Did you mean 'wordcount'"):
        wired("word-count", prose)


def test_keys_and_values_keep_their_types(wired, write):
    keys = [7, 2.5, "a\tb\n", b"\xff", (1, ("x",)), [1, [2]], {"k": (1,)}, None, np.arange(3)]

    def map(place, line):
        return ((key, {"key": key, "line": place[1]}) for key in keys)

    def reduce(key, values):
        assert {repr(value["key"]) for value in values} == {repr(key)}
        yield key, sorted(value["line"] for value in values)

    pairs = wired(Stage(map, reduce), write("in.txt", "x\n" * 40)).pairs()
    assert sorted(repr(key) for key, _ in pairs) == sorted(repr(key) for key in keys)
    assert all(lines == list(range(1, 41)) for _, lines in pairs)


def test_a_combiner_may_change_the_type_and_saves_bytes(wired, prose):
    def lengths(key, line):
        return ((word[0], len(word)) for word in line.split())

    def combine(letter, sizes):
        yield letter, np.array([sum(sizes), len(sizes)])

    def mean(letter, totals):
        yield letter, sum(totals)[0] / sum(totals)[1]

    combined = wired(Stage(lengths, mean, combine=combine), prose)
    plain = wired(Stage(lengths, lambda key, sizes: [(key, sum(sizes) / len(sizes))]), prose)
    assert combined.pairs() == plain.pairs()
    assert combined.report["delivered_bytes"] < plain.report["delivered_bytes"]


def test_floats_add_up_alike_in_every_scheme(wired, prose):
    def terms(place, line):
        yield place[1] % 3, random.Random(line).uniform(-1, 1) * 10 ** (place[1] % 17)

    sums = [wired(Stage(terms, add), prose, scheme=s).pairs() for s in ("mr", "hcmr", "packed")]
    assert sums[0] == sums[1] == sums[2]


def test_a_partitioner_picks_the_part(wired, prose, tmp_path):
    stage = Stage(words, add, partition=lambda word, count: len(word) % count)
    parts = wired(stage, prose, tmp_path / "out").parts
    sizes = [{line.index("\t") for line in p.read_text("utf-8").splitlines()} for p in parts]
    assert sizes == [set(), {1}, {2}, {3}, {4}, {5}, {6}]


def test_each_stage_reads_the_one_before(wired, prose, counts):
    result = wired([Stage(words, add), Stage(lambda word, count: [(count, 1)], add)], prose)
    assert dict(result.pairs()) == Counter(count for _, count in counts)
    stages = result.report["stages"]
    assert sum(stage["delivered_bytes"] for stage in stages) == result.report["delivered_bytes"]
    assert all(stage["airtime_parts_s"]["payload"] > 0 for stage in stages)


def test_iteration_stops_on_what_a_stage_gave(wired, write):
    def stages(data, limit: int):
        pairs = yield Stage(words, add)
        while max(value for _, value in pairs) < limit:
            pairs = yield Stage(lambda key, value: [(key, 2 * value)])

    result = wired(stages, write("in.txt", "a a b"), params={"limit": "9"})
    assert (result.pairs(), result.report["stage_count"]) == ([("a", 16), ("b", 8)], 4)


@pytest.mark.parametrize("redundancy", [{}, {"gamma1": 1, "gamma2": 1}])
def test_a_random_map_is_stopped_before_the_shuffle(wired, prose, tmp_path, capsys, redundancy):
    stage = Stage(lambda key, line: [("sum", random.random())], add)
    with pytest.raises(RunFailed, match=r"not deterministic.*Seed random numbers"):
        wired(stage, prose, tmp_path / "out", progress=True, **redundancy)
    assert "shuffle" not in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


@pytest.fixture(params=[1, 2], ids=["one process", "pool"])
def processes(request, monkeypatch):
    monkeypatch.setattr(local, "POOL_INPUT_BYTES", 0)
    return request.param


def test_an_exception_shows_the_users_line_and_the_record(wired, job_file, write, processes):
    job = job_file("""
        from fractions import Fraction

        def map(key, line):
            yield "total", Fraction(line)

        def reduce(key, values):
            yield key, sum(values)
    """)
    with pytest.raises(RunFailed) as caught:
        wired(job, write("in.txt", "1\n2\nthree\n4\n"), processes=processes)
    cause, record = str(caught.value).splitlines()
    assert "ValueError" in cause
    assert cause.endswith('job.py, line 4, in map: yield "total", Fraction(line)')
    assert record.endswith("in.txt, line 3: 'three'")


@pytest.mark.parametrize(
    ("stage", "message"),
    [
        (
            Stage(words, lambda key, values: [(key, 1 / 0)]),
            r"(?s)ZeroDiv.*The key was 'one'.*\[1\]",
        ),
        (Stage(lambda key, line: [line]), r"(?s)yield \(key, value\) pairs.*line 1: 'one'"),
        (Stage(lambda key, line: [(1, object())]), "map gave an object of type object"),
        (Stage(words, lambda key, values: [(key, iter(values))]), "reduce gave an object"),
        (Stage(words, partition=lambda key, count: count), "from 0 to count - 1"),
        (Stage(lambda key, line: sys.exit()), "raised SystemExit"),
    ],
    ids=range(6),
)
def test_other_flaws_are_explained(wired, write, stage, message):
    with pytest.raises(RunFailed, match=message):
        wired(stage, write("in.txt", "one"))


def test_a_job_may_import_a_module_beside_it(wired, job_file, write, prose, processes):
    write("beside.py", WORDS)
    job = job_file("from beside import map, reduce")
    assert dict(wired(job, prose, processes=processes).pairs()) == lines_with(prose)
    assert "beside" not in sys.modules


def test_a_job_gets_its_own_helper_not_a_schemes_of_the_same_name(wired, job_file, write, prose):
    write("schemes/utils.py", "SHORTEST = 1")
    write("utils.py", "SHORTEST = 5")
    scheme = write("schemes/mine.py", "import utils\nplace = lambda shares: [({1, 2}, 1)]")
    job = job_file("import utils" + WORDS.replace("=1", "=utils.SHORTEST"))
    result = wired(job, prose, scheme=scheme, speeds=[1, 1], redundancy=2)
    assert dict(result.pairs()) == lines_with(prose, 5)


def test_a_job_that_cannot_be_pickled_stays_in_one_process(wired, prose, counts, processes):
    lock = threading.Lock()
    stage = Stage(lambda key, line: lock and words(key, line), add)
    assert wired(stage, prose, processes=processes).pairs() == counts


def test_the_manuals_examples(wired, write, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[3] / "docs/jobs.md").read_text("utf-8")
    long_words, descent, script = re.findall(r"(?s)```python\n(.*?)```", manual)
    book = write("book.txt", "Alice Wonderland wonderland Dormouse\n" * 12)
    counted = wired(write("long_words.py", long_words), book, params={"shortest": "10"})
    assert counted.pairs() == [("wonderland", 24)]
    x = 40 * np.tile(np.eye(7), (4, 1))
    fitted = wired(write("descent.py", descent), np.column_stack([x, x @ np.arange(7)]))
    assert [w.item() for _, w in fitted.pairs()] == pytest.approx(range(7))
    monkeypatch.chdir(tmp_path)
    exec(script, names := {})
    assert dict(names["result"].pairs())["Alice"] == 12


def test_a_value_counts_as_it_was_when_it_was_yielded(wired, write):
    def prefixes(key, line):
        seen, total = [], np.zeros(1, int)
        for word in line.split():
            seen.append(word)
            total += len(word)
            yield word, (seen, total)

    def running(word, values):
        found = {}
        for seen, total in values:
            found[" ".join(seen)] = int(total[0])
            yield word, found

    result = wired(Stage(prefixes, running), write("a.txt", "a bb a\n"))
    assert list(result.pairs()) == [
        ("a", {"a": 1}),
        ("a", {"a": 1, "a bb a": 4}),
        ("bb", {"a bb": 3}),
    ]


def test_a_fraction_is_refused_for_a_whole_parameter(wired, write):
    with pytest.raises(BadInput, match=r"iterations must be int, not 1\.5"):
        wired("pagerank", write("edges.txt", "a b\nb a\n"), params={"iterations": 1.5})
