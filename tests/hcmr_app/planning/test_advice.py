"""The planner's predictions for a real job, against real runs."""

import json

import pytest

import hcmr_app
from hcmr_app.generate import write_sort_records
from tests.hcmr_app.planning.test_plan_command import plan

SPEEDS = "4,4,3,3,3"


def advice(job, path, map_bytes_per_s, options=""):
    given = f"--job {job} --input {path} --speeds {SPEEDS} --set map_bytes_per_s={map_bytes_per_s}"
    return json.loads(plan(f"--json {given} {options}"))


@pytest.mark.parametrize("job", ["sort", "wordcount"])
def test_a_run_takes_the_predicted_airtime_and_map_time(job, prose, tmp_path):
    path = prose if job == "wordcount" else write_sort_records(tmp_path / "records.txt", 200_000)
    best = advice(job, path, 2e6, "--scheme packed --snr 20 --waves 1")["best"]
    way = {name: best[name] for name in ("scheme", "redundancy", "reduce_shares")}
    run = hcmr_app.run(job, path, speeds=SPEEDS, snr=20, map_bytes_per_s=2e6, processes=1, **way)
    assert best["shuffle_s"] == pytest.approx(run.report["airtime_s"], rel=0.35)
    assert best["map_s"] == pytest.approx(run.report["total_time_s"]["map"], rel=0.02)
    assert best["shuffle_s"] > 0


def test_a_slow_map_is_not_repeated_and_a_quick_one_spares_the_shuffle(prose):
    slow, quick = (advice("wordcount", prose, rate, "--radio wired") for rate in (1e3, 1e12))
    assert slow["best"]["redundancy"] == "1"
    assert quick["best"]["load"] == "0"
