"""Whole jobs under every scheme, against plain local runs."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hcmr_app
from hcmr_app.generate import write_sort_records
from mac.schemes import SCHEME_NAMES
from tests.mac.harness import any_speeds, two_groups


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    """Words of very uneven frequency, so that some values are large and some are empty."""
    draw, path = random.Random(0), tmp_path_factory.mktemp("text") / "words.txt"
    words = [f"word{int(draw.paretovariate(0.4))}" for _ in range(3000)]
    path.write_text("\n".join(" ".join(words[at : at + 6]) for at in range(0, 3000, 6)))
    return path


def check_counts(text, **options):
    result = hcmr_app.run("wordcount", [text], processes=1, **options)
    assert dict(result.pairs()) == Counter(text.read_text().split())


@pytest.mark.parametrize("radio", ["wired", "sim", "gnuradio"])
@pytest.mark.parametrize("scheme", SCHEME_NAMES)
def test_every_scheme_is_exact_on_every_radio(text, scheme, radio):
    check_counts(text, scheme=scheme, radio=radio, functions=9)


@settings(max_examples=15)
@given(any_speeds(), st.sampled_from(["uncoded", "packed", "adaptive"]), st.integers(0, 7))
def test_any_speeds_are_exact(text, cluster, scheme, extra):
    functions = len(cluster["speeds"]) + extra
    check_counts(text, scheme=scheme, radio="wired", functions=functions, **cluster)


@settings(max_examples=15)
@given(two_groups(), st.sampled_from(["cmr", "hcmr"]), st.integers(0, 7))
def test_any_gammas_are_exact(text, cluster, scheme, extra):
    functions = cluster["k1"] + cluster["k2"] + extra
    check_counts(text, scheme=scheme, radio="wired", functions=functions, **cluster)


@pytest.mark.parametrize("scheme", ["packed", "adaptive"])
def test_16_simulated_nodes(text, scheme):
    check_counts(text, scheme=scheme, speeds=(3, 2, 2, 1) * 4, redundancy=4)


def test_adaptive_is_much_quicker_than_hcmr_at_10_db(tmp_path):
    write_sort_records(tmp_path / "records.txt", 1_000_000)
    given = {"snr": 10, "seed": 1, "processes": 1, "map_bytes_per_s": 25e6}
    hcmr_s, adaptive_s = (
        hcmr_app.run("sort", [tmp_path / "records.txt"], scheme=scheme, **given).report["airtime_s"]
        for scheme in ("hcmr", "adaptive")
    )
    assert hcmr_s > 1.7 * adaptive_s
