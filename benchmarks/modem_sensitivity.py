"""What the single-link receiver loses, and what it wrongly accepts, when told nothing.

Frames hold 1000 bytes and meet white noise, a random delay, ±100 kHz at 20 MS/s and ±40 ppm.
"""

import numpy as np
from offset_channel import impair, white_noise

import phy

IDEAL_DB = {"qpsk-1/2": 0.8, "16qam-1/2": 6.2, "64qam-3/4": 15.3, "256qam-5/6": 22.3}
"""Where a receiver that knows the channel and clocks loses a tenth of the frames."""
MARGINS_DB = (0.0, 0.25, 0.5, 1.5)
PAYLOAD_BYTES = 1000


def loss(random, mcs, snr_db, frames=500):
    lost = 0
    for _ in range(frames):
        payload = random.bytes(PAYLOAD_BYTES)
        found = phy.demodulate(impair(random, phy.modulate(payload, mcs), snr_db))
        lost += [frame.payload for frame in found] != [payload]
    return lost / frames


def back_to_back(random, captures=200, frames=50):
    """Frames lost at 30 dB from whole captures, and from captures cut at random places."""
    lost_whole = lost_cut = 0
    for _ in range(captures):
        payloads = [random.bytes(PAYLOAD_BYTES) for _ in range(frames)]
        sent = [phy.modulate(payload, random.choice(list(IDEAL_DB))) for payload in payloads]
        capture = impair(random, np.concatenate(sent), 30)
        lost_whole += len(set(payloads) - {frame.payload for frame in phy.demodulate(capture)})
        receiver, cuts = phy.Receiver(), np.sort(random.integers(0, len(capture), 4 * frames))
        found = [frame for piece in np.split(capture, cuts) for frame in receiver.feed(piece)]
        lost_cut += len(set(payloads) - {frame.payload for frame in found + receiver.finish()})
    return captures * frames, lost_whole, lost_cut


def from_noise(random, pieces=100):
    receiver = phy.Receiver()
    found = [
        each for _ in range(pieces) for each in receiver.receptions(white_noise(random, 10**6, 0))
    ]
    return pieces * 10**6, len(found), sum(each.frame is not None for each in found)


def main():
    random = np.random.default_rng(0)
    print(f"{'share lost at':12}{'ideal':>9}" + "".join(f"{more:+9.2f}" for more in MARGINS_DB))
    for mcs, ideal_db in IDEAL_DB.items():
        losses = "".join(f"{loss(random, mcs, ideal_db + more):9.3f}" for more in MARGINS_DB)
        print(f"{mcs:12}{ideal_db:7} dB{losses}", flush=True)
    print(
        "Of {:,} frames at 30 dB: {} lost back to back, {} lost cut".format(*back_to_back(random))
    )
    print("In {:,} samples of noise: {} bursts, {} frames".format(*from_noise(random)))


if __name__ == "__main__":
    main()
