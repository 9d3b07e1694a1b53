"""Speeds that were not given, and `auto`, as a run settles them."""

import pytest

import hcmr_app
from hcmr_app.generate import write_sort_records
from hcmr_app.planning import sampling
from hcmr_app.runtime import choosing
from hcmr_app.runtime.stage_run import StageRun

CLUSTER = {"speeds": [4, 4, 4, 3, 3, 3, 3]}
SPEEDS = {"map_bytes_per_s": 5e6, "reduce_bytes_per_s": 250e6}
OPEN = [{"scheme": "auto"}, {"scheme": "packed", "redundancy": 3, "waves": 3}]


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    write_sort_records(path := tmp_path_factory.mktemp("input") / "records.txt", 800_000)
    return path


@pytest.mark.parametrize("options", OPEN, ids=["auto", "waves"])
def test_measured_speeds_are_written_down_and_the_run_repeats(records, options):
    first = hcmr_app.run("sort", records, preset="office", **CLUSTER, **options).report
    again = hcmr_app.run("sort", records, **first["settings"]).report
    assert first["settings"]["map_bytes_per_s"] > 0 < first["settings"]["reduce_bytes_per_s"]
    for name in ("total_time_s", "chosen", "intervals", "settings"):
        assert again[name] == first[name]


def test_the_map_waits_for_autos_sounding_and_choice(records):
    result = hcmr_app.run("sort", records, scheme="auto", **CLUSTER, **SPEEDS)
    assert [line for line, _ in result.pairs()] == sorted(records.read_bytes().splitlines())
    intervals = result.report["intervals"]
    start_s = min(i["start_s"] for i in intervals if i["node"] == 2)
    assert {i["kind"] for i in intervals if i["stop_s"] <= start_s} == {"sounding", "plan", "map"}
    assert result.report["total_time_s"]["total"] == pytest.approx(
        max(i["stop_s"] for i in intervals)
    )


def test_auto_keeps_what_is_given(wired, records):
    given = {"redundancy": "5/2", "waves": 2, "reduce_shares": "even"}
    chosen = wired("sort", records, scheme="auto", **CLUSTER, **given).report["chosen"]
    assert (chosen["redundancy"], chosen["waves"]) == ("5/2", 2)
    assert chosen["reduce_shares"] == ["1/7"] * 7


@pytest.mark.parametrize("options", OPEN, ids=["auto", "waves"])
def test_a_resumed_run_neither_measures_nor_chooses_again(
    wired, records, tmp_path, monkeypatch, options
):
    speeds = []

    def profile(*arguments):
        speeds.append((found := sampling.profile_start(*arguments)).map_bytes_per_s)
        return found

    def stop(run):
        raise KeyboardInterrupt

    monkeypatch.setattr(choosing, "profile_start", profile)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(StageRun, "_reduce", stop)
        wired("sort", records, tmp_path / "out", **CLUSTER, **options)
    result = wired("sort", records, tmp_path / "out", resume=True, **CLUSTER, **options)
    assert [line for line, _ in result.pairs()] == sorted(records.read_bytes().splitlines())
    assert speeds == [result.report["settings"]["map_bytes_per_s"]]


def test_a_scheme_says_first_that_its_slots_will_be_tiny(wired, prose, capsys, monkeypatch):
    def stop(run):
        raise KeyboardInterrupt

    monkeypatch.setattr(StageRun, "finish", stop)
    with pytest.raises(KeyboardInterrupt):
        wired("sort", prose, waves=200, **SPEEDS)
    assert "--scheme auto would be far quicker" in capsys.readouterr().err
