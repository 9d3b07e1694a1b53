import os
import subprocess
import sys
import time
from types import ModuleType

import psutil
import pytest

import hcmr_app
from hcmr_app import RunFailed, Stage
from hcmr_app.runtime.nodes import local


@pytest.fixture(autouse=True)
def pool_for_any_input(monkeypatch):
    monkeypatch.setattr(local, "POOL_INPUT_BYTES", 0)


def test_other_processes_do_the_work_and_their_time_counts(wired, write):
    def burn(key, line):
        until_s = time.process_time() + 0.1
        while time.process_time() < until_s:
            pass
        yield key, line

    stage = Stage(burn, lambda key, values: [(os.getpid(), None)])
    result = wired(stage, write("in.txt", "a\nb\n"), processes=2)
    assert result.report["cpu_s"]["map"] > 0.75  # two lines, each mapped four times
    assert not any(psutil.pid_exists(process) for process, _ in result.pairs())


def test_failures_are_survived_with_a_pool(wired, prose, counts):
    fail = ["1@map", "2@shuffle", "4@reduce", "5@reduce"]
    assert wired("wordcount", prose, processes=2, fail=fail).pairs() == counts


def test_users_parts_work_with_a_pool(prose, counts, users_parts):
    one, two = (hcmr_app.run("wordcount", prose, processes=n, **users_parts) for n in (1, 2))
    assert (two.pairs(), two.report["airtime_s"]) == (counts, one.report["airtime_s"])


def process_id(key, values):
    yield os.getpid(), None


def test_functions_of_a_module_that_others_cannot_import_travel_whole(wired, prose):
    assert os.getpid() not in dict(wired(Stage(reduce=process_id), prose, processes=2).pairs())


def test_a_stage_that_cannot_be_loaded_elsewhere_runs_here(wired, prose, monkeypatch):
    monkeypatch.setitem(sys.modules, "only_here", only_here := ModuleType("only_here"))
    stage = Stage(reduce=lambda key, values: only_here and process_id(key, values))
    assert dict(wired(stage, prose, processes=2).pairs()) == {os.getpid(): None}


def test_a_crashed_process_is_a_clear_failure(wired, prose):
    with pytest.raises(RunFailed, match="ended suddenly"):
        wired(Stage(lambda key, line: os._exit(1)), prose, processes=2)


def test_a_script_needs_no_main_guard(write, prose):
    script = f"""
import hcmr_app
from hcmr_app.runtime.nodes import local
local.POOL_INPUT_BYTES = 0
print("started")

def map(key, line):
    yield "lines", 1

def reduce(key, ones):
    yield key, sum(ones)

job = hcmr_app.Stage(map, reduce)
print(hcmr_app.run(job, [{str(prose)!r}], radio="wired", processes=2).pairs())
"""
    printed = subprocess.check_output([sys.executable, write("script.py", script)], text=True)
    assert printed == "started\n[('lines', 600)]\n"
