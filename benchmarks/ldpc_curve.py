"""The LDPC decoder alone, beside AFF3CT's published curve for Wi-Fi's (648, 540) code.

Both use BPSK and at most 20 layered iterations. Source: github.com/aff3ct/error_rate_references.
"""

import numpy as np

from phy.coding import ldpc_decode, ldpc_encode

RATE, LENGTH, INFORMATION = "5/6", 648, 540
ITERATIONS = 20
AFF3CT = {3.5: 7.48e-2, 4.0: 5.49e-3, 4.5: 2.20e-4}
"""Frame error rate by Eb/N0 in dB."""
_BATCH = 1000


def frame_error_rate(ebn0_db, target_errors, max_frames, seed=0):
    random, frames, errors = np.random.default_rng(seed), 0, 0
    variance = LENGTH / INFORMATION / (2 * 10 ** (ebn0_db / 10))
    while errors < target_errors and frames < max_frames:
        bits = random.integers(0, 2, (_BATCH, INFORMATION), np.uint8)
        noise = variance**0.5 * random.standard_normal((_BATCH, LENGTH), np.float32)
        received = 1 - 2.0 * ldpc_encode(bits, RATE, LENGTH) + noise
        wrong = ldpc_decode(2 * received / variance, RATE, ITERATIONS) != bits
        frames, errors = frames + _BATCH, errors + wrong.any(axis=1).sum()
    return errors / frames


def main():
    print(f"{'Eb/N0, dB':>9} {'AFF3CT':>9} {'ours':>9} {'ours, 0.25 dB higher':>21}")
    for ebn0_db, published in AFF3CT.items():
        same, higher = (frame_error_rate(ebn0_db + more, 100, 400_000) for more in (0, 0.25))
        print(f"{ebn0_db:9} {published:9.2e} {same:9.2e} {higher:21.2e}", flush=True)


if __name__ == "__main__":
    main()
