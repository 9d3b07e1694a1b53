"""How much more SNR `phy.demodulate` needs than the release's, on the same frames and noise.

Each frame of 1000 bytes meets its own channel, delay, ±100 kHz and ±40 ppm. Bisection finds the
least SNR at which it is decoded. A cell is the mean of the differences in dB, with its standard
error; negative is better. An MCS that the other Python lacks is left out.
"""

import argparse
import json
import subprocess

import numpy as np
from offset_channel import impair, white_noise

import phy
from phy.errors import BadInput

NAMES = ("bpsk-1/2", "qpsk-1/2", "16qam-1/2", "64qam-3/4", "256qam-5/6")
NAMES += ("1024qam-3/4", "4096qam-5/6")
CHANNELS = {"white noise": [1.0], "Rayleigh, 50 ns": np.exp(-np.arange(8))}
LOWEST_DB, HIGHEST_DB, HALVINGS = -8.0, 56.0, 11


def threshold_db(name, powers, seed):
    random = np.random.default_rng(seed)
    payload, taps = random.bytes(1000), white_noise(random, len(powers), 0) * np.sqrt(powers)
    faded = np.convolve(phy.modulate(payload, name), taps / np.linalg.norm(taps))
    clean = impair(random, faded, 200)
    noise, low, high = white_noise(random, len(clean), 0), LOWEST_DB, HIGHEST_DB
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        found = phy.demodulate(clean + noise * np.float32(10 ** (-middle / 20)))
        low, high = (low, middle) if [f.payload for f in found] == [payload] else (middle, high)
    return high


def thresholds_db(frames):
    """By MCS, [channel, frame]."""
    found = {}
    for name in NAMES:
        try:
            found[name] = [
                [threshold_db(name, powers, seed) for seed in range(frames)]
                for powers in CHANNELS.values()
            ]
        except BadInput:
            continue
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default="build/release/bin/python", help="its Python")
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--json", action="store_true", help="print this Python's thresholds")
    options = parser.parse_args()
    now = thresholds_db(options.frames)
    if options.json:
        return print(json.dumps(now))
    command = [options.release, __file__, "--json", "--frames", str(options.frames)]
    print(f"{'':12}" + "".join(f"{name + ': median SNR, change':>38}" for name in CHANNELS))
    for name, before in json.loads(subprocess.check_output(command)).items():
        changes = np.subtract(now[name], before)
        errors = changes.std(axis=1) / options.frames**0.5
        cells = zip(np.median(now[name], axis=1), changes.mean(axis=1), errors, strict=True)
        print(f"{name:12}" + "".join("{:24.1f}{:+7.2f} ± {:.2f}".format(*cell) for cell in cells))


if __name__ == "__main__":
    main()
