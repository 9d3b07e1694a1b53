"""Who holds what, and what happens when nodes fail."""

from fractions import Fraction
from itertools import combinations

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hcmr_app
from hcmr_app import BadInput, RunFailed, Stage
from hcmr_app.runtime.nodes.worker import Worker
from hcmr_app.settings import PHASES
from mac.schemes import SCHEME_NAMES


def failed(report):
    return {event["node"]: event["phase"] for event in report["failures"]}


def options(failures):
    return [f"{node}@{phase}" for node, phase in failures.items()]


def test_a_node_maps_and_holds_only_its_own_chunks(wired, prose, monkeypatch):
    lines_seen, stores, forget, map_chunk = {}, {}, Worker.forget, Worker.map

    def spy_on_map(worker, stage, part, chunk, *others):
        lines_seen.setdefault(worker.node, []).extend(chunk.records()[1])
        return map_chunk(worker, stage, part, chunk, *others)

    def spy_on_store(worker, *arguments):
        stores[worker.node] = dict(worker.store.held), set(worker.store.arriving)
        forget(worker, *arguments)

    monkeypatch.setattr(Worker, "map", spy_on_map)
    monkeypatch.setattr(Worker, "forget", spy_on_store)
    chunks = wired("wordcount", prose).report["chunks"]

    for node, (held, arrived) in stores.items():
        own = {index for index, chunk in enumerate(chunks) if node in chunk["nodes"]}
        assert set(held) == {7 * chunk + function for chunk in own for function in range(7)}
        assert arrived == {7 * chunk + node - 1 for chunk in set(range(18)) - own}
        assert len(lines_seen[node]) / 600 == pytest.approx(2 / 3 if node <= 3 else 1 / 2, abs=0.02)
    for (a, _), (b, _) in combinations(stores.values(), 2):
        assert not any(a[value] is b[value] for value in a.keys() & b.keys())


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("nodes", [(1,), (6,), (2, 5), (1, 2, 3), (4, 5, 7)], ids=str)
def test_up_to_three_failures_need_no_new_mapping(wired, prose, counts, nodes, phase):
    failures = dict.fromkeys(nodes, phase)
    result = wired("wordcount", prose, fail=options(failures))
    assert result.pairs() == counts
    assert failed(result.report) == failures
    assert (result.report["moved_functions"], result.report["remapped_chunks"]) == (len(nodes), 0)


@pytest.mark.parametrize("phase", PHASES)
def test_a_chunk_that_loses_all_four_holders_is_mapped_again(wired, prose, counts, phase):
    result = wired("wordcount", prose, fail=options(dict.fromkeys((1, 2, 4, 5), phase)))
    assert result.pairs() == counts
    assert result.report["remapped_chunks"] == 1


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(st.integers(1, 7), st.sampled_from(PHASES), max_size=6),
    st.sampled_from(SCHEME_NAMES),
    st.integers(7, 16),
)
def test_any_failures_in_any_scheme_over_two_stages(wired, prose, counts, failures, scheme, parts):
    first = Stage(lambda key, line: ((word, 1) for word in line.split()))
    job = [first, Stage(reduce=lambda word, ones: [(word, sum(ones))])]
    result = wired(job, prose, scheme=scheme, functions=parts, fail=options(failures))
    assert result.pairs() == counts
    assert failed(result.report) == failures


def test_what_has_arrived_is_not_sent_again(wired, prose):
    """Node 7's function moves to node 1, which lacks a third of it. Nothing else is added."""
    clean, troubled = (wired("sort", prose, fail=fail).report for fail in ([], ["7@shuffle"]))
    one_function = clean["intermediate_bytes"] / 7
    assert troubled["delivered_bytes"] < clean["delivered_bytes"] + 0.4 * one_function


@pytest.mark.parametrize(
    "failures",
    [{1: "shuffle"}, {1: "map", 2: "shuffle", 6: "reduce"}, dict.fromkeys((1, 2, 4, 5), "shuffle")],
    ids=["lead", "each phase", "four"],
)
def test_failures_on_the_air(prose, counts, failures):
    result = hcmr_app.run("wordcount", prose, fail=options(failures))
    assert result.pairs() == counts
    assert failed(result.report) == failures
    assert result.report["measurements"]["lead"] not in failures


def test_a_straggler_is_not_waited_for(wired, prose, counts):
    result = wired("wordcount", prose, slow="2@3000", straggler_grace_s=0)
    assert result.pairs() == counts
    assert result.report["failures"] == [
        {"stage": 1, "phase": "map", "kind": "straggler", "node": 2}
    ]


@pytest.mark.parametrize("speeds", [{}, {"map_bytes_per_s": 1e9}], ids=["measured", "declared"])
def test_total_time_has_the_wait_for_a_straggler(wired, prose, speeds):
    report = wired("wordcount", prose, slow="6@50", straggler_grace_s=0.3, **speeds).report
    assert failed(report) == {6: "map"}
    slowed_s = report["cpu_s"]["map"] / 3  # a weak node's work counts at 4/3 of this host's time
    assert 0.3 <= report["total_time_s"]["map"] <= report["wall_s"]["map"] + slowed_s


def test_a_node_with_a_larger_share_is_no_straggler(wired, prose):
    """Node 1 maps all eight chunks, and each other node one, all at the same pace."""
    cluster = {"k1": 1, "gamma1": 1, "k2": 8, "gamma2": "1/8"}
    slow = [f"{node}@0.1" for node in range(1, 10)]
    result = wired("wordcount", prose, slow=slow, straggler_grace_s=0.3, **cluster)
    assert result.report["failures"] == []


def test_a_slow_node_is_waited_for_if_no_other_has_its_chunk(wired, prose, counts):
    options = {"scheme": "mr", "straggler_grace_s": 0, "map_bytes_per_s": 1e12}
    result = wired("wordcount", prose, slow="6@0.4", **options)
    assert (result.pairs(), result.report["failures"]) == (counts, [])
    assert result.report["total_time_s"]["map"] == pytest.approx(0.4)


def test_a_run_with_no_node_left_fails(wired, prose, tmp_path):
    with pytest.raises(RunFailed, match="All 7 nodes went silent"):
        wired("wordcount", prose, tmp_path / "out", fail=[f"{n}@shuffle" for n in range(1, 8)])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("values", "message"),
    [({"fail": "8@map"}, "nodes are 1 to 7"), ({"functions": 6}, "at least 7")],
)
def test_settings_must_fit_the_cluster(wired, prose, values, message):
    with pytest.raises(BadInput, match=message):
        wired("wordcount", prose, **values)


def test_total_time_takes_each_node_at_its_declared_speed(wired, prose):
    report = wired("wordcount", prose, scheme="packed", speeds="4,2,1,1", redundancy=2).report
    (stage,) = report["stages"]
    speeds = [Fraction(speed) for speed in report["speeds"]]
    assert speeds == [1, 1 / 2, 1 / 4, 1 / 4]
    map_s = max(stage["map_s"][str(node)] / speed for node, speed in enumerate(speeds, 1))
    total_s = map_s + stage["plan_s"] + report["airtime_s"] + max(stage["reduce_s"].values())
    times_s = report["total_time_s"]
    assert times_s["total"] + times_s["overlap"] == pytest.approx(total_s)
