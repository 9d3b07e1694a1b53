import hashlib
import platform
import re

import numpy as np
from numba import types

from phy.coding import MCS_TABLE, decode, decoder, encode
from phy.kernels.jit import subkernel


def test_every_cpu_decodes_the_same_bytes():
    """Many blocks fail, and their last guesses show a difference in any one LLR."""
    random, digest, passed = np.random.default_rng(0), hashlib.sha256(), []
    for mcs in MCS_TABLE:
        for count in (5, 60, 6 * mcs.block_bytes):
            sent = encode(random.bytes(count), mcs, count)
            # Whole numbers and single operations round alike everywhere.
            steps = round(48 * (2 ** float(mcs.bits_per_symbol * mcs.code_rate) - 1) ** 0.5)
            scales = (random.integers(steps // 2, steps * 3 // 2, len(sent)) / 40).astype("f4")
            parts = random.integers(-100, 101, (6, 2 * len(sent))).sum(0).astype("f4")
            noise = (parts / np.repeat(scales * 200, 2)).view(np.complex64)
            for stated in (scales * scales, scales * scales * 8):
                data, good = decode(sent + noise, stated, count, mcs, count)
                digest.update(sent.tobytes() + data.tobytes() + good.tobytes())
                passed += good.tolist()
    assert 0.25 < np.mean(passed) < 0.75
    assert digest.hexdigest()[:16] == "131148a57bc86910"


def test_a_layer_is_updated_in_vector_registers():
    update = subkernel(decoder._update_layer.py_func)
    signature = (types.int64, types.int64, types.int8[::1], types.int64[::1])
    update.compile(signature)
    on_arm = platform.machine().lower() in ("aarch64", "arm64")
    saturating_sums = r"sqadd(\.16b|\s+v\d+\.16b)" if on_arm else r"paddsb\s.*%[xyz]mm"
    assert re.search(saturating_sums, update.inspect_asm(signature))
