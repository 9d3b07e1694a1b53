import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest

from phy.errors import BadInput
from phy.helper import Helper, HelperEnded

PROGRAM = """
import os, pathlib, sys, time

class BadInput(Exception): pass

class Served:
    def __init__(self, folder): self.folder = pathlib.Path(folder)
    def double(self, x): print("noise"); return x * 2
    def refuse(self): raise BadInput("no")
    def crash(self): print("last words", file=sys.stderr); os._exit(3)
    def hang(self): (self.folder / "hanging").touch(); time.sleep(600)
    def close(self): (self.folder / "closed").touch()
"""


@pytest.fixture
def factory(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    return f"{tmp_path / 'program.py'}:Served"


@pytest.fixture
def helper(factory, tmp_path):
    with closing(Helper()) as started:
        started.open(factory, str(tmp_path))
        yield started


def wait_for(path):
    deadline_s = time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline_s
        time.sleep(0.01)


def test_results_and_errors_come_back_whatever_is_printed(helper):
    assert helper.call("double", b"ab" * 500_000) == b"ab" * 1_000_000
    with pytest.raises(BadInput, match="no"):
        helper.call("refuse")
    assert helper.call("double", 2) == 4


@pytest.mark.parametrize(("method", "reason"), [("crash", "last words"), ("hang", "no answer")])
def test_an_end_is_explained(helper, method, reason):
    with pytest.raises(HelperEnded, match=reason):
        helper.call(method, timeout_s=0.2 if method == "hang" else None)
    with pytest.raises(HelperEnded, match=reason):
        helper.call("double", 1)


def test_closing_interrupts_a_call_and_closes_the_object(helper, tmp_path):
    closer = threading.Thread(target=lambda: (wait_for(tmp_path / "hanging"), helper.close()))
    closer.start()
    with pytest.raises(HelperEnded):
        helper.call("hang")
    closer.join()
    assert (tmp_path / "closed").exists() and helper.process.returncode == 0


def test_the_object_is_closed_when_the_parent_is_killed(factory, tmp_path):
    code = "import phy.helper, sys; h = phy.helper.Helper(); h.open(*sys.argv[1:]); h.call('hang')"
    with subprocess.Popen([sys.executable, "-c", code, factory, tmp_path]) as parent:
        wait_for(tmp_path / "hanging")
        parent.kill()
    wait_for(tmp_path / "closed")
