"""Whole runs on links that fail. The message must name the real cause."""

import numpy as np
import pytest

import hcmr_app
from hcmr_app import BadInput, RunFailed
from hcmr_app.generate import write_sort_records


@pytest.fixture
def sort(tmp_path):
    records = write_sort_records(tmp_path / "records.txt", 20_000)
    return lambda **settings: hcmr_app.run("sort", records, processes=1, **settings)


@pytest.mark.parametrize(
    ("channel", "cause"),
    [
        ({"delay_spread_s": 1.5e-6}, "echoes"),
        ({"sample_rate_hz": 250e3}, "carrier offset"),
        ({"carrier_hz": 60e9, "clock_error_ppm": 100}, "carrier offset"),
        ({"snr_db": -12}, "raise the snr"),
    ],
)
def test_dead_links_are_blamed_on_their_cause_alone(sort, channel, cause):
    with pytest.raises(RunFailed) as failure:
        sort(channel=channel)
    causes = "echoes", "carrier offset", "raise the snr"
    assert [one for one in causes if one in str(failure.value).lower()] == [cause]


@pytest.mark.parametrize("scheme", ["hcmr", "packed"])
def test_a_precoder_of_zeros_gets_no_credit_for_the_fallback(sort, scheme):
    def precode(channel, roles):
        return np.zeros((*roles.sends.shape, channel.shape[2]), complex)

    with pytest.raises(BadInput, match="precoder precode never works"):
        sort(scheme=scheme, link={"precoder": precode})


def test_an_estimate_of_zero_is_blamed_on_the_estimator(sort):
    def estimate(raw, variance, waveform):
        return 0 * raw, 0

    with pytest.raises(BadInput, match="estimator estimate"):
        sort(scheme="packed", link={"estimator": estimate})


def test_a_fixed_mcs_above_the_top_one_is_refused(sort):
    with pytest.raises(BadInput, match="top_mcs"):
        sort(link={"mcs": "4096qam-5/6", "top_mcs": "bpsk-1/2"})
