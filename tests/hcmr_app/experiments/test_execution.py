"""Sweeps on Dask, through the command line."""

import os
import signal
import subprocess
import sys
import time

import psutil
from distributed import LocalCluster

from hcmr_app.experiments.sweep import run_sweep

PATIENCE_S = 240
JOB = """
import os, time
from pathlib import Path

def map(key, line, act="work", gate=""):
    if act == "crash":
        os._exit(1)
    while act == "wait" and not Path(gate).exists():
        time.sleep(0.05)
    yield line, 1

def reduce(line, counts):
    yield line, sum(counts)
"""


def grid(folder, *acts):
    (folder / "job.py").write_text(JOB)
    return f"""
        seeds = 2
        settings = {{ job = "job.py", megabytes = 0.01, params.gate = "{folder / "gate"}" }}
        grid = {{ params.act = {list(acts)}, scheme = ["uncoded", "hcmr"] }}
    """


def start(file, out):
    command = [sys.executable, "-m", "hcmr_app", "sweep", file, "--out", out, "--workers", "2"]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    scratch = {"TMPDIR": str(file.parent)}  # which a killed sweep cannot clear
    return subprocess.Popen(command, text=True, env=os.environ | scratch, **pipes)


def wait_until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.1)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_killed_sweep_resumes_to_the_rows_of_one_worker(sweep, sweep_file, tmp_path):
    text, journal = grid(tmp_path, "work", "wait"), tmp_path / "dask/points.jsonl"
    with start(sweep_file(text), tmp_path / "dask") as process:
        try:
            wait_until(lambda: journal.exists() and b"\n" in journal.read_bytes())
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(True)]
            sockets = [socket for member in family for socket in member.net_connections()]
        finally:
            os.kill(process.pid, signal.SIGKILL)
    assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
    wait_until(lambda: all(map(has_ended, family)))

    saved = journal.read_bytes()
    (tmp_path / "gate").touch()
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=3, processes=False, **local) as cluster:
        run_sweep(sweep_file(text), tmp_path / "dask", dask=cluster.scheduler_address)
    sweep(text, out="alone")
    assert journal.read_bytes().startswith(saved)
    assert len(journal.read_bytes().splitlines()) == 8
    assert len({(tmp_path / out / "results.csv").read_bytes() for out in ("dask", "alone")}) == 1


def test_a_point_that_kills_its_worker_fails_alone(sweep_file, tmp_path, read_csv):
    (tmp_path / "job.py").write_text(JOB)
    text = """
        settings = { job = "job.py", megabytes = 0.01, radio = "wired" }
        grid = [{ params.act = "crash" }, { scheme = ["uncoded", "hcmr", "packed"] }]
    """
    process = start(sweep_file(text), tmp_path / "out")
    output, errors = process.communicate(timeout=PATIENCE_S)
    assert process.returncode == 0
    statuses = [row["status"] for row in read_csv(tmp_path / "out/results.csv")]
    assert statuses == ["failed", "ok", "ok", "ok"]
    assert "killed its worker" in errors and "4 of 4 points, 1 failed" in errors
    assert "Traceback" not in errors
    assert "0 (1 failed)" in output
