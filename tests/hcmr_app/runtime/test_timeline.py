"""One clock for map, planning, shuffle and reduce, and the waves that overlap them."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

import hcmr_app
from hcmr_app import BadInput, Stage
from hcmr_app.runtime.stage_run import StageRun
from hcmr_app.settings import PHASES
from mac.ofdm.link import OfdmLink
from mac.schemes import SCHEME_NAMES

SPEEDS = {"map_bytes_per_s": 1e6, "reduce_bytes_per_s": 1e7}
USERS = Path(__file__).parents[3] / "docs/examples/schedule.py"
WORDS = Stage(lambda key, line: ((word, 1) for word in line.split()))
SUMS = Stage(reduce=lambda word, ones: [(word, sum(ones))])


@pytest.mark.parametrize("scheme", [*SCHEME_NAMES, USERS], ids=lambda name: Path(name).stem)
def test_every_scheme_is_exact_in_waves(wired, prose, counts, scheme):
    report = (result := wired("wordcount", prose, scheme=scheme, waves=3, **SPEEDS)).report
    assert result.pairs() == counts
    assert sum(i["node"] == 1 and i["kind"] == "map" for i in report["intervals"]) == 3


@pytest.mark.parametrize("wired_rate_bps", [1e6, 1e7], ids=["slow air", "slow map"])
def test_waves_hide_all_but_one_wave_of_the_shorter_phase(wired, prose, wired_rate_bps):
    link = {"wired_rate_bps": wired_rate_bps}
    options = {"scheme": "packed", "link": link, "map_bytes_per_s": 2e5, "reduce_bytes_per_s": 1e7}
    one, five = (wired("sort", prose, waves=n, **options).report["total_time_s"] for n in (1, 5))
    assert one["overlap"] < 1e-3
    assert five["map"] == pytest.approx(one["map"])
    short, long = sorted([five["map"], five["shuffle"]])
    assert five["total"] == pytest.approx(long + short / 5 + five["reduce"], rel=0.03)


@pytest.mark.parametrize("scheme", ["hcmr", "zf", "adaptive", USERS], ids=lambda n: Path(n).stem)
def test_waves_with_fewer_holders_go_first(wired, prose, counts, scheme):
    cluster = {"speeds": [1] * 4, "redundancy": "7/4", "waves": 4}
    report = (result := wired("wordcount", prose, scheme=scheme, **cluster, **SPEEDS)).report
    assert result.pairs() == counts
    maps = [i for i in report["intervals"] if i["kind"] == "map"]
    work_s = [sum(i["stop_s"] - i["start_s"] for i in maps[at : at + 4]) for at in (0, 4, 8, 12)]
    assert work_s == pytest.approx([t * prose.stat().st_size / 4e6 for t in (1, 2, 2, 2)], rel=0.01)


@pytest.mark.parametrize("options", [{}, SPEEDS | {"waves": 4}], ids=["measured", "waves"])
def test_the_total_is_where_the_timeline_ends(prose, options):
    report = hcmr_app.run([WORDS, SUMS], prose, scheme="packed", **options).report
    times_s, intervals = report["total_time_s"], report["intervals"]
    added_s = sum(times_s[name] for name in ("map", "plan", "shuffle", "reduce"))
    assert times_s["total"] == pytest.approx(added_s - times_s["overlap"])
    assert times_s["total"] == pytest.approx(max(i["stop_s"] for i in intervals))
    assert times_s["total"] == pytest.approx(report["stages"][-1]["stop_s"])
    air = [i for i in intervals if i["kind"] in ("sounding", "shuffle")]
    assert sum(i["stop_s"] - i["start_s"] for i in air) == pytest.approx(report["airtime_s"], 1e-3)
    for node in range(1, 8):
        lane = [i for i in intervals if i["node"] == node]
        assert all(a["stop_s"] <= b["start_s"] + 1e-12 for a, b in pairwise(lane))


def test_one_waves_airtime_depends_on_the_seed_alone_and_its_sounding_ends_with_the_map(prose):
    slow, quick, measured = (
        hcmr_app.run("sort", prose, preset="office", map_bytes_per_s=speed).report
        for speed in (1e5, 1e12, None)
    )
    assert slow["airtime_s"] == quick["airtime_s"] == measured["airtime_s"]
    sounding = [i for i in slow["intervals"] if i["kind"] == "sounding"]
    assert sounding[-1]["stop_s"] == pytest.approx(slow["total_time_s"]["map"], abs=5e-4)
    assert quick["total_time_s"]["total"] > quick["airtime_s"]


@pytest.mark.parametrize("speed", [None, 1e5], ids=["nominal", "given"])
def test_the_room_runs_on_while_the_next_stage_maps(prose, speed):
    first, again = (
        hcmr_app.run([WORDS, SUMS], prose, scheme="packed", map_bytes_per_s=speed).report
        for _ in range(2)
    )
    assert first["timeline"] == again["timeline"]
    gap_s = max(b["start_s"] - a["start_s"] for a, b in pairwise(first["timeline"]))
    assert gap_s > first["stages"][0]["output_bytes"] * 2 / 3 / (speed or 25e6)


def test_losses_are_repaired_between_waves_only_while_the_air_is_free(prose, monkeypatch):
    send, attempts = OfdmLink.send, []

    def lossy(link, slots, on_delivered, attempt=0, *options):
        attempts.append(attempt)
        keep = on_delivered if attempt else lambda piece: on_delivered(piece.cut(1, piece.size))
        return send(link, slots, keep, attempt, *options)

    monkeypatch.setattr(OfdmLink, "send", lossy)
    for speed, last_two in ((1e12, [0, 0]), (1e4, [0, 1])):
        attempts.clear()
        hcmr_app.run("sort", prose, scheme="packed", waves=2, **SPEEDS | {"map_bytes_per_s": speed})
        assert attempts[:2] == last_two


def test_a_slow_node_loses_the_same_time_in_any_number_of_waves(wired, prose):
    options = {"scheme": "mr", "slow": "6@0.2", "map_bytes_per_s": 1e12, "reduce_bytes_per_s": 1e9}
    report = wired("wordcount", prose, waves=4, **options).report
    assert report["total_time_s"]["map"] == pytest.approx(0.2)


def test_a_straggler_is_left_behind_in_its_first_wave(wired, prose, counts):
    result = wired("wordcount", prose, slow="2@3000", straggler_grace_s=0, waves=3, **SPEEDS)
    assert result.pairs() == counts
    assert [event["kind"] for event in result.report["failures"]] == ["straggler"]


def test_too_many_values_are_refused(wired, prose):
    with pytest.raises(BadInput, match="fewer waves"):
        wired("wordcount", prose, waves=1000, functions=5000)


class Killed(BaseException):
    pass


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.dictionaries(st.integers(1, 7), st.sampled_from(PHASES), max_size=6),
    st.sampled_from(SCHEME_NAMES),
    st.integers(2, 5),
    st.integers(0, 150),
)
def test_waves_survive_failures_and_a_kill(
    wired, prose, counts, tmp_path_factory, failures, scheme, waves, steps
):
    delivered, left = StageRun._delivered, [steps]

    def kill_in_time(run, *progress):
        left[0] -= 1
        if not left[0]:
            raise Killed
        delivered(run, *progress)

    out, fail = tmp_path_factory.mktemp("run"), [f"{n}@{phase}" for n, phase in failures.items()]
    options = SPEEDS | {"scheme": scheme, "waves": waves, "checkpoint_interval_s": 0.01}
    result = None
    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        patch.setattr(StageRun, "_delivered", kill_in_time)
        result = wired([WORDS, SUMS], prose, out, fail=fail, **options)
    result = result or wired([WORDS, SUMS], prose, out, resume=True, fail=fail[:2], **options)
    assert result.pairs() == counts


def test_blas_has_one_thread_during_a_shuffle_only(wired, prose, monkeypatch):
    def threads():
        return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}

    during = set()
    monkeypatch.setattr(StageRun, "_delivered", lambda *progress: during.update(threads()))
    with threadpool_limits(2, "blas"):
        wired("wordcount", prose, scheme="mr", speeds="1,1", redundancy=1)
        assert (during, threads()) == ({1}, {2})


def test_in_waves_a_nodes_keys_go_to_one_function_unless_functions_are_given(wired, prose, counts):
    options = {"scheme": "packed", "reduce_shares": "1,1,1,0,0,0,0", "waves": 3, **SPEEDS}
    few, many = (wired("wordcount", prose, functions=n, **options) for n in (None, 7))
    assert few.pairs() == many.pairs() == counts
    assert few.report["slot_count"] < 0.6 * many.report["slot_count"]
