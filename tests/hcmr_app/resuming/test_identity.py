"""Work is never resumed with other code, however that was imported."""

import hashlib
import shutil

import pytest

from hcmr_app import BadInput
from hcmr_app.runtime.nodes import local
from hcmr_app.runtime.nodes.worker import Worker

JOB = """
import importlib, os, runpy, sys
HERE = os.path.dirname(__file__)
{top}

def map(key, line):
    {late}
    return [(word[:N], 1) for word in line.split()]

def reduce(key, ones):
    yield key, sum(ones)
"""
ELSEWHERE = "sys.path.append(HERE + '/lib')"
IMPORTS = {
    "late": ("job/prefix.py", "", "from prefix import N"),
    "by name": ("job/prefix.py", "", "N = importlib.import_module('pre' + 'fix').N"),
    "run": ("job/prefix.py", "N = runpy.run_path(HERE + '/prefix.py')['N']", ""),
    "elsewhere": ("job/lib/prefix.py", f"{ELSEWHERE}; from prefix import N", ""),
    "late, elsewhere": ("job/lib/prefix.py", ELSEWHERE, "from prefix import N"),
}


@pytest.fixture(params=IMPORTS)
def job_and_helper(request, write):
    name, top, late = IMPORTS[request.param]
    return write("job/job.py", JOB.format(top=top, late=late)), write(name, "N = 1\n")


@pytest.mark.parametrize("finished", [False, True])
def test_an_edited_helper_is_refused(job_and_helper, interrupt, wired, prose, out, finished):
    job, helper = job_and_helper
    wired(job, prose, out) if finished else interrupt(Worker, "reduce", 4, job, prose, out)
    helper.write_text("N = 2\n")
    with pytest.raises(BadInput, match=r"the code in .*prefix\.py has changed"):
        wired(job, prose, out, resume=True)
    assert max(len(key) for key, _ in wired(job, prose).pairs()) == 2
    helper.write_text("N = 1\n")
    assert wired(job, prose, out, resume=True).report["resumed"] != finished


def test_a_job_may_move_with_its_helpers(job_and_helper, interrupt, wired, prose, out, tmp_path):
    job, _ = job_and_helper
    interrupt(Worker, "reduce", 4, job, prose, out)
    moved = shutil.move(job.parent, tmp_path / "moved") / job.name
    assert wired(moved, prose, out, resume=True).report["resumed"]


@pytest.mark.parametrize("job_and_helper", ["late, elsewhere"], indirect=True)
def test_the_report_lists_what_other_processes_ran(job_and_helper, wired, prose, monkeypatch):
    monkeypatch.setattr(local, "POOL_INPUT_BYTES", 0)
    assert wired(job_and_helper[0], prose, processes=2).report["code"] == {
        str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in job_and_helper
    }


def test_a_changed_setting_is_named(interrupt, wired, prose, out):
    interrupt(Worker, "reduce", 4, "wordcount", prose, out, seed=3)
    with pytest.raises(BadInput, match=r"settings have changed \(link.wired_rate_bps, seed\)"):
        wired("wordcount", prose, out, resume=True, link={"wired_rate_bps": 1e6})


READS = {
    "on loading": "SCALE = int(open('scale.txt').read())\nscale = lambda: SCALE",
    "late, by a library": "import numpy\nscale = lambda: int(numpy.loadtxt('scale.txt'))",
}
SCALED = """
import os

def map(key, line):
    with open("log.txt", "a") as log, open("log.txt") as own:
        log.write(own.read(1) or "x")
    yield line, 1

def reduce(word, ones):
    if word == "f" and os.environ["STOP"]:
        raise KeyboardInterrupt
    yield word, scale()
"""


@pytest.mark.parametrize("how", READS)
def test_a_data_file_that_has_changed_is_refused(wired, write, tmp_path, monkeypatch, how):
    monkeypatch.chdir(tmp_path)
    run = write("job.py", READS[how] + SCALED), write("in.txt", "\n".join("abcdefgh")), "out"
    write("scale.txt", "1")
    monkeypatch.setenv("STOP", "yes")
    with pytest.raises(KeyboardInterrupt):
        wired(*run)
    monkeypatch.setenv("STOP", "")
    write("scale.txt", "1000")
    with pytest.raises(BadInput, match=r"the data in .*scale\.txt has changed"):
        wired(*run, resume=True)
    write("scale.txt", "1")
    write("log.txt", "the job's own")
    result = wired(*run, resume=True)
    assert result.pairs() == [(letter, 1) for letter in "abcdefgh"]
    assert [name.rpartition("/")[2] for name in result.report["code"]] == ["job.py", "scale.txt"]
