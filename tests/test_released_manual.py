"""The programs in the manuals of the releases keep working.

A page's blocks run in order. A block whose first line names a file is saved as that file.
`hcmr` runs in this process, to save its start. Commands that need radios, servers or a package
manager are only parsed.
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import typer
from scipy.io import wavfile
from scipy.signal import resample_poly

import hcmr_app
import phy
from hcmr_app.cli import build_app
from hcmr_app.generate import write_sort_records
from hcmr_app.settings import settings_from
from phy.error_rate import measure_error_rate

RELEASED = Path(__file__).parent / "stored/released"
FIRST, SECOND = "d7638b4", "d79a6cc"  # 0.1.0, and the blocks that 0.2.0 added or changed
BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
FILE_NAME = re.compile(r"# ([\w-]+\.\w+)\n")
NOT_RUN = re.compile(
    r"make|sudo|dask|fw_setenv|iio_attr|grcc|QT_|tail -f|UNITS=|HCMR_PLUTO|hcmr run JOB"
)
ONLY_PARSED = re.compile(
    r"--dask|--radio (pluto|gnuradio)|lab.toml"
    r"|hcmr (doctor|emulate|companion|reproduce (--figure headline|--quick --out))"
)
CHANGES = {  # mostly to smaller sizes
    "--megabytes 1": "--megabytes 0.05",
    "--megabytes 2": "--megabytes 0.05",
    "megabytes = 0.5": "megabytes = 0.01",
    "seeds = 3": "seeds = 1",
    "seeds = 10": "seeds = 1",
    '"megabytes": 0.1': '"megabytes": 0.01',
    "observation_time=0.5": "observation_time=0.05",
    "--snr 10:30:5\n": "--snr 10:30:5 --frames 2\n",
    "--snr 12 ": "--snr 12 --frames 2 ",
    "known={2: ..., 3: ...}": "known={2: payloads[2], 3: payloads[3]}",
    "report DIR": "report --help",
    "from = 3": "from = 8",
    "--frames 10000": "--frames 2",
    "64qam-3/4\n": "64qam-3/4 --frames 2\n",
    "print(*topics.values())": "print(topics['import'], 'form')",
    "complexity --out figures": "complexity --out figures --workers 1",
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
    if not line.startswith("hcmr ") or "<" in line:
        subprocess.run(["bash", "-o", "pipefail", "-c", line], check=True)
        return
    name, *arguments = shlex.split(line, comments=True)[1:]
    if ONLY_PARSED.search(line):
        typer.main.get_command(build_app()).commands[name].make_context(name, arguments)
    else:
        assert not build_app()([name, *arguments], "hcmr", standalone_mode=False), line


def run_page(page, release=FIRST, **names):
    """Give the names that the page's Python has defined."""
    text = (RELEASED / release / f"manual/{page}.txt").read_text("utf-8")
    for language, code in BLOCK.findall(text):
        if language in ("text", "matlab") or "sionna" in code:
            continue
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


EXAMPLES = RELEASED / SECOND / "manual/examples"  # which test_examples.py runs


@pytest.fixture
def records():
    return write_sort_records("records.txt", 20_000)


def sorted_in(out):
    lines = sorted(Path("records.txt").read_bytes().splitlines(keepends=True))
    return b"".join(map(Path.read_bytes, sorted(Path(out).glob("part-*")))) == b"".join(lines)


def test_second_readme():
    run_page("readme", SECOND)
    assert sorted_in("sorted") and Path("sorted/report.html").exists()


def test_second_tutorial(records):
    run_page("tutorial", SECOND)
    run_command("hcmr sweep snr.toml --out snr")
    assert sorted_in("ring")
    assert Path("snr/results.csv").read_text("utf-8").count(",ok,") == 9


def test_second_channels(records):
    np.savez("room.npz", gains=np.ones((7, 7, 1)), delays_s=[0.0])
    response = np.exp(2j * np.pi * np.random.default_rng(0).random((7, 7, 1))) * np.ones(56)
    run_page("channels", SECOND, frequencies_hz=np.arange(-28, 28) * 312.5e3, response=response)
    assert sorted_in("sorted")
    run_command("hcmr run sort records.txt --out fitted --set channel.measured_channel=room.npz")
    assert sorted_in("fitted")


def test_second_coding(capsys):
    run_page("coding", SECOND)
    assert 0 <= float(capsys.readouterr().out) < 0.5


def test_second_experiments():
    assert len(run_page("experiments", SECOND)["table"].cells) == 4


def test_second_gnuradio(monkeypatch):
    """GNU Radio has an interpreter of its own, so the chain is only defined here."""
    blocks = SimpleNamespace(sync_block=object, hier_block2=object)
    monkeypatch.setitem(sys.modules, "gnuradio", MagicMock(gr=blocks))
    Path("photo.jpg").write_bytes(photo := bytes(range(256)))
    Path("heard.cf32").symlink_to("sent.cf32")
    run_page("gnuradio", SECOND)
    assert Path("photo.jpg").read_bytes() == photo


def test_second_phy():
    shutil.copy(EXAMPLES / "estimator.py", ".")
    names = run_page("phy", SECOND, **runpy.run_path(EXAMPLES / "slot.py"))
    assert names["got"].payload == names["payloads"][0]


def test_second_radios_and_schemes(records):
    run_page("radios", SECOND)
    scheme = SimpleNamespace(schedule=run_page("schemes", SECOND)["schedule"])
    hcmr_app.run("sort", records, "out", radio="halved.py", scheme=scheme)
    assert sorted_in("out")


def test_second_recordings(records, capsys):
    run_command("hcmr run sort records.txt --out first --record")
    samples = phy.modulate(b"payload", mcs="qpsk-1/2")
    for suffix in ("meta", "data"):
        shutil.copy(f"first/recording/node-1-rx.sigmf-{suffix}", f"take.sigmf-{suffix}")
    (samples.view("f4") * 4000).astype("<i2").tofile("wifi.dat")
    wide = resample_poly(np.pad(samples, 500), 4, 1)
    wide *= np.exp(2j * np.pi * 1.5 / 8 * np.arange(len(wide)))
    wavfile.write("wide.wav", 8_000_000, np.column_stack([wide.real, wide.imag]).astype("f4"))
    run_page("recordings", SECOND)
    assert capsys.readouterr().out.count("7 bytes, decoded") == 2


@pytest.mark.parametrize("page", ["air", "modem", "pluto", "reproduce"])
def test_the_second_manuals_other_pages(page):
    run_page(page, SECOND)
