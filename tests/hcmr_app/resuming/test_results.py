"""The results folder, and resuming from its checkpoint."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

from hcmr_app import BadInput, RunFailed, Stage
from hcmr_app.resuming.results import ResultsFolder
from hcmr_app.runtime.nodes.worker import Worker
from mac.wired.port import WiredPort


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("part-*")}


def test_the_report_has_the_promised_fields(wired, prose, out):
    result = wired("wordcount", prose, out)
    report = json.loads((out / "report.json").read_text())
    assert report == result.report
    assert sorted(out.iterdir()) == [*result.parts, out / "report.json"]
    assert [report[name] for name in ("format", "scheme", "load")] == [1, "hcmr", "3/28"]
    assert sum(report["airtime_parts_s"].values()) == pytest.approx(report["airtime_s"])
    assert report["wall_s"].keys() == report["cpu_s"].keys() == {"map", "shuffle", "reduce"}
    again = wired("wordcount", prose, **report["settings"]).report
    assert again["airtime_s"] == report["airtime_s"] > 0
    manual = (Path(__file__).parents[3] / "docs/outputs.md").read_text("utf-8")
    assert [name for name in report if f"`{name}`" not in manual] == []


def test_results_are_replaced_only_when_asked_and_only_on_success(wired, prose, write, out):
    notes = write("out/notes.txt", "mine")
    wired("wordcount", prose, out, functions=9)
    before = contents(out)
    with pytest.raises(BadInput, match=r"holds earlier results.*--overwrite"):
        wired("sort", prose, out)
    with pytest.raises(RunFailed):
        wired(Stage(reduce=lambda key, values: 1 / 0), prose, out, overwrite=True)
    assert contents(out) == before
    wired("sort", prose, out, overwrite=True)
    assert (len(contents(out)), notes.read_text()) == (7, "mine")


def test_a_jobs_own_file_does_not_replace_one_of_the_users(wired, prose, write, out):
    def stages(data):
        yield Stage()
        return {"notes.txt": b"the job's"}

    notes = write("out/notes.txt", "mine")
    with pytest.raises(BadInput, match=r"notes\.txt exists already"):
        wired(stages, prose, out)
    assert (notes.read_text(), contents(out)) == ("mine", {})


def test_two_runs_cannot_share_a_folder(wired, prose, out):
    first = ResultsFolder(out, overwrite=False, resume=False, interval_s=1)
    with first.claimed(record=False), pytest.raises(BadInput, match="Another command"):
        wired("sort", prose, out)


def test_resuming_a_shuffle_keeps_what_had_arrived(interrupt, wired, prose, out, tmp_path):
    clean = wired("sort", prose, tmp_path / "clean", scheme="uncoded")
    options = {"scheme": "uncoded", "checkpoint_interval_s": 0}
    interrupt(WiredPort, "transmit", 16, "sort", prose, out, **options)
    assert contents(out) == {}
    with pytest.raises(BadInput, match=r"unfinished run.*--resume"):
        wired("sort", prose, out, **options)
    report = wired("sort", prose, out, resume=True, **options).report
    assert contents(out) == contents(clean.out)
    assert report["resumed"]
    assert report["restored_bytes"] > clean.report["delivered_bytes"] / 3
    assert not (out / ".checkpoint").exists()


def test_resuming_skips_finished_stages_and_functions(interrupt, wired, write, out, monkeypatch):
    run = "pagerank", write("g.txt", "a b\nb c\nc a\nd a\n")
    params = {"iterations": 3}
    clean = wired(*run, params=params)
    interrupt(Worker, "reduce", 2 * 7 + 4, *run, out, params=params)
    (out / ".checkpoint/stage-3-part-0").write_bytes(b"damaged")
    reduced, reduce = [], Worker.reduce
    monkeypatch.setattr(Worker, "reduce", lambda *given: reduced.append(1) or reduce(*given))
    result = wired(*run, out, resume=True, params=params)
    assert (result.pairs(), len(reduced)) == (clean.pairs(), 5 + 3 * 7)
    assert (
        result.report["stages"][0]["airtime_parts_s"]
        == clean.report["stages"][0]["airtime_parts_s"]
    )


@pytest.mark.parametrize("finished", [False, True])
def test_resuming_refuses_any_change(interrupt, wired, prose, out, finished):
    options = {"params": {"pattern": "a"}}
    if finished:
        wired("grep", prose, out, **options)
    else:
        interrupt(Worker, "reduce", 3, "grep", prose, out, **options)
    with pytest.raises(BadInput, match="job or its parameters have changed"):
        wired("grep", prose, out, resume=True, params={"pattern": "b"})
    with pytest.raises(BadInput, match="settings have changed"):
        wired("grep", prose, out, resume=True, functions=8, **options)
    text = prose.read_bytes()
    prose.write_bytes(text.replace(b"a", b"b", 1))
    with pytest.raises(BadInput, match="input has changed"):
        wired("grep", prose, out, resume=True, **options)
    prose.write_bytes(text)
    assert len(wired("grep", prose, out, resume=True, **options).parts) == len(contents(out)) == 7


def test_resuming_after_a_real_kill(hcmr_command, wired, job_file, prose, counts, out):
    job = job_file("""
        import os

        def map(key, line):
            for word in line.split():
                yield word, 1

        def reduce(word, ones, calls=[]):
            calls.append(word)
            if len(calls) == 400 and "DIE" in os.environ:
                os.kill(os.getpid(), 9)
            yield word, sum(ones)
    """)
    command = hcmr_command("run", job, prose, "--out", out, "--radio=wired", "--set=processes=1")
    assert subprocess.run(["env", "DIE=1", *command]).returncode == -signal.SIGKILL
    assert contents(out) == {}
    result = wired(job, prose, out, resume=True)
    assert (result.pairs(), result.report["resumed"]) == (counts, True)
