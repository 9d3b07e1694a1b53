"""Whole jobs on `gnuradio`, with and without chains."""

import csv
import json
from functools import partial

import numpy as np
import pytest

import hcmr_app
from hcmr_app.experiments.sweep import run_sweep
from phy.errors import BadInput
from phy.radio.gnuradio import FLOWGRAPHS
from tests.phy.radio.gnuradio.installed import needs_gnuradio

pytestmark = needs_gnuradio

run = partial(hcmr_app.run, radio="gnuradio", processes=1)
CHAIN = "from gnuradio import blocks, filter\ndef chain(node, sample_rate_hz):\n    return {}\n"


def link_snrs_db(result):
    links = result.report["measurements"]["channel"]["links"]
    power = {(e["sender"], e["listener"]): np.hypot(e["real"], e["imag"]) ** 2 for e in links}
    return {pair: 10 * np.log10(each.mean()) for pair, each in power.items()}


def test_a_quarter_of_one_nodes_amplitude_costs_its_links_12_db(write, prose, counts):
    chain = write("quiet.py", CHAIN.format("blocks.multiply_const_cc(0.25 if node == 3 else 1)"))
    plain = link_snrs_db(run("wordcount", [prose]))
    result = run("wordcount", [prose], gnuradio_transmit=chain)
    assert sorted(result.pairs()) == counts
    changes = {pair: snr - plain[pair] for pair, snr in link_snrs_db(result).items()}
    assert sum(sender == 3 for sender, _ in changes) == 6 and len(changes) == 42
    for (sender, _), change in changes.items():
        assert change == pytest.approx(-12 * (sender == 3), abs=1)


def test_a_delaying_transmitter_and_a_companion_receiver_give_the_exact_result(
    write, prose, counts, run_hcmr, tmp_path
):
    chain = write("late.py", CHAIN.format("filter.fft_filter_ccf(1, [0] * 50 * node + [1])"))
    amplifier = FLOWGRAPHS / "amplifier.grc"
    settings = "--set", f"gnuradio_transmit={chain}", "--set", f"gnuradio_receive={amplifier}"
    settings += "--speeds=1,1,1", "--redundancy=2", "--scheme=packed", "--antennas=1,2,1"
    out = tmp_path / "out"
    done = run_hcmr("run", "wordcount", prose, "--out", out, "--radio", "gnuradio", *settings)
    assert done.returncode == 0, done.stderr
    lines = [line for part in out.glob("part-*") for line in part.read_text("utf-8").splitlines()]
    assert sorted(lines) == sorted(f"{word}\t{count}" for word, count in counts)
    report = json.loads((out / "report.json").read_text())
    assert report["parts"]["gnuradio_transmit"]["digest"]
    details = report["radio_details"]
    assert details["gnuradio_transmit"]["delay_samples"] == [50, 100, 100, 150]
    assert details["gnuradio_receive"]["file"] == str(amplifier)


def test_chains_are_an_axis_of_a_sweep(write, tmp_path):
    write("weak.py", CHAIN.format("blocks.multiply_const_cc(0.1)"))
    grid = 'radio = "gnuradio"\nmegabytes = 0.1\ngnuradio_transmit = ["none", "weak.py"]'
    run_sweep(write("sweep.toml", f"[grid]\n{grid}"), tmp_path / "out", workers=1)
    with open(tmp_path / "out" / "results.csv", newline="") as file:
        plain, weak = (float(row["airtime_s"]) for row in csv.DictReader(file))
    assert weak > 1.3 * plain


def test_a_chain_is_never_ignored(write, prose):
    with pytest.raises(BadInput, match=r"nowhere\.py"):
        run("wordcount", [prose], gnuradio_receive="nowhere.py")
    with pytest.raises(BadInput, match=r"gnuradio_receive must name a \.py or \.grc"):
        run("wordcount", [prose], gnuradio_receive=prose)
    with pytest.raises(BadInput, match="needs --radio gnuradio"):
        run("wordcount", [prose], radio="sim", gnuradio_receive=write("chain.py", ""))
