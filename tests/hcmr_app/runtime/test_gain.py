"""Small versions of benchmarks/gain.py and benchmarks/reliability.py."""

from collections import Counter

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


@pytest.mark.parametrize("snr", range(10, 36, 5))
def test_counts_are_exact_at_every_snr(shared, snr):
    path = shared / "samples/alice.txt"
    result = hcmr_app.run("wordcount", [path], snr=snr, seed=snr)
    assert dict(result.pairs()) == Counter(path.read_text("utf-8").split())


def test_a_baseline_has_no_nulls_to_give_up(shared):
    path = shared / "samples/alice.txt"
    for scheme, coherent in [("uncoded", True), ("packed", False)]:
        report = hcmr_app.run("wordcount", [path], scheme=scheme, preset="pluto-free").report
        assert report["coherent"] == coherent
