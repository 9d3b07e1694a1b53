"""Stages that map data where it lies, and share their output by air."""

from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import hcmr_app
from hcmr_app import Stage
from hcmr_app.runtime.nodes.worker import Worker
from mac.schemes import SCHEME_NAMES
from mac.wired.port import WiredPort

LINES, KEYS = 600, 14


def count(key, line, shared):
    yield key[1] % KEYS, 1 + shared.get((key[1] + 1) % KEYS, 0) % 7


def add(key, values, shared):
    yield key, sum(values) + shared.get(key, 0)


def stages(data, steps: int = 3):
    for _ in range(steps):
        pairs = yield Stage(count, add, source=data, share=True)
        data.record(total=sum(value for _, value in pairs))


def by_hand(steps=3):
    shared = {}
    for _ in range(steps):
        groups = {key: [] for key in range(KEYS)}
        for line in range(1, LINES + 1):
            for key, value in count(("", line), "", shared):
                groups[key].append(value)
        shared = dict(pair for key, values in groups.items() for pair in add(key, values, shared))
    return sorted(shared.items())


@pytest.mark.parametrize("radio", ["wired", "sim"])
def test_shared_output_crosses_the_air_once_and_nothing_is_placed(prose, radio):
    result = hcmr_app.run(stages, prose, radio=radio, scheme="packed")
    report, output_bytes = result.report, sum(s["output_bytes"] for s in result.report["stages"])
    assert result.pairs() == by_hand()
    assert (report["shared_bytes"], report["placed_bytes"]) == (output_bytes, 0)
    assert report["job_metrics"]["total"][-1] == sum(value for _, value in by_hand())
    assert report["job_metrics_s"]["total"] == [stage["stop_s"] for stage in report["stages"]]
    assert {i["stage"] for i in report["intervals"] if i["kind"] == "share"} == {1, 2, 3}
    assert any(len(slot["streams"][0]["wanted_by"]) == 6 for slot in report["timeline"])


def test_a_node_has_only_what_reached_it_by_air(wired, prose, monkeypatch):
    """With t = K nothing is shuffled, so a deaf node can miss only the shared output."""
    monkeypatch.setattr(WiredPort, "receive", lambda port, store: None)
    with pytest.raises(hcmr_app.RunFailed, match="still lost"):
        wired(stages, prose, scheme="packed", speeds="1,1,1", redundancy=3)


@pytest.mark.parametrize("cluster", [{"speeds": "1", "redundancy": 1}, {"waves": 3}], ids=str)
def test_a_lone_node_and_waves(wired, prose, cluster):
    assert wired(stages, prose, scheme="packed", **cluster).pairs() == by_hand()


def test_a_source_is_placed_once_and_dropped_with_its_last_name(wired, prose, monkeypatch):
    handed, kept, map_part = [], [], Worker.map

    def spy(worker, stage, part, chunk, *others):
        handed.append(chunk is not None)
        kept.append(len(worker.kept))
        return map_part(worker, stage, part, chunk, *others)

    def job(data):
        for _ in range(4):
            lines = yield Stage()
            for _ in range(2):
                yield Stage(source=lines)

    monkeypatch.setattr(Worker, "map", spy)
    report = wired(job, prose, scheme="mr").report
    size = report["stages"][0]["output_bytes"]
    assert [s["placed_bytes"] for s in report["stages"][:4]] == pytest.approx(
        [0, size, 0, size], 0.01
    )
    assert handed[::7] == [True, True, False] * 4
    assert max(kept) <= 1


class Killed(BaseException):
    pass


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(SCHEME_NAMES),
    st.dictionaries(st.integers(1, 7), st.integers(1, 200), max_size=5),
    st.integers(1, 1500),
)
def test_nodes_may_die_and_the_run_be_killed_at_any_command(
    wired, prose, tmp_path_factory, scheme, lives, kill_at
):
    handle, left = Worker.handle, {0: kill_at} | lives

    def mortal(worker, method, *arguments):
        for counter in {0, worker.node} & left.keys():
            left[counter] -= 1
        if not left[0]:
            raise Killed
        if left.get(worker.node) == 0:
            worker.close()
        return handle(worker, method, *arguments)

    out, result = tmp_path_factory.mktemp("run"), None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Worker, "handle", mortal)
        with suppress(Killed):
            result = wired(stages, prose, out, scheme=scheme)
        result = result or wired(stages, prose, out, scheme=scheme, resume=True)
    assert result.pairs() == by_hand()
    assert len(result.report["job_metrics"]["total"]) == 3
