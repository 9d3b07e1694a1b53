"""Small versions of benchmarks/gain.py and benchmarks/reliability.py."""

import pytest

import hcmr_app
from hcmr_app.generate import write_sort_records


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return write_sort_records(tmp_path_factory.mktemp("gain") / "records", 3_000_000)


@pytest.mark.parametrize(
    ("preset", "snr", "least_gain", "least_bits_a_sample"),
    [("indoor", 35, 3.1, 4.0), ("indoor", 20, 2.0, 3.6), ("pluto-shared", 30, 1.9, 3.6)],
)
def test_most_of_the_papers_gain_survives(records, preset, snr, least_gain, least_bits_a_sample):
    link = {"top_mcs": "256qam-5/6"}
    coded, plain = (
        hcmr_app.run("sort", [records], scheme=scheme, preset=preset, snr=snr, link=link).report
        for scheme in ("hcmr", "uncoded")
    )
    assert least_gain < plain["airtime_s"] / coded["airtime_s"] < 4
    assert coded["coherent"]
    samples = plain["airtime_s"] * plain["sample_rate_hz"]
    assert 8 * plain["delivered_bytes"] / samples > least_bits_a_sample


@pytest.mark.parametrize(("scheme", "least"), [("zf", 10.8), ("hcmr", 10.8), ("adaptive", 12.1)])
def test_goodput_in_the_office_lies_between_a_floor_and_the_ideal_links(records, scheme, least):
    runs = (hcmr_app.run("sort", [records], scheme=scheme, preset="office", seed=n) for n in (7, 8))
    assert least < sum(run.report["bits_per_sample"] for run in runs) / 2 < 18.5


@pytest.mark.parametrize("snr", range(10, 36, 5))
def test_counts_are_exact_at_every_snr(prose, counts, snr):
    assert sorted(hcmr_app.run("wordcount", [prose], snr=snr, seed=snr).pairs()) == counts


def test_a_baseline_has_no_nulls_to_give_up(prose):
    for scheme, coherent in [("uncoded", True), ("packed", False)]:
        report = hcmr_app.run("wordcount", [prose], scheme=scheme, preset="pluto-free").report
        assert report["coherent"] == coherent


def test_a_slow_round_trip_lengthens_a_small_job(prose):
    quick, slow = (
        hcmr_app.run("wordcount", [prose], link={"control_round_trip_s": time_s}).report
        for time_s in (0, 2e-3)
    )
    assert 2e-3 < slow["airtime_s"] - quick["airtime_s"] < 7e-3


@pytest.mark.parametrize("link", [{"feedback_bits": 2}, {"control_round_trip_s": 0.5}])
def test_extreme_link_settings_still_give_exact_counts(prose, counts, link):
    result = hcmr_app.run("wordcount", [prose], link=link)
    assert sorted(result.pairs()) == counts
    assert min(result.report["airtime_parts_s"].values()) >= 0
