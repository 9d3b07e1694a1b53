"""The programs in the manual of release 0.1.0 keep working.

A page's blocks run in order. A block whose first line names a file is saved as that file.
`hcmr` runs in this process, to save its start. Commands that need radios, servers or a package
manager are only parsed.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import hcmr_app
import phy
from hcmr_app.cli import build_app
from hcmr_app.generate import write_sort_records
from hcmr_app.settings import settings_from
from phy.error_rate import measure_error_rate

MANUAL = Path(__file__).parent / "stored/released/d7638b4/manual"
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w-]+\.\w+)\n")
NOT_RUN = re.compile(r"make|sudo|dask|fw_setenv|UNITS=|HCMR_PLUTO|hcmr run JOB")
ONLY_PARSED = re.compile(r"--dask|--radio pluto|hcmr (doctor|emulate)")
CHANGES = {  # mostly to smaller sizes
    "--megabytes 1": "--megabytes 0.05",
    "--megabytes 2": "--megabytes 0.05",
    "megabytes = 0.5": "megabytes = 0.01",
    "seeds = 3": "seeds = 1",
    "seeds = 10": "seeds = 1",
    "from = 3": "from = 8",
    "--frames 10000": "--frames 2",
    "64qam-3/4\n": "64qam-3/4 --frames 2\n",
    "print(*topics.values())": "print(topics['import'], 'form')",
    "--out snr": "--out snr --workers 1",
    "counts --param": "long --param",  # the page uses `counts` twice
    "$UNITS": "--uri ip:127.0.0.1:1 --frequency 915e6",
    "$(seq -f '--uri=ip:127.0.0.1:%g' 5001 5007)": "--uri=ip:127.0.0.1:5001",
    "5001 &": "5001",
    "\\\n": "",
}


@pytest.fixture(autouse=True)
def files_that_the_pages_assume(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    for name in ("book.txt", "README.md"):
        Path(name).write_text("Alice in Wonderland, or MapReduce, by radio\n" * 30)


def run_command(line):
    if NOT_RUN.match(line):
        return
    if not line.startswith("hcmr "):
        subprocess.run(["bash", "-o", "pipefail", "-c", line], check=True)
        return
    name, *arguments = shlex.split(line, comments=True)[1:]
    if ONLY_PARSED.search(line):
        typer.main.get_command(build_app()).commands[name].make_context(name, arguments)
    else:
        assert not build_app()([name, *arguments], "hcmr", standalone_mode=False), line


def run_page(page, **names):
    """Give the names that the page's Python has defined."""
    for language, code in BLOCK.findall((MANUAL / f"{page}.txt").read_text("utf-8")):
        for old, new in CHANGES.items():
            code = code.replace(old, new)
        if named := FILE_NAME.match(code):
            Path(named[1]).write_text(code, "utf-8")
        elif language == "python":
            exec(code, names)
        elif language == "toml":
            Path(f"{page}.toml").write_text(code, "utf-8")
        else:
            for line in code.splitlines():
                run_command(line)
    return names


def test_readme():
    assert dict(run_page("readme")["result"].pairs())["MapReduce,"] == 30
    assert Path("sorted/report.html").exists()


def test_tutorial():
    names = run_page("tutorial")
    assert (names["coded"]["load"], names["plain"]["load"]) == ("3/28", "3/7")
    assert Path("snr/results.csv").exists()
    assert Path("figures/complexity.png").exists()


def test_jobs():
    assert dict(run_page("jobs")["result"].pairs())["Alice"] == 30
    lines = "".join(part.read_text() for part in Path("long").glob("part-*")).splitlines()
    assert sorted(lines) == ["mapreduce,\t30", "wonderland,\t30"]
    assert dict(hcmr_app.run("halving.py", "book.txt", radio="wired").pairs())["Alice"] == 7.5


def test_channels():
    write_sort_records("records.txt", 20_000)
    assert len(run_page("channels")["truth"].frequency_response(1, 4, [0, 0.1])) == 2
    assert hcmr_app.run("sort", "records.txt", config="channels.toml").report["channel"][
        "positions_m"
    ][1] == [3, 0]
    assert Path("second/part-00003").read_bytes() == Path("first/part-00003").read_bytes()


def test_modem():
    samples = phy.modulate(b"payload", mcs="16qam-1/2", waveform=phy.Waveform(64, 16))
    (samples.view("f4") * 4000).astype("<i2").tofile("wifi.dat")
    samples.tofile("take.sigmf-data")
    Path("take.sigmf-meta").write_text(
        '{"global": {"core:datatype": "cf32_le", "core:version": "1.2.0", '
        '"core:sample_rate": 20e6}, "captures": [{"core:sample_start": 0}], "annotations": []}'
    )
    frames = []
    run_page("modem", buffers=[samples[:100], samples[100:]], handle=frames.extend)
    assert [(frame.payload, frame.mcs) for frame in frames] == [(b"payload", "16qam-1/2")]
    assert measure_error_rate("qpsk-1/2", 10.0, max_frames=3).frames == 3


def test_schemes():
    names = run_page("schemes")
    assert len(names["pair_slots"](names["values"])) == 2


def test_settings():
    run_page("settings")
    report = hcmr_app.run("wordcount", "book.txt", config="settings.toml").report
    assert (report["scheme"], report["channel"]["doppler_hz"]) == ("packed", 3)


def test_experiments():
    run_page("experiments")
    run_command("hcmr sweep experiments.toml --out bits --workers 1")
    assert Path("bits/results.csv").read_text("utf-8").count(",ok,") == 6


def test_running():
    run_page("running")
    assert len(settings_from(config="running.toml").dask_workers) == 7
    assert "Alice\t30" in "".join(part.read_text() for part in Path("counts").glob("part-*"))


def test_the_commands_for_plutos_parse():
    run_page("pluto")
    with pytest.raises(typer.BadParameter.__base__):
        run_command("hcmr doctor --no-such-option")
