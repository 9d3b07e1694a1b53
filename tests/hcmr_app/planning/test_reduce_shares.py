from collections import Counter
from fractions import Fraction

import pytest
from hypothesis import given
from scipy.optimize import linprog

from hcmr_app import Stage
from hcmr_app.generate import write_sort_records
from mac.schemes import SCHEME_NAMES
from mac.schemes.validator import validate
from mac.wired.port import WiredPort
from phy.errors import BadInput
from tests.mac.harness import any_speeds, placed

LOPSIDED = {"k1": 4, "gamma1": "3/4", "k2": 4, "gamma2": "1/4"}


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    path = tmp_path_factory.mktemp("records") / "records.txt"
    write_sort_records(path, 1_000_000)
    return path


def joined(result):
    return b"".join(part.read_bytes() for part in result.parts)


def in_order(path):
    return b"".join(sorted(path.read_bytes().splitlines(keepends=True)))


@pytest.mark.parametrize(
    ("scheme", "cluster", "load", "shares"),
    [
        ("packed", {}, "1/11", ["3/11"] * 3 + ["1/22"] * 4),
        ("hcmr", {}, "1/11", ["3/11"] * 3 + ["1/22"] * 4),
        ("adaptive", {}, "1/11", ["3/11"] * 3 + ["1/22"] * 4),
        ("packed", LOPSIDED, "1/16", ["1/4"] * 4 + ["0"] * 4),
        ("nullfree", LOPSIDED, "1/16", ["1/4"] * 4 + ["0"] * 4),
    ],
)
def test_a_run_measures_the_best_shares_load(wired, records, scheme, cluster, load, shares):
    report = wired("sort", records, scheme=scheme, reduce_shares="best", **cluster).report
    assert (report["load"], report["reduce_shares"]) == (load, shares)
    sent_bytes = report["measurements"]["sent_bytes"]
    assert sent_bytes / report["intermediate_bytes"] == pytest.approx(Fraction(load), rel=0.1)


@given(any_speeds(max_denominator=1))
def test_no_shares_beat_the_best(cluster):
    placement = placed("packed", reduce_shares="best", **cluster)
    lacks = [float(1 - share) for share in placement.shares]
    each = [[lack * (k == j) for j, lack in enumerate(lacks)] for k in range(len(lacks))]
    rows = [[*row, -1] for row in [*each, [lack / placement.redundancy for lack in lacks]]]
    zeros = [0] * len(lacks)
    least = linprog([*zeros, 1], rows, [0] * len(rows), [[1] * len(lacks) + [0]], [1]).fun
    assert placement.load == pytest.approx(least)


@pytest.mark.parametrize("name", SCHEME_NAMES)
@pytest.mark.parametrize("weights", ["6,6,6,1,1,1,1", "0 5 1 0 2 0.5 1/3", "best"])
def test_every_scheme_has_its_stated_load_with_any_shares(name, weights):
    placement = placed(name, reduce_shares=weights)
    schedule = placement.even_schedule
    validate(schedule.slots, schedule.values)
    assert schedule.length == 7 * placement.load


@pytest.mark.parametrize("weights", ["1,2", "0,0,0,0,0,0,0", "1,1,1,1,1,1,-1", "bset", ""])
def test_bad_weights_are_refused(weights):
    with pytest.raises(BadInput, match="a weight for each of the 7 nodes"):
        placed("packed", reduce_shares=weights)


@pytest.mark.parametrize("fail", [[], ["1@map"], ["3@shuffle"], ["1@reduce", "3@reduce"]])
def test_sort_is_in_order_and_follows_the_weights(wired, records, tmp_path, fail):
    weights = [5, 0, 3, 0, 1, 1, 0]
    result = wired("sort", records, tmp_path / "out", reduce_shares=weights, fail=fail)
    assert joined(result) == in_order(records)
    if not fail:
        reduced = Counter()
        for node, part in zip(result.report["reducers"], result.parts, strict=True):
            reduced[node] += part.stat().st_size / 1e5
        assert [reduced[node] for node in range(1, 8)] == pytest.approx(weights, abs=0.3)


@pytest.mark.parametrize("fail", [[], ["2@shuffle"]])
def test_a_jobs_own_partition_still_names_each_keys_part(wired, prose, counts, tmp_path, fail):
    stage = Stage(
        lambda place, line: ((word, 1) for word in line.split()),
        lambda word, ones: [(word, sum(ones))],
        partition=lambda word, count: len(word) % count,
    )
    result = wired(stage, prose, tmp_path / "out", reduce_shares="best", fail=fail, **LOPSIDED)
    assert result.pairs() == counts
    assert len(result.parts) == 8
    for number, part in enumerate(result.parts):
        words = [line.split("\t")[0] for line in part.read_text("utf-8").splitlines()]
        assert words == [word for word, _ in counts if len(word) == number]


def test_a_run_resumes_with_the_same_shares_and_no_others(wired, records, tmp_path, monkeypatch):
    run, receive, left = ("sort", records, tmp_path / "out"), WiredPort.receive, [*range(15)]

    def stopping(*arguments):
        if not left.pop():
            raise KeyboardInterrupt
        receive(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(WiredPort, "receive", stopping)
        wired(*run, reduce_shares="best", checkpoint_interval_s=0)
    with pytest.raises(BadInput, match="settings"):
        wired(*run, resume=True)
    result = wired(*run, reduce_shares="best", resume=True)
    assert result.report["restored_bytes"] > 0
    assert joined(result) == in_order(records)
