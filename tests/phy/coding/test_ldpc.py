import json
from fractions import Fraction

import numpy as np
import pytest

from benchmarks.ldpc_curve import AFF3CT, frame_error_rate
from phy.coding import ldpc_encode
from phy.coding.prototypes import PROTOTYPES


@pytest.mark.parametrize(("length", "rate"), PROTOTYPES)
def test_codewords_satisfy_the_published_parity_checks(shared, length, rate):
    matrices = json.loads((shared / "reference/wifi_ldpc_prototypes.json").read_text())
    published = matrices[f"{length}_{rate}"]
    bits = np.random.default_rng(0).integers(0, 2, (20, int(length * Fraction(rate))))
    columns = ldpc_encode(bits, rate, length).reshape(20, 24, published["z"])
    assert 0.45 < columns.mean() < 0.55
    for row in published["matrix"]:
        rolled = [
            np.roll(columns[:, at], -shift, axis=1) for at, shift in enumerate(row) if shift >= 0
        ]
        assert not (np.sum(rolled, axis=0) % 2).any()


@pytest.mark.parametrize("ebn0_db", [3.5, 4.0])
def test_decoder_follows_the_published_curve(ebn0_db):
    # A quarter of a decibel is a factor of more than three here.
    assert 0.6 < frame_error_rate(ebn0_db, 100, 20_000) / AFF3CT[ebn0_db] < 1.7
