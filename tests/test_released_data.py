"""What users stored with release 0.1.0 must keep opening."""

import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import hcmr_app
import phy
from hcmr_app import BadInput
from hcmr_app.cli import build_app
from hcmr_app.experiments.sweep import run_sweep
from hcmr_app.runtime.nodes.worker import Worker

RELEASED = Path(__file__).parent / "stored/released/d7638b4"


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "copy"))


@pytest.fixture
def counts():
    return sorted(Counter((RELEASED / "words.txt").read_text("utf-8").split()).items())


def hcmr(command):
    assert not build_app()(command.split(), "hcmr", standalone_mode=False)


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def test_settings_run(counts):
    result = hcmr_app.run("wordcount", "words.txt", config="settings.toml")
    assert (result.pairs(), result.report["nodes"]) == (counts, 4)


def test_a_sweep_file_runs():
    run_sweep("sweep.toml", "again", workers=1)
    assert [row["status"] for row in rows("again/results.csv")] == ["ok"] * 8


def test_a_run_opens_in_a_report():
    hcmr("report run")
    assert "packed" in Path("run/report.html").read_text("utf-8")


def test_a_run_is_a_jobs_input(counts):
    result = hcmr_app.run("grep", "run", radio="wired", params={"pattern": ""})
    assert sorted(line for _, line in result.pairs()) == sorted(f"{w}\t{n}" for w, n in counts)


def test_a_run_is_a_measured_channel(counts):
    cluster = {"scheme": "packed", "speeds": [4, 4, 3, 3], "redundancy": 2}
    result = hcmr_app.run("wordcount", "words.txt", channel={"measured_channel": "run"}, **cluster)
    assert result.pairs() == counts


def test_a_runs_settings_repeat_it():
    stored = json.loads(Path("run/report.json").read_text("utf-8"))
    result = hcmr_app.run(stored["job"], stored["inputs"], "again", **stored["settings"])
    assert [part.read_bytes() for part in result.parts] == [
        Path("run", name).read_bytes() for name in stored["files"]
    ]
    assert result.report["delivered_bytes"] == stored["delivered_bytes"]


def test_a_finished_run_is_recognised_and_may_be_replaced():
    command = "run wordcount words.txt --out run --config settings.toml --record --quiet"
    hcmr(f"{command} --resume")
    assert Path("run/report.json").read_bytes() == (RELEASED / "run/report.json").read_bytes()
    hcmr(f"{command} --overwrite")
    assert Path("run/report.json").read_bytes() != (RELEASED / "run/report.json").read_bytes()


def test_a_sweep_opens_with_its_numbers_and_is_never_extended():
    hcmr("report sweep")
    page = Path("sweep/report.html").read_text("utf-8")
    gains = [float(row["mean"]) for row in rows("sweep/summary.csv") if row["metric"] == "gain"]
    assert len(gains) == 4 and all(f"{gain:.3g}" in page for gain in gains)
    Path("sweep.toml").write_text(Path("sweep.toml").read_text().replace("seeds = 2", "seeds = 3"))
    with pytest.raises(BadInput, match="--overwrite"):
        run_sweep("sweep.toml", "sweep", workers=1)
    for name in ("points.jsonl", "results.csv", "summary.csv"):
        assert Path("sweep", name).read_bytes() == (RELEASED / "sweep" / name).read_bytes()


def test_an_unfinished_run_resumes_without_reducing_again(counts, monkeypatch):
    reduced, reduce = [], Worker.reduce
    monkeypatch.setattr(Worker, "reduce", lambda *given: reduced.append(1) or reduce(*given))
    monkeypatch.setattr("time.sleep", lambda duration_s: None)
    run = "slow_count.py", "words.txt", "unfinished"
    for change in ({"snr": 20}, {"link": {"feedback_bits": 5}}, {"max_bad_records": 1}):
        with pytest.raises(BadInput, match="settings have changed"):
            hcmr_app.run(*run, resume=True, **change)
    result = hcmr_app.run(*run, resume=True, processes=1)
    assert (result.pairs(), result.report["resumed"], len(reduced)) == (counts, True, 3)


@pytest.mark.parametrize(
    ("job", "path", "params", "functions_left"),
    [("pagerank", "graph.txt", {"iterations": 3}, 3 + 7), ("url-frequency", "requests.log", {}, 7)],
)
def test_built_in_jobs_that_have_changed_resume(job, path, params, functions_left, monkeypatch):
    """The stage under way is reduced again if it has a combiner, which 0.1.0 ran wrongly."""
    monkeypatch.chdir("built-in")
    expected = dict(hcmr_app.run(job, path, radio="wired", params=params).pairs())
    reduced, reduce = [], Worker.reduce
    monkeypatch.setattr(Worker, "reduce", lambda *given: reduced.append(1) or reduce(*given))
    result = hcmr_app.run(job, path, job, resume=True, radio="wired", params=params)
    assert (dict(result.pairs()), len(reduced)) == (pytest.approx(expected), functions_left)
    assert hcmr_app.run(job, path, job, resume=True, radio="wired", params=params).parts


def test_frames_decode():
    frames = phy.demodulate(np.fromfile("frames.cf32", np.complex64))
    assert len(frames) == 5
    for frame in frames:
        assert frame.payload.count(f"sent as {frame.mcs}".encode()) == 12
