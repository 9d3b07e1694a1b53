import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.offset_channel import white_noise
from phy.coding import decode, encode, symbol_count
from phy.coding.mcs import MCS_TABLE, mcs_named
from phy.errors import BadInput


def random_bytes(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, count, np.uint8)


def test_the_table_has_every_modulation_at_every_rate():
    assert len({mcs.name for mcs in MCS_TABLE}) == 28
    released = [(bits, rate) for bits in (1, 2, 4, 6, 8) for rate in ("1/2", "2/3", "3/4", "5/6")]
    assert [(mcs.bits_per_symbol, str(mcs.code_rate)) for mcs in MCS_TABLE[:20]] == released
    assert [mcs.block_bytes for mcs in MCS_TABLE[:4]] == [117, 158, 178, 198]
    assert mcs_named("64QAM-3/4").bits_per_symbol == 6
    with pytest.raises(BadInput, match="as in 16qam-1/2"):
        mcs_named("8psk")


@pytest.mark.parametrize("mcs", MCS_TABLE, ids=str)
def test_every_block_length_corrects_erasures(mcs):
    for count in range(mcs.block_bytes + 2):
        data = random_bytes(count, count)
        symbols = encode(data, mcs, seed=count)
        assert len(symbols) == symbol_count(count, mcs) >= symbol_count(max(count - 1, 0), mcs)
        snr = np.full(len(symbols), 1e5)
        symbols[1::37], snr[1::37] = 1 + 1j, 0
        decoded, passed = decode(symbols, snr, count, mcs, seed=count)
        assert passed.all() and np.array_equal(decoded, data)


@given(st.sampled_from(MCS_TABLE), st.integers(1, 4), st.integers(0, 300), st.integers(0, 2**64))
def test_a_prefix_of_whole_blocks_stands_alone(mcs, blocks, more, seed):
    data = random_bytes(blocks * mcs.block_bytes + more)
    whole, prefix = encode(data, mcs, seed), encode(data[: len(data) - more], mcs, seed)
    assert np.array_equal(whole[: len(prefix)], prefix)
    assert decode(whole, np.full(len(whole), 1e5), len(data) - more, mcs, seed)[1].all()


def test_a_block_carries_zlibs_crc():
    mcs, data = mcs_named("bpsk-1/2"), random_bytes(29)
    zeros = np.zeros_like(data)
    unscrambled = (encode(data, mcs) != encode(zeros, mcs))[: 8 * 33]
    check = (zlib.crc32(data) ^ zlib.crc32(zeros)).to_bytes(4, "little")
    assert np.packbits(unscrambled, bitorder="little").tobytes() == data.tobytes() + check


@pytest.mark.parametrize("mcs", MCS_TABLE[::3], ids=str)
def test_zeros_become_noise_that_differs_by_seed(mcs):
    first, second = (encode(np.zeros(30_000, np.uint8), mcs, seed) for seed in (0, 1))
    assert np.mean(abs(first) ** 2) == pytest.approx(1, abs=0.02)
    assert abs(np.vdot(first, second)) / len(first) < 0.02
    assert max(abs(np.fft.fft(first)) ** 2) / len(first) < 25


@pytest.mark.parametrize("value", [0, 1 + 1j, -1 - 1j, np.nan, np.inf])
@pytest.mark.parametrize("snr", [0, 100, np.inf, np.nan])
def test_garbage_never_passes(value, snr):
    mcs = mcs_named("16qam-1/2")
    count = symbol_count(500, mcs)
    assert not decode(np.full(count, value), np.full(count, snr), 500, mcs)[1].any()


def test_only_the_damaged_block_fails_and_another_seed_fails_all():
    mcs, data = mcs_named("qpsk-3/4"), random_bytes(3 * 178)
    symbols = encode(data, mcs, 7)
    snr = np.full(len(symbols), 100)
    assert not decode(symbols, snr, len(data), mcs, 8)[1].any()
    symbols[1000:1900] *= -1
    assert decode(symbols, snr, len(data), mcs, 7)[1].tolist() == [True, False, True]


def block_loss(mcs, count, snr_db, trials, stated_error_db=0):
    random = np.random.default_rng(0)
    lost = 0
    for seed in range(trials):
        symbols = encode(random_bytes(count, seed), mcs, seed)
        levels_db = np.resize(snr_db, len(symbols))
        received = symbols + white_noise(random, len(symbols), 0) * 10 ** (-levels_db / 20)
        stated = 10 ** ((levels_db + stated_error_db) / 10)
        lost += not decode(received, stated, count, mcs, seed)[1].all()
    return lost / trials


@pytest.mark.parametrize(
    ("name", "ideal_db"),
    [("qpsk-1/2", 0.8), ("16qam-1/2", 6.2), ("64qam-3/4", 15.3), ("256qam-5/6", 22.3)],
)
def test_loss_crosses_a_tenth_where_an_ideal_decoders_does(name, ideal_db):
    carrier_db = ideal_db + 10 * np.log10(64 / 56)
    below, above = (block_loss(mcs_named(name), 1000, carrier_db + x, 150) for x in (-0.25, 0.25))
    assert below > 0.1 > above


@pytest.mark.parametrize(("name", "snr_db"), [("qpsk-1/2", 1.2), ("256qam-5/6", 22.6)])
def test_short_blocks_are_no_less_robust(name, snr_db):
    mcs = mcs_named(name)
    full = block_loss(mcs, mcs.block_bytes, snr_db, 400)
    longest = [n for n in range(2, 190) if symbol_count(n + 1, mcs) > symbol_count(n, mcs) + 9]
    for count in [1, *(n for n in longest if n < mcs.block_bytes)]:
        assert block_loss(mcs, count, snr_db, 400) <= full + 0.02


def test_snr_may_span_50_db_within_a_block():
    assert block_loss(mcs_named("16qam-1/2"), 1000, np.linspace(-10, 40, 52), 30) == 0


@pytest.mark.parametrize("error_db", [-1, 6, 20, 60])
@pytest.mark.parametrize(("name", "snr_db"), [("16qam-1/2", 7.1), ("1024qam-5/6", 28.5)])
def test_a_misstated_snr_costs_little(name, snr_db, error_db):
    """These are 0.7 dB above the SNRs at which a tenth of the blocks are lost."""
    mcs = mcs_named(name)
    assert block_loss(mcs, mcs.block_bytes, snr_db, 100, error_db) < 0.05


def test_too_few_symbols_are_refused():
    with pytest.raises(ValueError, match="take 218 symbols"):
        decode(np.zeros(100), np.zeros(100), 10, mcs_named("qpsk-1/2"))
