"""`modulate` and `demodulate` beside liquid-dsp and GNU Radio, in payload bits per CPU second.

Ours sends 1000-byte 16qam-1/2 frames, and the peers uncoded QPSK: the same bits on each carrier.
"""

import statistics
import time

import numpy as np
from offset_channel import white_noise
from peers import gnuradio_rates, liquid_rates

import phy

FRAMES, PAYLOAD_BYTES, MCS = 2000, 1000, "16qam-1/2"
REPEATS = 5


def median_rate(work):
    seconds = []
    for _ in range(1 + REPEATS):
        began = time.process_time()
        work()
        seconds.append(time.process_time() - began)
    return 8 * FRAMES * PAYLOAD_BYTES / statistics.median(seconds[1:])


def our_rates():
    random = np.random.default_rng(0)
    payloads = [random.bytes(PAYLOAD_BYTES) for _ in range(FRAMES)]

    def transmit():
        for payload in payloads:
            phy.modulate(payload, MCS)

    def receive_rate(snr_db):
        capture = samples + white_noise(random, len(samples), snr_db)
        if [frame.payload for frame in phy.demodulate(capture)] != payloads:
            raise RuntimeError(f"frames were lost at {snr_db} dB")
        return median_rate(lambda: phy.demodulate(capture))

    samples = np.concatenate([phy.modulate(payload, MCS) for payload in payloads])
    return median_rate(transmit), receive_rate(30), receive_rate(9)


def main():
    transmit, receive_strong, receive_weak = our_rates()
    liquid, gnuradio = liquid_rates(FRAMES, REPEATS), gnuradio_rates(FRAMES)
    print(f"{'':22}{'Mbit/s':>8}  {'peer':28}{'Mbit/s':>8}{'ratio':>8}{'target':>8}")
    for name, ours, peer, theirs, target in (
        ("demodulate, 30 dB", receive_strong, "liquid-dsp receiver", liquid["receive"], 2),
        ("demodulate, 9 dB", receive_weak, "GNU Radio receiver, 30 dB", gnuradio["receive"], 3),
        ("modulate", transmit, "liquid-dsp transmitter", liquid["transmit"], 2),
    ):
        ratio = ours / theirs
        print(f"{name:22}{ours / 1e6:8.1f}  {peer:28}{theirs / 1e6:8.1f}{ratio:8.2f}{target:8}")
    for part in ("transmit", "loopback"):
        print(f"{'':32}{'GNU Radio ' + part:28}{gnuradio[part] / 1e6:8.1f}")


if __name__ == "__main__":
    main()
