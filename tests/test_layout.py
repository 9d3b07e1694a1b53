"""What import-linter's layers cannot say: no circles, and nothing that Windows lacks."""

import graphlib
import subprocess
import sys

import grimp

PACKAGES = ("hcmr_app", "mac", "phy", "flowgraphs")

LIKE_WINDOWS = """
import os, signal, subprocess, sys
import filelock, psutil  # which choose their ways by the platform

del signal.SIGHUP, os.pread, os.fork, os.killpg
sys.modules.update(fcntl=None, resource=None, termios=None)
start = subprocess.Popen.__init__

def start_without_descriptors(self, *arguments, **options):
    assert not options.get("pass_fds")
    start(self, *arguments, **options)

subprocess.Popen.__init__ = start_without_descriptors
from hcmr_app.cli import main
main()
"""


def test_no_import_runs_in_a_circle():
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 200


def test_a_run_and_a_sweep_need_nothing_that_windows_lacks(tmp_path):
    (tmp_path / "in.txt").write_text("red fox\n" * 100)
    (tmp_path / "s.toml").write_text("[settings]\nmegabytes = 0.01\n")
    for arguments in ("run wordcount in.txt --out run", "sweep s.toml --out sweep --workers 1"):
        command = [sys.executable, "-c", LIKE_WINDOWS, *arguments.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
