import json
from fractions import Fraction

import numpy as np
import pytest

from benchmarks.ldpc_curve import AFF3CT, frame_error_rate
from phy.coding import ldpc_decode, ldpc_encode
from phy.coding.prototypes import PROTOTYPES
from phy.errors import BadInput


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


@pytest.mark.parametrize(("length", "rate"), PROTOTYPES)
def test_every_code_works_within_2_db_of_capacity_and_not_beyond_it(length, rate):
    capacity_db = {"1/2": 0.19, "2/3": 1.06, "3/4": 1.63, "5/6": 2.36}[rate]  # Eb/N0 with BPSK
    random, share = np.random.default_rng(0), float(Fraction(rate))
    bits = random.integers(0, 2, (2, 50, round(length * share)))
    variance = 1 / (2 * share * 10 ** ((capacity_db + np.array([2, -1])[:, None, None]) / 10))
    sent = 1 - 2.0 * ldpc_encode(bits, Fraction(rate), length)
    llrs = 2 * random.normal(sent, variance**0.5) / variance
    above, below = (ldpc_decode(llrs, rate) != bits).any(-1).mean(-1)
    assert above <= 0.04 and below >= 0.96
    assert (ldpc_decode(llrs[0], rate, iterations=1) != bits[0]).any(-1).mean() > 0.3


def test_certain_and_unknown_bits_and_no_codewords():
    bits = np.random.default_rng(0).integers(0, 2, 972)
    llrs = np.where(ldpc_encode(bits, "1/2"), -np.inf, np.inf)
    llrs[::4] = 0
    assert np.array_equal(ldpc_decode(llrs, "1/2"), bits)
    assert ldpc_decode(ldpc_encode(np.zeros((0, 972)), "1/2"), "1/2").shape == (0, 972)


def test_whole_number_llrs_do_not_wrap_round():
    assert ldpc_decode(np.full(648, 100, np.int8), "1/2").sum() == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ldpc_encode(np.zeros(972), "1/3"), "the rates '1/2'"),
        (lambda: ldpc_encode(np.zeros(970), "1/2"), "takes 972 along the last axis, not 970"),
        (lambda: ldpc_encode(np.full(972, 255), "1/2"), "0 or 1"),
        (lambda: ldpc_decode(np.zeros(1000), "1/2"), "has 1000 bits"),
        (lambda: ldpc_decode(np.full(648, np.nan), "1/2"), "real numbers"),
        (lambda: ldpc_decode(np.zeros(648), "1/2", 41), "1 to 40, not 41"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(BadInput, match=message):
        call()
