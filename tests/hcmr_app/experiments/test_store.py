"""A sweep never averages points that were measured with different code."""

import json

import pytest

from hcmr_app import BadInput, RunFailed
from hcmr_app.experiments import store
from hcmr_app.experiments import sweep as sweeps

LAZY_JOB = """
def map(key, line):
    import lazy_helper
    yield line * lazy_helper.N, 1

def reduce(key, values):
    yield key, len(values)
"""
SWEEP = "seeds = {}\n[settings]\njob = 'lazy.py'\ninput = 'a.txt'\nradio = 'wired'\n"


@pytest.fixture
def lazy(write):
    write("a.txt", "red\nfox\n" * 20)
    write("lazy.py", LAZY_JOB)
    return write("lazy_helper.py", "N=1\n")


def test_an_edit_to_a_helper_that_is_imported_late_is_noticed(sweep, lazy):
    before = sweep(SWEEP.format(1)).cells[0].samples("intermediate_bytes")
    assert len(sweep(SWEEP.format(2)).cells[0].runs) == 2
    lazy.write_text("N=100\n")
    with pytest.raises(BadInput, match=r"other code \(lazy_helper\.py\).*--overwrite"):
        sweep(SWEEP.format(3))
    after = sweep(SWEEP.format(3), overwrite=True).cells[0].samples("intermediate_bytes")
    assert len(after) == 3 and min(after) > 5 * before[0]


def test_an_edit_while_the_sweep_runs_stops_it(sweep, lazy, monkeypatch, tmp_path):
    record = store.Journal.record

    def record_and_edit(journal, outcome):
        record(journal, outcome)
        lazy.write_text("N=100\n")

    monkeypatch.setattr(store.Journal, "record", record_and_edit)
    with pytest.raises(RunFailed, match=r"lazy_helper\.py changed while the sweep ran"):
        sweep(SWEEP.format(2))
    assert len(store.read_outcomes(tmp_path / "out")) == 1


def test_an_edit_to_hcmr_itself_is_noticed(sweep, lazy, monkeypatch, tmp_path):
    sweep(SWEEP.format(1))
    stored = (tmp_path / "out" / store.JOURNAL).read_bytes()
    assert json.loads(stored)["source"] == sweeps.source_digest()
    monkeypatch.setattr(store, "source_digest", lambda: "edited")
    with pytest.raises(BadInput, match=r"other code.*hcmr itself"):
        sweep(SWEEP.format(2))
    assert (tmp_path / "out" / store.JOURNAL).read_bytes() == stored


def test_an_edit_to_a_scheme_is_noticed(sweep, write):
    text = "[settings]\nmegabytes = 0.01\nradio = 'wired'\nscheme = 'mine.py'\n"
    scheme = write(
        "mine.py",
        "from mac.slots import *\n"
        "def schedule(values, link):\n"
        "    return [Slot((Stream((min(v.holders),), (Piece(i, v.to, ((0, v.size),)),)),))\n"
        "            for i, v in values.items() if v.size]\n",
    )
    assert sweep(text).succeeded == 1
    scheme.write_text(scheme.read_text().replace("min(", "max("))
    with pytest.raises(BadInput, match=r"other code \(mine\.py\)"):
        sweep(text)


@pytest.mark.parametrize("edited", ["mine.py", "late.py", "b.txt"])
def test_an_edit_costs_only_the_points_that_ran_the_file(sweep, write, tmp_path, edited):
    write("a.txt", "red\nfox\n" * 20), write("b.txt", "red\nfox\n" * 20)
    write("late.py", "NODES = {1, 2, 3, 4, 5, 6}\n")
    write("mine.py", "def place(shares):\n    import late\n    yield late.NODES, 1\n")
    text = """
        seeds = 2
        settings.radio = "wired"
        grid = [{ input = "a.txt", scheme = "mr" }, { input = "b.txt", scheme = "mine.py" }]
    """
    before = sweep(text).cells
    changes = {
        "mine.py": ("late.NODES", "{1}"),
        "late.py": (", 2, 3, 4, 5, 6", ""),
        "b.txt": ("red", "reddish"),
    }
    (tmp_path / edited).write_text((tmp_path / edited).read_text().replace(*changes[edited]))
    with pytest.raises(BadInput, match=r"2 of the 4 points.*--rerun"):
        sweep(text)
    with pytest.raises(BadInput, match="would drop"):
        sweep(text.replace("seeds = 2", "seeds = 1"), rerun=True)
    kept, again = sweep(text.replace("seeds = 2", "seeds = 3"), rerun=True).cells
    assert kept.samples("wall_s")[:2] == before[0].samples("wall_s")
    sizes = [
        {(run["load"], run["input_bytes"]) for run in c.runs.values()} for c in (before[1], again)
    ]
    assert len(again.runs) == 3 and len(sizes[1]) == 1 and sizes[0] != sizes[1]
    assert len((tmp_path / "out" / store.JOURNAL).read_bytes().splitlines()) == 6
