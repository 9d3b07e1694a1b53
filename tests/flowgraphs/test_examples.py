"""The Companion blocks and the example flowgraphs, compiled by grcc and run with no display."""

import os
import random
import shutil
import subprocess
import sys

import pytest

from phy.radio.gnuradio import FLOWGRAPHS
from phy.radio.gnuradio.flowgraph import interpreters
from tests.phy.radio.gnuradio.installed import needs_gnuradio

pytestmark = needs_gnuradio

DATA = random.Random(0).randbytes(30_000)
ENDLESS = """
import time, hcmr_blocks
from gnuradio import blocks, gr
graph, sink = gr.top_block(), blocks.vector_sink_b()
graph.connect(
    blocks.vector_source_b(range(250), repeat=True),
    hcmr_blocks.Modulate(mcs="64qam-3/4", frame_bytes=333),
    hcmr_blocks.Demodulate(),
    blocks.head(1, 50_000),
    sink,
)
graph.start()
while len(sink.data()) < 50_000:
    time.sleep(0.05)
graph.stop()
graph.wait()
assert list(sink.data()) == list(range(250)) * 200
"""


@pytest.fixture(scope="module")
def run_at_home(tmp_path_factory):
    """Run a command in a new home, where the blocks are installed and the examples compiled."""
    home = tmp_path_factory.mktemp("a home")
    environment = os.environ | {"HOME": str(home), "QT_QPA_PLATFORM": "offscreen"}
    for name in ("DISPLAY", "GRC_HIER_PATH"):
        environment.pop(name, None)

    def run(*command, folder="."):
        options = {"capture_output": True, "text": True, "timeout": 300}
        return subprocess.run(command, cwd=home / folder, env=environment, **options)

    examples = [shutil.copy(example, home) for example in FLOWGRAPHS.glob("*.grc")]
    for command in ([sys.executable, "-m", "hcmr_app", "companion"], ["grcc", *examples]):
        done = run(*command)
        assert done.returncode == 0, done.stdout + done.stderr
    (home / "sent.bin").write_bytes(DATA)
    run.home = home
    return run


def test_the_pluto_link_compiles_to_gnuradios_own_iio_blocks(run_at_home):
    """It needs hardware, so it is never run."""
    program = (run_at_home.home / "pluto_link.py").read_text()
    compile(program, "pluto_link.py", "exec")
    for block in ("iio.fmcomms2_sink_fc32", "iio.fmcomms2_source_fc32", "hcmr_blocks.Modulate"):
        assert block in program


def test_the_file_link_delivers_the_file_or_says_what_is_missing(run_at_home):
    link = interpreters()[0], "file_link.py", "--input-file=sent.bin", "--stay-open=0"
    done = run_at_home(*link)
    assert done.returncode == 0, done.stderr
    assert (run_at_home.home / "received.bin").read_bytes() == DATA
    noisy = run_at_home(*link, "--mcs=256qam-5/6", "--noise-voltage=0.5")
    assert noisy.returncode == 1 and "frames are missing" in noisy.stderr


def test_an_endless_flowgraph_can_be_stopped(run_at_home):
    done = run_at_home(interpreters()[0], "-c", ENDLESS, folder=".grc_gnuradio")
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr


def test_the_blocks_go_where_this_release_of_companion_looks(tmp_path):
    """From 3.10.11 that is a folder of state, as this stand-in for GNU Radio says."""
    config = tmp_path / "gnuradio" / "grc" / "core" / "Config.py"
    config.parent.mkdir(parents=True)
    (tmp_path / "gnuradio" / "__init__.py").touch()
    config.write_text(f"class Config: hier_block_lib_dir = {str(tmp_path / 'state')!r}")
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "PYTHONPATH": str(tmp_path)}
    subprocess.run([sys.executable, "-m", "hcmr_app", "companion"], env=environment, check=True)
    assert (tmp_path / "state" / "hcmr_modulate.block.yml").exists()
    assert not (tmp_path / ".grc_gnuradio").exists()
