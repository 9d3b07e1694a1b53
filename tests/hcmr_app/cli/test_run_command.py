import json
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import psutil
import pytest

from hcmr_app.runtime.nodes.local import POOL_INPUT_BYTES


def test_a_book_with_the_defaults_whatever_the_hash_seed(run_hcmr, prose, tmp_path):
    book, runs = prose, []
    for seed in "12":
        out, environment = tmp_path / seed, os.environ | {"PYTHONHASHSEED": seed}
        done = run_hcmr("run", "wordcount", book, "--out", out, env=environment)
        assert done.returncode == 0, done.stderr
        parts = [part.read_text("utf-8") for part in sorted(out.glob("part-*"))]
        runs.append((parts, json.loads((out / "report.json").read_text())["airtime_parts_s"]))
    assert runs[0] == runs[1]
    rows = (line.split("\t") for line in "".join(parts).splitlines())
    assert {word: int(count) for word, count in rows} == Counter(book.read_text("utf-8").split())
    assert all(word in done.stdout for word in ("airtime", "payload", "measured", "3/28"))
    assert "shuffle" in done.stderr


def test_json_is_alone_on_standard_output(run_hcmr, job_file, prose, tmp_path):
    job = job_file("""
        def map(key, line, label):
            print("debugging")
            yield label, 1

        def reduce(key, ones):
            yield key, sum(ones)
    """)
    options = "--radio", "wired", "--json", "--param", "label=a=b", "--fail", "2@map"
    done = run_hcmr("run", job, prose, "--out", tmp_path / "out", *options)
    assert json.loads(done.stdout)["failures"][0]["node"] == 2
    assert "".join(part.read_text() for part in tmp_path.glob("out/part-*")) == "a=b\t600\n"


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["missing.txt"], 2, "missing.txt does not exist"),
        (["--gamma1", "3/2"], 2, "--gamma1"),
        (["--k1", "32", "--gamma1", "1/4", "--k2", "32", "--gamma2", "1/8"], 2, "--scheme packed"),
        (["--frequency", "915e6"], 2, "--radio pluto"),
        (["--snr", "-15"], 1, "Dead links: "),
    ],
    ids=["input", "gamma", "size", "radio", "noise"],
)
def test_errors_are_short_and_leave_nothing(run_hcmr, prose, tmp_path, options, status, message):
    done = run_hcmr("run", "wordcount", prose, *options, "--out", tmp_path / "out", "--quiet")
    (line,) = (line for line in done.stderr.splitlines() if "compiling" not in line)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_process_behind(hcmr_command, job_file, write, tmp_path, how):
    job = job_file("""
        import time

        def map(key, line):
            print("mapping", flush=True)
            yield time.sleep(1000)

        reduce = map
    """)
    text = write("large.txt", ("x" * 99_999 + "\n") * (POOL_INPUT_BYTES // 100_000 + 1))
    options = "--out", tmp_path / "out", "--radio=wired", "--set=processes=2", "--quiet"
    command = hcmr_command("run", job, text, *options)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, process_group=0) as process:
        assert "mapping" in process.stderr.readline()
        children = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, how)
        errors = process.communicate(timeout=60)[1]  # the children share this pipe
    assert len(children) == 2
    assert process.returncode == (-how if how == signal.SIGKILL else 128 + how)
    assert "Traceback" not in errors
    assert not list(tmp_path.glob("out/part-*"))


def test_set_gives_a_parameter_as_it_was_typed(run_hcmr, tmp_path):
    numbers = Path(__file__).parents[2] / "stored/cases/text/grep_numbers.txt"
    options = "--out", tmp_path, "--radio=wired", "--set", "params.pattern=1.10"
    assert run_hcmr("run", "grep", numbers, *options).returncode == 0
    found = "".join(part.read_text() for part in tmp_path.glob("part-*"))
    assert [line.split("\t")[1] for line in found.splitlines()] == ["1.10"]


def test_a_mistyped_option_is_two_lines(run_hcmr):
    done = run_hcmr("run", "wordcount", "in.txt", "--out", "out", "--shceme", "mr")
    cause, cure = done.stderr.splitlines()
    assert (done.returncode, "--scheme" in cause, cure) == (2, True, "See `hcmr run --help`.")


def test_help_imports_nothing_heavy():
    code = "import sys, hcmr_app.cli as cli; cli.build_app(); print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "hcmr_app.cli.run" in imported
    assert not imported & {"numpy", "scipy", "numba", "dask", "matplotlib"}
