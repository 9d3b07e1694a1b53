"""What users stored with each release must keep opening."""

import csv
import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from functools import partial
from pathlib import Path

import networkx
import numpy as np
import pytest
import sigmf

import hcmr_app
import phy
from hcmr_app import BadInput
from hcmr_app.cli import build_app
from hcmr_app.experiments.sweep import run_sweep
from hcmr_app.runtime.nodes.worker import Worker

RELEASED = Path(__file__).parent / "stored/released"
FIRST, SECOND = "d7638b4", "d79a6cc"  # 0.1.0 and 0.2.0


def only(release):
    return pytest.mark.parametrize("release", [release], indirect=True)


@pytest.fixture(autouse=True, params=[FIRST, SECOND])
def release(request, tmp_path, monkeypatch):
    """Work in a copy, and give the original's folder."""
    monkeypatch.chdir(shutil.copytree(RELEASED / request.param, tmp_path / "copy"))
    return RELEASED / request.param


@pytest.fixture
def counts(release):
    return sorted(Counter((release / "words.txt").read_text("utf-8").split()).items())


@pytest.fixture
def reduced(monkeypatch):
    calls, reduce = [], Worker.reduce
    monkeypatch.setattr(Worker, "reduce", lambda *given: calls.append(1) or reduce(*given))
    return calls


def hcmr(command):
    assert not build_app()(command.split(), "hcmr", standalone_mode=False)


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def stored_report():
    return json.loads(Path("run/report.json").read_text("utf-8"))


def test_settings_run(counts):
    result = hcmr_app.run("wordcount", "words.txt", config="settings.toml")
    assert (result.pairs(), result.report["nodes"]) == (counts, 4)


def test_a_sweep_file_runs():
    run_sweep("sweep.toml", "again", workers=1)
    assert [row["status"] for row in rows("again/results.csv")] == ["ok"] * len(
        rows("sweep/results.csv")
    )


def test_a_run_opens_in_a_report():
    hcmr("report run")
    assert Path(stored_report()["scheme"]).name in Path("run/report.html").read_text("utf-8")


def test_a_recording_opens_and_a_replay_works_or_names_its_release(capsys, counts):
    hcmr("inspect run/recording/node-1-rx.sigmf-meta")
    assert "burst" in capsys.readouterr().out
    assert len(sigmf.fromfile("run/recording/node-1-rx.sigmf-meta").read_samples())
    try:
        result = hcmr_app.run("wordcount", "words.txt", config="settings.toml", replay="run")
    except BadInput as error:
        assert re.search(r"0\.[12]\.0", str(error))
    else:
        assert result.pairs() == counts


def test_a_run_is_a_jobs_input(counts):
    result = hcmr_app.run("grep", "run", radio="wired", params={"pattern": ""})
    assert sorted(line for _, line in result.pairs()) == sorted(f"{w}\t{n}" for w, n in counts)


def test_a_run_is_a_measured_channel(counts):
    cluster = {"scheme": "packed", "speeds": [4, 4, 3, 3], "redundancy": 2}
    result = hcmr_app.run("wordcount", "words.txt", channel={"measured_channel": "run"}, **cluster)
    assert result.pairs() == counts


def test_a_runs_settings_repeat_it():
    stored = stored_report()
    result = hcmr_app.run(stored["job"], stored["inputs"], "again", **stored["settings"])
    assert [part.read_bytes() for part in result.parts] == [
        Path("run", name).read_bytes() for name in stored["files"]
    ]
    assert result.report["delivered_bytes"] == stored["delivered_bytes"]


def test_a_finished_run_is_recognised_and_may_be_replaced(release):
    command = "run wordcount words.txt --out run --config settings.toml --record --quiet"
    hcmr(f"{command} --resume")
    assert Path("run/report.json").read_bytes() == (release / "run/report.json").read_bytes()
    hcmr(f"{command} --overwrite")
    assert Path("run/report.json").read_bytes() != (release / "run/report.json").read_bytes()


def test_a_sweep_opens_with_its_numbers_and_is_never_extended(release):
    hcmr("report sweep")
    page = Path("sweep/report.html").read_text("utf-8")
    gains = [float(row["mean"]) for row in rows("sweep/summary.csv") if row["metric"] == "gain"]
    shown = list(map(float, re.findall(r">(\d+(?:\.\d+)?)\b", page)))
    assert len(gains) >= 4 and all(pytest.approx(gain, rel=1e-3) in shown for gain in gains)
    Path("sweep.toml").write_text(Path("sweep.toml").read_text().replace("seeds = 2", "seeds = 3"))
    with pytest.raises(BadInput, match="--overwrite"):
        run_sweep("sweep.toml", "sweep", workers=1)
    for name in ("points.jsonl", "results.csv", "summary.csv"):
        assert Path("sweep", name).read_bytes() == (release / "sweep" / name).read_bytes()


def test_an_unfinished_run_resumes_without_reducing_again(release, counts, reduced, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda duration_s: None)
    scheme = {"scheme": "nullfree"} if release.name == SECOND else {}
    run = partial(hcmr_app.run, "slow_count.py", "words.txt", "unfinished", resume=True, **scheme)
    for change in ({"snr": 20}, {"link": {"feedback_bits": 5}}, {"max_bad_records": 1}):
        with pytest.raises(BadInput, match="settings have changed"):
            run(**change)
    result = run(processes=1)
    assert (result.pairs(), result.report["resumed"], len(reduced)) == (counts, True, 3)


@only(FIRST)
@pytest.mark.parametrize(
    ("job", "path", "params"),
    [("pagerank", "graph.txt", {"iterations": 3}), ("url-frequency", "requests.log", {})],
)
def test_a_built_in_job_that_has_changed_begins_again(job, path, params, monkeypatch):
    monkeypatch.chdir("built-in")
    run = partial(hcmr_app.run, job, path, radio="wired", params=params)
    result = run(job, resume=True)
    assert result.pairs() == run().pairs()
    assert "began again" in result.report["notes"][-1]
    assert run(job, resume=True).parts


@only(SECOND)
def test_an_unfinished_pagerank_ends_with_the_right_ranks():
    run = "pagerank", "links.txt", "unfinished-pagerank"
    result = hcmr_app.run(
        *run, resume=True, processes=1, scheme="packed", params={"iterations": 40}
    )
    graph = networkx.read_edgelist("links.txt", create_using=networkx.DiGraph)
    assert dict(result.pairs()) == pytest.approx(networkx.pagerank(graph, tol=1e-12), abs=1e-6)


@only(SECOND)
def test_a_twin_runs(counts):
    cluster = {"scheme": "mr", "speeds": [1, 1], "redundancy": 1}
    assert hcmr_app.run("wordcount", "words.txt", config="twin.toml", **cluster).pairs() == counts


@only(SECOND)
def test_a_stream_demodulates():
    with Path("stream.cf32").open("rb") as stream:
        heard = subprocess.check_output(
            [sys.executable, "-m", "hcmr_app", "demodulate"], stdin=stream
        )
    assert heard == Path("words.txt").read_bytes()


@only(FIRST)
def test_frames_decode():
    frames = phy.demodulate(np.fromfile("frames.cf32", np.complex64))
    assert len(frames) == 5
    for frame in frames:
        assert frame.payload.count(f"sent as {frame.mcs}".encode()) == 12
