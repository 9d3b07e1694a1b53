import json

import pytest
from typer.testing import CliRunner

from hcmr_app.cli import build_app
from phy.errors import BadInput


def invoke(options):
    arguments = ["link", "--frames", "4", *options.split()]
    return CliRunner().invoke(build_app(), arguments, catch_exceptions=False)


def link(options):
    return invoke(options).stdout


@pytest.mark.parametrize(
    ("preset", "name", "value"),
    [("office", "rice_factor_db", 3), ("indoor", "profile", "tdl-a"), ("ideal", "doppler_hz", 9)],
)
def test_each_change_from_the_preset_is_named(preset, name, value):
    done = invoke(f"--preset {preset} --set channel.{name}={value} --set snr=50 --json")
    report = json.loads(done.stdout)
    assert (report["preset"], report["channel_changes"]) == (preset, {name: value})
    assert f"{preset} with {name}={value};" in done.stderr
    assert report["points"][0]["errors"] == 0


def test_json_has_a_point_for_each_mcs_and_snr():
    report = json.loads(link("--awgn --mcs bpsk-1/2,16qam-1/2 --snr -6:2:8 --snr 10 --json"))
    rates = [(point["mcs"][:4], point["snr_db"], point["rate"]) for point in report["points"]]
    assert rates[:3] == [("bpsk", -6, 1), ("bpsk", 2, 0), ("bpsk", 10, 0)]
    assert rates[3:] == [("16qa", -6, 1), ("16qa", 2, 1), ("16qa", 10, 0)]
    assert report["channel"]["fading"] == "none"


def test_the_table_follows_the_settings():
    rows = link("--awgn --set link.fft_size=128 --set snr=20 --bytes 10").splitlines()
    assert rows[1].split()[:5] == ["16qam-1/2", "20", "4", "0", "0"] and len(rows) == 2


@pytest.mark.parametrize(
    "options",
    [
        *(f"--snr {text}" for text in ("loud", "5:1", "0:5:0", "0:1e9", "nan", "1:2:3:4", ",")),
        *("--mcs 8psk", "--bytes -1", "--errors 0", "--preset moon", "--plot a.txt"),
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(BadInput):
        link(options)


def test_a_chain_that_would_be_left_out_is_refused(tmp_path):
    (tmp_path / "chain.py").write_text("def chain(node, sample_rate_hz): ...")
    with pytest.raises(BadInput, match="only in whole jobs"):
        link(f"--set radio=gnuradio --set gnuradio_transmit={tmp_path}/chain.py")


@pytest.mark.parametrize(("name", "start"), [("a.pdf", b"%PDF"), ("b.PNG", b"\x89PNG")])
def test_the_plot_has_the_format_of_its_name(tmp_path, name, start):
    link(f"--awgn --snr -20,4,30 --plot {tmp_path / name}")
    assert (tmp_path / name).read_bytes().startswith(start)


@pytest.mark.parametrize(("room", "has_formula"), [("--awgn", True), ("--preset office", False)])
def test_the_plot_has_both_rates_a_constellation_and_any_formula(tmp_path, room, has_formula):
    link(f"{room} --mcs qpsk-1/2,16qam-1/2 --snr 4,12 --plot {tmp_path / 'a.svg'}")
    svg = (tmp_path / "a.svg").read_text("utf-8")
    for words in ("Frame loss rate", "Raw bit error rate", "qpsk-1/2 at 12 dB", ">16qam-1/2<"):
        assert words in svg
    assert (">textbook<" in svg) == has_formula and svg.count("<use") > 1000
