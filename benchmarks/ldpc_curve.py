"""The LDPC decoder alone, beside AFF3CT's published curve for Wi-Fi's (648, 540) code.

Both use BPSK and at most 20 layered iterations. Source: github.com/aff3ct/error_rate_references.
"""

import numpy as np

from phy.coding import ldpc
from phy.kernels.jit import kernel

CODE, LENGTH, INFORMATION = 3, 648, 540
ITERATIONS = 20
AFF3CT = {3.5: 7.48e-2, 4.0: 5.49e-3, 4.5: 2.20e-4}
"""Frame error rate by Eb/N0 in dB."""
_BATCH = 1000


@kernel(cache=False)
def _append_parity(code, codewords, byte_count):
    scratch = np.empty(codewords.shape[1], np.uint8)
    for row in range(len(codewords)):
        ldpc.append_parity(code, codewords[row], byte_count, scratch)


def random_codewords(random, code, count):
    """bits[count, length]; information bits past the last whole byte are zero."""
    information, parity = ldpc.INFORMATION_BITS[code], ldpc.PARITY_BITS[code]
    whole = information // 8
    packed = np.zeros((count, 272), np.uint8)
    packed[:, :whole] = random.integers(0, 256, (count, whole))
    _append_parity(code, packed, whole)
    bits = np.unpackbits(packed, axis=1, count=8 * whole + parity, bitorder="little")
    return np.insert(bits, [8 * whole] * (information % 8), 0, axis=1)


@kernel(cache=False)
def _count_errors(llrs, bits):
    state, errors = np.empty(ldpc.STATE_SIZE, np.int16), 0
    for row in range(len(bits)):
        ldpc.start_decoding(CODE, llrs[row], INFORMATION, state)
        wrong = 0
        for _ in range(ITERATIONS):
            hopeful, wrong = ldpc.iterate(CODE, state, llrs[row]), 0
            for at in range(INFORMATION):
                wrong += (llrs[row, at] < 0) != bits[row, at]
            if not (wrong and hopeful):
                break
        errors += wrong > 0
    return errors


def frame_error_rate(ebn0_db, target_errors, max_frames, seed=0):
    random, frames, errors = np.random.default_rng(seed), 0, 0
    variance = LENGTH / INFORMATION / (2 * 10 ** (ebn0_db / 10))
    while errors < target_errors and frames < max_frames:
        bits = random_codewords(random, CODE, _BATCH)
        received = 1 - 2.0 * bits + variance**0.5 * random.standard_normal(bits.shape, np.float32)
        llrs = np.zeros((_BATCH, LENGTH + 2 * ldpc.LLR_LANES), np.int16)
        llrs[:, :LENGTH] = ldpc.LLR_SCALE * 2 * received / variance
        frames, errors = frames + _BATCH, errors + _count_errors(llrs, bits)
    return errors / frames


def main():
    print(f"{'Eb/N0, dB':>9} {'AFF3CT':>9} {'ours':>9} {'ours, 0.25 dB higher':>21}")
    for ebn0_db, published in AFF3CT.items():
        same, higher = (frame_error_rate(ebn0_db + more, 100, 400_000) for more in (0, 0.25))
        print(f"{ebn0_db:9} {published:9.2e} {same:9.2e} {higher:21.2e}", flush=True)


if __name__ == "__main__":
    main()
