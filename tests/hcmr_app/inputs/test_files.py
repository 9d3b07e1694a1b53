"""Which files a folder gives."""

from pathlib import Path

import pytest

from hcmr_app import BadInput
from hcmr_app.experiments.sweep import run_sweep
from hcmr_app.inputs.files import find_files

CASES = Path(__file__).parents[2] / "stored/cases/text"
COUNTS = [("fox", 1), ("red", 1)]


@pytest.fixture
def texts(write):
    return write("d/a.txt", "red fox\n").parent


def test_folders_give_their_files_in_order(write, tmp_path):
    names = "in/_index.md", "in/a.txt", "in/old/part-00000", "in/old/report.json", "in/sub/b.txt"
    wanted = [write(name, "x") for name in names]
    for name in ("in/.DS_Store", "in/__MACOSX/a.txt", "in/out/notes.txt"):
        write(name, "x")
    (tmp_path / "in/sub/loop").symlink_to(tmp_path / "in")
    assert find_files([tmp_path / "in"], tmp_path / "in/out") == wanted


def test_hadoops_housekeeping_is_not_input(wired):
    assert wired("wordcount", CASES / "hadoop-output").pairs() == COUNTS


@pytest.mark.parametrize("out", [".", "first", "runs/first"])
def test_results_among_the_users_files_are_not_input(wired, write, texts, out):
    wired("wordcount", texts, texts / out)
    write(f"d/{out}/recording/node-1-calls.jsonl", "samples")
    result = wired("wordcount", texts)
    assert result.pairs() == COUNTS
    assert "results of an earlier run" in result.report["notes"][0]
    assert wired("wordcount", texts, texts / out, overwrite=True).pairs() == COUNTS


def test_results_that_a_wildcard_names_are_refused_or_noted(wired, texts, tmp_path):
    wired("wordcount", texts, texts / "first")
    assert "named as input" in wired("wordcount", texts.iterdir()).report["notes"][0]
    with pytest.raises(BadInput, match=r"includes .*first, from an earlier run"):
        wired("wordcount", texts.iterdir(), texts / "first", overwrite=True)
    with pytest.raises(BadInput, match=r"includes .*report\.json, from an earlier run"):
        wired("wordcount", (texts / "first").iterdir())


def test_a_sweeps_results_are_not_input(wired, write, texts):
    sweep = 'seeds = 1\n[settings]\njob = "wordcount"\ninput = "d/a.txt"\nradio = "wired"\n'
    run_sweep(write("s.toml", sweep), texts / "swept", workers=1)
    assert find_files([texts]) == [texts / "a.txt"]


def test_results_alone_give_their_parts(wired, write, texts, tmp_path):
    parts = [p for name in "ab" for p in wired("wordcount", texts, tmp_path / "runs" / name).parts]
    assert find_files([tmp_path / "runs"]) == parts
    assert find_files([tmp_path / "runs/a"]) == parts[:7]
    write("runs/a/notes.txt", "input, or a remark on the results?")
    with pytest.raises(BadInput, match=r"both a run's results and other files.*part-\*"):
        find_files([tmp_path / "runs/a"])


def test_missing_input_and_empty_folders_are_named(tmp_path):
    with pytest.raises(BadInput, match=r"nothing\.txt does not exist"):
        find_files([tmp_path / "nothing.txt"])
    with pytest.raises(BadInput, match="holds no files"):
        find_files([tmp_path])
