"""The theory that figures draw, against closed forms and published values."""

import math

import numpy as np
import pytest

from hcmr_app.experiments.figures.theory import least_frame_loss, pam_information
from hcmr_app.experiments.rate_model import model_airtime_s
from hcmr_app.settings import settings_from
from phy.coding.mcs import mcs_named


def airtime_s(scheme, snr, capped=False, **settings):
    return model_airtime_s(settings_from({"scheme": scheme, "snr": snr, **settings}), 2.5, capped)


def test_the_model_of_a_flat_channel_is_shannons_formula():
    bits = math.log2(1 + 10 ** ((20 - 2.5) / 10) * 64 / 56)
    rate_bps = bits * 52 / 80 * 20e6
    flat = {"preset": "ideal", "channel.fading": "none"}
    assert airtime_s("uncoded", 20, **flat) == pytest.approx(3 / 7 * 8e6 / rate_bps)
    assert airtime_s("cmr", 20, **flat) == pytest.approx(3 / 28 * 8e6 / rate_bps)


@pytest.mark.parametrize("scheme", ["hcmr", "packed", "adaptive"])
def test_only_the_cap_brings_the_models_gain_to_the_redundancy(scheme):
    capped, uncapped = (
        airtime_s("uncoded", 45, cap) / airtime_s(scheme, 45, cap) for cap in (True, False)
    )
    assert capped == pytest.approx(4, rel=1e-3)
    assert 3 < uncapped < 3.95


def test_bpsk_carries_half_a_bit_at_the_known_limit():
    """Rate 1/2 on the binary-input Gaussian channel needs an Eb/N0 of 0.187 dB."""
    capacity, _ = pam_information(2, np.array([10**0.0187]))
    assert capacity == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize(
    ("mcs", "ideal_receiver_db"),
    [("qpsk-1/2", 0.8), ("16qam-1/2", 6.2), ("64qam-3/4", 15.3), ("256qam-5/6", 22.3)],
)
def test_the_best_code_is_a_little_better_than_ldpc(mcs, ideal_receiver_db):
    snrs_db = ideal_receiver_db - np.array([1.5, 0.2])
    worse, better = least_frame_loss(mcs_named(mcs), snrs_db, 1000)
    assert worse > 0.1 > better


def test_the_model_obeys_the_power_limit():
    total = {"link.power": "total"}
    assert airtime_s("uncoded", 20, **total) == pytest.approx(airtime_s("uncoded", 20))
    assert airtime_s("hcmr", 20, **total) > 1.1 * airtime_s("hcmr", 20)


def test_the_model_runs_the_users_precoder_and_counts_what_its_nulls_leak(write):
    weak = "from phy.precoding import precode as zf\ndef precode(c, r): return zf(c, r) / 10"
    blind = "def precode(c, r): return r.sends[:, :, None] + 0 * c[0]"
    with_weak, with_blind = (
        airtime_s("packed", 50, **{"link.precoder": write(f"{name}.py", code)})
        for name, code in {"weak": weak, "blind": blind}.items()
    )
    assert 1.2 * airtime_s("packed", 50) < with_weak <= 1.001 * airtime_s("packed", 30)
    assert with_blind > 3 * airtime_s("packed", 50)


@pytest.mark.parametrize("scheme", ["uncoded", "zf"])
def test_at_a_high_snr_the_models_airtime_falls_with_the_antennas(scheme):
    """A link of A antennas at each end has A degrees of freedom."""
    one, two, three = (airtime_s(scheme, 80, antennas=antennas) for antennas in (1, 2, 3))
    assert [one / two, one / three] == pytest.approx([2, 3], rel=0.15)
