"""GNU Radio's medium against the embedded one, and the life of its process."""

import signal
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from phy.errors import BadInput, RunFailed
from phy.radio.gnuradio import FLOWGRAPHS
from phy.radio.gnuradio.flowgraph import interpreters
from phy.radio.gnuradio.medium import GnuRadioMedium
from phy.radio.scenario import draw_scenario
from phy.radio.settings import channel_settings
from phy.radio.sim.medium import SimMedium
from tests.phy.radio.gnuradio.installed import needs_gnuradio


def scenario(preset="indoor", **overrides):
    return draw_scenario(channel_settings(preset, {"snr_db": 200} | overrides), 4, seed=2)


def ofdm_like(symbols, seed):
    """Random QPSK on all 56 carriers, with a prefix and untapered edges."""
    grid = 1j ** np.random.default_rng(seed).integers(4, size=(symbols, 64))
    grid[:, 0] = grid[:, 29:36] = 0
    body = np.fft.ifft(grid) * 64 / np.sqrt(56)
    return np.hstack([body[:, -16:], body]).ravel()


def exchange(medium, truth, symbols=50, order=(3, 4)):
    """Nodes 1 and 2 send overlapping bursts. Nodes 3 and 4 take long and short windows."""
    with closing(medium):
        begin, length = medium.info().lead_samples + 500, 80 * symbols
        for node in (1, 2):
            for burst in range(3):
                start = round(truth.clock(node, begin)) + burst * (length - 4)
                rows = [ofdm_like(symbols, 3 * port + burst) for port in truth.ports[node]]
                assert medium.send(node, start, np.squeeze(rows))
        ends = {}
        for node in (3, 4):
            start = round(truth.clock(node, begin)) - 100
            ends[node] = start + 3 * length + 100 * node
            for first, last in ((start, ends[node]), (start + 977, start + 1137)):
                assert medium.capture(node, first, last - first)
        heard = {node: medium.collect(node, ends[node]) for node in order}
    return np.concatenate([capture.samples.ravel() for node in (3, 4) for capture in heard[node]])


def difference_db(medium, truth, symbols=50):
    expected = exchange(SimMedium(truth), truth, symbols)
    error = exchange(medium, truth, symbols) - expected
    return 20 * np.log10(np.linalg.norm(error) / np.linalg.norm(expected))


@needs_gnuradio
@pytest.mark.parametrize(
    ("preset", "overrides", "symbols"),
    [
        ("indoor", {}, 1000),  # long enough for clocks to slip by whole samples
        ("indoor", {"snr_db": 10, "doppler_hz": 200}, 50),
        ("indoor", {"positions_m": [[0, 0], [4, 0], [0, 7], [30, 9]]}, 50),
        ("indoor", {"profile": "tdl-a", "delay_spread_s": 1e-6}, 50),  # hundreds of taps
        ("indoor", {"clock_error_ppm": 100, "carrier_hz": 4e8}, 50),  # shorter blocks
        ("office", {"snr_db": 30}, 50),
        ("office", {"antennas": [2, 1, 3, 1]}, 50),
        ("ideal", {}, 50),
        ("pluto-free", {}, 50),
    ],
)
def test_the_same_bursts_agree_with_sim(preset, overrides, symbols):
    truth = scenario(preset, **overrides)
    assert difference_db(GnuRadioMedium(truth), truth, symbols) < -60


@needs_gnuradio
def test_the_order_of_collecting_changes_no_bit():
    truth = scenario(snr_db=20)
    one, other = (exchange(GnuRadioMedium(truth), truth, 400, order) for order in ((3, 4), (4, 3)))
    assert one.tobytes() == other.tobytes()


@needs_gnuradio
def test_the_companion_file_compiles_to_the_same_channel(tmp_path):
    subprocess.run(["grcc", "-o", tmp_path, FLOWGRAPHS / "channel.grc"], check=True, timeout=120)
    program = tmp_path / "compiled.py"
    program.write_text(
        f"import sys; sys.path += {[str(tmp_path), str(FLOWGRAPHS)]}\n"
        "import channel, hcmr_channel\n"
        "Server = lambda *given: channel.Server(*given, hcmr_channel.hcmr_channel)\n"
    )
    truth = scenario(snr_db=20)
    assert difference_db(GnuRadioMedium(truth, program=program), truth) < -60


@needs_gnuradio
def test_fftw_makes_no_trials_and_keeps_the_users_plans(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    theirs = "from gnuradio import fft; fft.fft_vcc(1, True, [])"
    subprocess.run([interpreters()[0], "-c", theirs], check=True)
    before = (tmp_path / ".gr_fftw_wisdom").read_text().splitlines()
    GnuRadioMedium(scenario()).close()
    after = (tmp_path / ".gr_fftw_wisdom").read_text()
    assert set(before) <= set(after.splitlines()) and "TIMEOUT" in after


def test_a_missing_gnuradio_names_the_cure(tmp_path):
    with pytest.raises(BadInput, match=r"(?s)nowhere: No such file.*apt install gnuradio"):
        GnuRadioMedium(scenario(), python=str(tmp_path / "nowhere"))
    program = tmp_path / "channel.py"
    program.write_text("raise ImportError('no gnuradio here')")
    with pytest.raises(BadInput, match=r"(?s)no gnuradio here.*gnuradio_python"):
        GnuRadioMedium(scenario(), python=sys.executable, program=program)


@needs_gnuradio
def test_a_killed_gnuradio_fails_the_run_clearly():
    truth = scenario()
    medium = GnuRadioMedium(truth)
    medium.flowgraph.process.kill()
    with pytest.raises(RunFailed, match=r"GNU Radio stopped \(killed by signal 9\)"):
        exchange(medium, truth)


PARENT = """
import time
from phy.radio import scenario, settings
from phy.radio.gnuradio import medium as gnuradio
medium = gnuradio.GnuRadioMedium(scenario.draw_scenario(settings.channel_settings(), 2, 0))
print(medium.flowgraph.process.pid, flush=True)
for _ in range(1000):  # a signal that comes just before a sleep does not end it
    time.sleep(0.1)
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@needs_gnuradio
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_parent(how):
    with subprocess.Popen(
        [sys.executable, "-c", PARENT], stdout=subprocess.PIPE, text=True
    ) as parent:
        pid = int(parent.stdout.readline())
        assert is_running(pid)
        parent.send_signal(how)
    deadline = time.monotonic() + 30
    while is_running(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(pid)
