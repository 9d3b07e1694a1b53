"""`modulate` and `demodulate` beside liquid-dsp, GNU Radio and the release.

Rates are payload Mbit per CPU second. Ours sends 1000-byte 16qam-1/2 frames, and the peers uncoded
QPSK at 30 dB: the same bits on each carrier. We and liquid-dsp take turns, and each turn gives a
ratio.
"""

import argparse
import json
import subprocess
import time

import numpy as np
from offset_channel import white_noise

import phy

FRAMES, PAYLOAD_BYTES, MCS = 2000, 1000, "16qam-1/2"
TURNS = 5
ROWS = (  # with the part of the peers to compare, and the target over liquid-dsp
    ("demodulate, 30 dB", "receive", 3),
    ("demodulate, 9 dB", "receive", 2),
    ("modulate", "transmit", 2),
)


def rate(work, *arguments):
    began = time.process_time()
    work(*arguments)
    return 8 * FRAMES * PAYLOAD_BYTES / (time.process_time() - began)


def our_turns():
    """Yield the rates of `ROWS` again and again."""
    random = np.random.default_rng(0)
    payloads = [random.bytes(PAYLOAD_BYTES) for _ in range(FRAMES)]
    samples = np.concatenate([phy.modulate(payload, MCS) for payload in payloads])
    captures = [samples + white_noise(random, len(samples), snr_db) for snr_db in (30, 9)]
    for capture in captures:
        if [frame.payload for frame in phy.demodulate(capture)] != payloads:
            raise RuntimeError("frames were lost")

    def transmit():
        for payload in payloads:
            phy.modulate(payload, MCS)

    for _ in range(TURNS):
        yield [*(rate(phy.demodulate, capture) for capture in captures), rate(transmit)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default="build/release/bin/python", help="its Python")
    parser.add_argument("--json", action="store_true", help="print this Python's own rates")
    options = parser.parse_args()
    if options.json:
        return print(json.dumps(np.median(list(our_turns()), axis=0).tolist()))
    from peers import gnuradio_rates, liquid_rates  # which the release cannot import

    turns = [(ours, liquid_rates(FRAMES, 1)) for ours in our_turns()]
    release = json.loads(subprocess.check_output([options.release, __file__, "--json"]))
    gnuradio = gnuradio_rates(FRAMES, parts=("transmit", "receive"))
    print(f"{'':20}{'now':>7}{'release':>9}{'GNU Radio':>11}{'liquid':>8}  ratio (range)  target")
    for row, (name, part, target) in enumerate(ROWS):
        ours, liquid = np.array([(ours[row], theirs[part]) for ours, theirs in turns]).T / 1e6
        low, middle, high = np.percentile(ours / liquid, [0, 50, 100])
        print(
            f"{name:20}{np.median(ours):7.1f}{release[row] / 1e6:9.1f}{gnuradio[part] / 1e6:11.1f}"
            f"{np.median(liquid):8.1f}  {middle:.2f} ({low:.2f} to {high:.2f})  {target}"
        )


if __name__ == "__main__":
    main()
