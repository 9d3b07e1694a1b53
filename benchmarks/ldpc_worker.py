"""Measurements of `phy.coding` that run alike under this checkout and under the release.

`Worker` starts this file with another Python, and calls its functions by name through JSON lines.
"""

import json
import subprocess
import sys
import time
from functools import lru_cache

import numpy as np

from phy.coding import blocks

RELEASE = "build/release/bin/python"
_MCS = {mcs.name: mcs for mcs in blocks.MCS_TABLE}
_STEP_DB = 0.1


class Worker:
    def __init__(self, python):
        pipe = subprocess.PIPE
        self._process = subprocess.Popen([python, __file__], stdin=pipe, stdout=pipe, text=True)

    def __call__(self, function, *arguments):
        print(json.dumps([function.__name__, arguments]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()


@lru_cache(maxsize=1)
def _sent(name, count):
    """Bytes, their symbols [block, symbol], and noise of unit power."""
    random, mcs = np.random.default_rng(0), _MCS[name]
    data = random.integers(0, 256, count * mcs.block_bytes, np.uint8)
    symbols = blocks.encode(data, mcs).reshape(count, -1)
    noise = random.standard_normal((count, 2 * symbols.shape[1]), np.float32).view(np.complex64)
    return data, symbols, noise * 0.5**0.5


def speed(name, snr_db, count):
    """Payload Mbit per CPU second of decoding and of encoding, and the share of blocks lost."""
    data, symbols, noise = _sent(name, count)
    received = symbols + noise * 10 ** (-snr_db / 20)
    snr = np.full(symbols.shape, 10 ** (snr_db / 10), np.float32)
    start_s = time.process_time()
    _, passed = blocks.decode(received, snr, len(data), _MCS[name])
    middle_s = time.process_time()
    blocks.encode(data, _MCS[name])
    end_s, megabits = time.process_time(), 8e-6 * len(data)
    return megabits / (middle_s - start_s), megabits / (end_s - middle_s), 1 - passed.mean()


def thresholds_db(name, gains_db, start_db, count, losses):
    """The SNRs at which those shares of blocks are lost, or None if the MCS is unknown here.

    Symbols take `gains_db` in turn. The blocks that fail are tried again with their noise a step
    weaker, from `start_db` up.
    """
    if name not in _MCS:
        return None
    data, symbols, noise = _sent(name, count)
    gains = np.resize(10 ** (np.array(gains_db, np.float32) / 10), symbols.shape)
    received, snr = np.empty_like(symbols), np.empty_like(gains)
    passed, lost = np.zeros(count, bool), []
    while not lost or lost[-1] > min(losses):
        again = ~passed
        snr[again] = gains[again] * 10 ** ((start_db + _STEP_DB * len(lost)) / 10)
        received[again] = symbols[again] + noise[again] / np.sqrt(snr[again])
        passed = blocks.decode(received, snr, len(data), _MCS[name])[1]
        lost.append(max(count - passed.sum(), 0.5) / count)
    steps = np.interp(-np.log(losses), -np.log(lost), np.arange(len(lost)), left=np.nan)
    return (start_db + _STEP_DB * steps).tolist()


if __name__ == "__main__":
    for line in sys.stdin:
        function, arguments = json.loads(line)
        print(json.dumps(globals()[function](*arguments)), flush=True)
