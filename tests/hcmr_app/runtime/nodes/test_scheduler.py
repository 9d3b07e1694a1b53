"""A Dask scheduler that dies in the middle of a command."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

SCHEDULER = """
import asyncio, distributed

async def serve():
    local = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    async with distributed.Scheduler(port=0, **local) as scheduler:
        async with distributed.Worker(scheduler.address, nthreads=1, **local):
            print(scheduler.address, flush=True)
            await scheduler.finished()

asyncio.run(serve())
"""
JOB = """
import pathlib, time
HERE = pathlib.Path({folder!r})

def map(key, line):
    yield line, 1

def reduce(key, values):
    with open(HERE / "reduced", "a") as file:
        file.write("x")
    while (HERE / "reduced").stat().st_size > 150 and (HERE / "hold").exists():
        time.sleep(0.05)
    yield key, sum(values)
"""


@contextmanager
def started(command, **options):
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("kind", ["run", "sweep"])
def test_the_cause_is_named_and_saved_work_is_kept(kind, write, hcmr_command, run_hcmr, tmp_path):
    job = write("job.py", JOB.format(folder=str(tmp_path)))
    text = write("in.txt", "".join(f"w{n}\n" for n in range(160 if kind == "run" else 100)))
    plan = write("s.toml", "seeds = 2\n[settings]\njob='job.py'\ninput='in.txt'\nradio='wired'")
    reduced, hold, out = write("reduced", ""), write("hold", ""), tmp_path / "out"
    arguments = [kind, *([job, text, "--radio=wired"] if kind == "run" else [plan]), "--out", out]

    quietly = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "cwd": tmp_path}
    with started([sys.executable, "-c", SCHEDULER], **quietly) as scheduler:
        address = scheduler.stdout.readline().strip()
        command = hcmr_command(*arguments, "--quiet", "--dask", address)
        with started(command, stderr=subprocess.PIPE) as run:
            saved = ".checkpoint/stage-1-part-*" if kind == "run" else "points.jsonl"
            while reduced.stat().st_size <= 150 or not any(out.glob(saved)):
                assert run.poll() is None, run.stderr.read()
                time.sleep(0.05)
            scheduler.kill()
            errors = run.communicate(timeout=120)[1]
    assert run.returncode == 1 and len(errors.splitlines()) == 1, errors
    assert f"scheduler at {address} has stopped" in errors

    hold.unlink()
    reduced.write_text("")
    again = run_hcmr(*arguments, "--resume", *(["--json"] if kind == "run" else ["--workers=1"]))
    assert again.returncode == 0, again.stderr
    assert 0 < reduced.stat().st_size < 160
    assert kind == "sweep" or json.loads(again.stdout)["failures"] == []
