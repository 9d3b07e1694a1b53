"""A run deletes only what hcmr wrote, and a run that cannot write publishes nothing."""

import errno
import json
import resource
from pathlib import Path

import pytest

import hcmr_app
from hcmr_app import BadInput, RunFailed, Stage

CASES = Path(__file__).parents[2] / "stored/cases/jobs"
LISTS_THESIS = json.dumps({"format": 1, "files": ["thesis.tex", "../prose.txt"]})


def tree(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("option", [{}, {"overwrite": True}, {"resume": True}], ids=str)
@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".checkpoint/model.pt", "weights"),
        (".checkpoint/manifest", "another program's"),
        (".checkpoint/results/best.csv", "1"),
        (".checkpoint", "a file"),
        ("recording/interview.wav", "RIFF"),
        ("recording/node-1-rx.sigmf-data", "another recorder's"),
        ("report.json", LISTS_THESIS),
        ("report.json", "[1, 2]"),
        ("report.json", "no JSON"),
        ("part-00000", "Hadoop's"),
    ],
    ids=range(10),
)
def test_a_foreign_file_in_the_way_is_named_and_kept(
    prose, write, out, tmp_path, name, content, option
):
    write(f"out/{name}", content)
    write("out/thesis.tex", "years of work")
    before = tree(tmp_path)
    with pytest.raises(BadInput, match=rf"{name.partition('/')[0]} exists.*Move it"):
        hcmr_app.run("wordcount", prose, out, record=True, **option)
    assert tree(tmp_path) == before


def test_the_users_files_among_a_runs_own_outlive_it(write, out):
    run = "wordcount", write("in.txt", "red fox\n"), out
    hcmr_app.run(*run, record=True)
    report = json.loads((out / "report.json").read_text())
    write("out/report.json", json.dumps(report | {"files": [*report["files"], "../in.txt"]}))
    theirs = [write(f"out/{name}", "mine") for name in ("recording/notes.txt", "report.html")]
    hcmr_app.run(*run, record=True, overwrite=True)
    assert [path.read_text() for path in (*theirs, run[1])] == ["mine", "mine", "red fox\n"]


def test_resuming_names_a_damaged_report(wired, prose, write, out):
    report = wired("wordcount", prose, out).report
    write("out/report.json", json.dumps(report | {"airtime_s": "long"}))
    with pytest.raises(BadInput, match=r"report\.json is damaged"):
        wired("wordcount", prose, out, resume=True)


@pytest.mark.parametrize(
    "params",
    [
        {"name": "x.txt", "text": "true"},
        *({"name": name} for name in ("report.json", "part-00009", "../x", "a/b", "", "x" * 300)),
    ],
    ids=range(7),
)
def test_a_job_whose_files_cannot_be_written_publishes_nothing(wired, out, tmp_path, params):
    with pytest.raises(RunFailed, match=r"not bytes|cannot write a file named"):
        wired(CASES / "files_out.py", CASES / "two.txt", out, params=params)
    assert not any(tmp_path.iterdir())


def test_a_full_disk_keeps_the_old_results_and_the_saved_work(
    wired, prose, counts, out, monkeypatch
):
    wired("sort", prose, out)
    before, write_bytes = tree(out), Path.write_bytes

    def filling(path, data):
        if path.name == "part-00003":
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", filling)
        with pytest.raises(RunFailed, match=r"No space left.*--resume"):
            wired("wordcount", prose, out, overwrite=True)
    assert before.items() < tree(out).items()
    monkeypatch.setattr(Stage, "map_chunk", None)  # all the work was saved
    assert wired("wordcount", prose, out, resume=True).pairs() == counts


@pytest.mark.parametrize(("limit_bytes", "record"), [(100, False), (3000, False), (20_000, True)])
def test_a_real_limit_on_writing_is_a_clear_failure(prose, counts, out, limit_bytes, record):
    hcmr_app.run("wordcount", prose)  # which may have to save compiled code
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, limits[1]))
    try:
        with pytest.raises(RunFailed, match=r"annot write .*File too large.*(Make room|free some)"):
            hcmr_app.run("wordcount", prose, out, record=record)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(out.glob("part-*"))
    assert hcmr_app.run("wordcount", prose, out, record=record, resume=True).pairs() == counts
