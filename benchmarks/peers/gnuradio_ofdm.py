"""GNU Radio's stock `ofdm_tx` and `ofdm_rx`, run by whichever interpreter has GNU Radio."""

import json
import os
import statistics
import subprocess
from pathlib import Path

from phy.errors import BadInput
from phy.radio.gnuradio.flowgraph import interpreters

_PROGRAM = Path(__file__).with_name("gnuradio_program.py")
# A 1000-byte frame overflows the default buffers. The best of these sizes counts.
_BUFFER_BYTES = (65536, 131072, 524288)


def _interpreter():
    for python in interpreters():
        trial = subprocess.run([python, "-c", "import gnuradio.digital"], capture_output=True)
        if trial.returncode == 0:
            return python
    raise BadInput("no Python interpreter here has GNU Radio: install Debian's gnuradio package")


def gnuradio_rates(frames=2000, repeats=3, parts=("transmit", "receive", "loopback")):
    """The median rate of each part at 30 dB, counting all threads' CPU time."""
    command, runs = [_interpreter(), _PROGRAM, str(frames), str(repeats), *parts], []
    for size in _BUFFER_BYTES:
        environment = os.environ | {"GR_CONF_DEFAULT_BUFFER_SIZE": str(size)}
        output = subprocess.check_output(command, env=environment, timeout=600)
        runs.append(json.loads(output.splitlines()[-1]))
    return {part: max(statistics.median(run[part]) for run in runs) for part in parts}


def gnuradio_loopback_rate(frames=2000, repeats=3):
    """One link's transmitter, channel and receiver in one flowgraph."""
    return gnuradio_rates(frames, repeats, ["loopback"])["loopback"]
