"""CPU time of the simulated media for each sample of airtime, child processes included."""

import argparse
import os
import time

import numpy as np

from phy.radio.gnuradio.medium import GnuRadioMedium
from phy.radio.scenario import draw_scenario
from phy.radio.settings import channel_settings
from phy.radio.sim.medium import SimMedium

MEDIA = {"sim": SimMedium, "gnuradio": GnuRadioMedium}
ROUND = 32_000
LISTENERS = (4, 5, 6, 7)


def cpu_s(radio, preset, senders, burst_samples, rounds, antennas=1):
    before = time.process_time() + sum(os.times()[2:4])
    truth = draw_scenario(channel_settings(preset, {"antennas": antennas}), 8, seed=0)
    iq = np.random.default_rng(0).standard_normal((antennas, 2 * burst_samples), np.float32)
    medium = MEDIA[radio](truth)
    lead = medium.info().lead_samples
    for turn in range(rounds):
        for node in (*senders, *LISTENERS):
            start = round(truth.clock(node, lead + 100 + turn * ROUND))
            medium.collect(node, start - lead - 50)
            for first in range(start, start + ROUND, burst_samples):
                if node in senders:
                    medium.send(node, first, iq.view(np.complex64))
                else:
                    medium.capture(node, first, burst_samples)
    medium.collect(1, medium.now(1) + 2 * (lead + ROUND))
    medium.close()
    return time.process_time() + sum(os.times()[2:4]) - before


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("radios", nargs="*", default=list(MEDIA))
    parser.add_argument("--rounds", type=int, default=60)
    options = parser.parse_args()
    print(f"{'radio':10}{'preset':14}{'links':>6}{'antennas':>9}{'burst':>7}{'ns a sample':>13}")
    for radio in options.radios:
        for preset in ("indoor", "office"):
            cpu_s(radio, preset, (1,), 1000, 1)  # compiles
        start_s = cpu_s(radio, "indoor", (1,), ROUND, 0)
        for preset, senders, antennas, burst in (
            ("indoor", (1, 2), 1, ROUND),
            ("indoor", (1, 2), 2, ROUND),
            ("indoor", (1, 2, 3, 8), 1, ROUND),
            ("indoor", (1, 2), 1, 1000),
            ("office", (1, 2), 1, ROUND),
            ("office", (1, 2), 2, ROUND),
            ("pluto-shared", (1, 2), 1, ROUND),
        ):
            spent_s = cpu_s(radio, preset, senders, burst, options.rounds, antennas) - start_s
            each_ns = 1e9 * spent_s / (options.rounds * ROUND)
            links = len(senders) * len(LISTENERS)
            print(f"{radio:10}{preset:14}{links:6}{antennas:9}{burst:7}{each_ns:13.0f}")
        print(f"{radio} starts in {start_s:.2f} s")


if __name__ == "__main__":
    main()
