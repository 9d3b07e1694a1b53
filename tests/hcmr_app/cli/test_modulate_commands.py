"""`hcmr modulate` and `hcmr demodulate`, through files and pipes."""

import random
import re
import subprocess
from subprocess import PIPE

import numpy as np
import pytest

import phy
from phy.modem.byte_stream import Splitter
from phy.radio.gnuradio.flowgraph import interpreters
from tests.phy.radio.gnuradio.installed import needs_gnuradio

DATA = random.Random(0).randbytes(300_000)
STOCK_CHANNEL = """
import sys
from gnuradio import blocks, channels, filter, gr
graph = gr.top_block()
graph.connect(
    blocks.file_source(8, sys.argv[1]),
    filter.rational_resampler_ccf(4, 1, fractional_bw=0.45),
    channels.channel_model(0.15, 0.003, 1 + 20e-6, [1, 0, 0, 0, 0, 0, 0, 0.4j], 1),
    filter.rational_resampler_ccf(1, 4, fractional_bw=0.45),
    blocks.file_sink(8, sys.argv[2]),
)
graph.run()
"""


@pytest.fixture
def through(hcmr_command):
    def run(data, *arguments):
        return subprocess.run(hcmr_command(*arguments), input=data, capture_output=True)

    return run


@needs_gnuradio
def test_a_file_passes_gnuradios_stock_channel_and_cuts_are_counted(through, write, tmp_path):
    sent = write("sent.cf32", through(DATA, "modulate", "--mcs", "16qam-1/2").stdout)
    subprocess.run([interpreters()[0], "-c", STOCK_CHANNEL, sent, tmp_path / "heard"], check=True)
    heard = np.fromfile(tmp_path / "heard", np.complex64)
    measured = phy.demodulate(heard[:10_000])[0]
    assert measured.mcs == "16qam-1/2" and measured.snr_db < 25
    assert abs(measured.cfo_cycles_per_sample - 4 * 0.003) < 1e-3

    whole = through(heard.tobytes(), "demodulate")
    assert (whole.returncode, whole.stdout, whole.stderr) == (0, DATA, b"")

    ninths = np.array_split(heard, 9)  # the start, the middle and the end go
    cut = through(np.concatenate(ninths[1:4] + ninths[5:8]).tobytes(), "demodulate")
    missing = int(re.search(rb"(\d+) of 300 frames are missing", cut.stderr)[1])
    assert cut.returncode == 1 and 100 <= missing <= 104
    assert len(cut.stdout) == len(DATA) - 1000 * missing


def test_bytes_come_through_while_the_input_is_still_open(hcmr_command):
    with (
        subprocess.Popen(hcmr_command("modulate"), stdin=PIPE, stdout=PIPE) as sender,
        subprocess.Popen(hcmr_command("demodulate"), stdin=sender.stdout, stdout=PIPE) as listener,
    ):
        for line in (b"first\n", b"second\n"):
            sender.stdin.write(line)
            sender.stdin.flush()
            assert listener.stdout.readline() == line
        sender.stdin.close()
        assert listener.stdout.read() == b""
    assert (sender.returncode, listener.returncode) == (0, 0)


def test_symbols_are_written_and_a_listener_that_is_stopped_says_what_it_missed(
    hcmr_command, tmp_path
):
    payloads = Splitter(500).split(DATA[:2000], ended=False)
    samples = np.concatenate([phy.modulate(payload) for payload in payloads[::2]])
    command = hcmr_command("demodulate", "--symbols", tmp_path / "cells")
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE) as listener:
        listener.stdin.write(np.pad(samples, 300_000).tobytes())
        assert listener.stdout.read(1000) == DATA[:500] + DATA[1000:1500]
        listener.terminate()
        assert b"frames missing so far: 1" in listener.stderr.read()
    cells = np.fromfile(tmp_path / "cells", np.complex64)
    assert len(cells) > 8000 and np.allclose(np.abs(cells.view(np.float32)), 0.5**0.5, atol=0.05)


def test_samples_without_frames_and_a_bad_mcs_fail(through):
    nothing = through(DATA[:50_001], "demodulate")  # with NaNs, and a cut sample
    assert nothing.returncode == 1 and nothing.stderr.startswith(b"hcmr: 0 frames were found")
    refused = through(b"", "modulate", "--mcs", "fast")
    assert (refused.returncode, refused.stdout) == (2, b"") and b"16qam-1/2" in refused.stderr
