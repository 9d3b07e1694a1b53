"""Thirteen troubles that users of Plutos and of OFDM modems have reported in public."""

import gc
import subprocess
import sys
from importlib.metadata import requires

import adi
import iio
import msgspec
import numpy as np
import pytest

import phy
from phy.errors import BadInput
from phy.ofdm.waveform import Waveform
from phy.radio.devices.probes import find_marker, make_marker
from phy.radio.interface import SamplesLost
from phy.radio.pluto.emulator.description import TX, TX_LO
from phy.radio.pluto.settings import PlutoSettings, check_settings
from phy.sync.acquisition import find_bursts

FLAT = {"fading": "none", "delay_spread_s": 0.0}
PAYLOAD = bytes(range(60))
BURST = make_marker("burst")


def payloads(samples):
    return [frame.payload for frame in phy.demodulate(samples)]


def phase_of_burst(samples):
    place = find_marker(BURST, samples)[0]
    return np.angle(np.vdot(BURST, samples[place:][: len(BURST)]))


@pytest.mark.parametrize(
    "failure",
    [
        "AttributeError('undefined symbol: iio_get_backends_count')",
        "TypeError('argument of type NoneType is not iterable')",
        "FileNotFoundError(2, 'libiio version 1.x required, found version 0')",
    ],
)
def test_1_a_missing_or_mismatched_library_names_the_fix(bench, failure, tmp_path, monkeypatch):
    (tmp_path / "iio.py").write_text(f"raise {failure}")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(BadInput, match=r"install libiio0.*pylibiio<1"):
        bench(1).open(1, hosted=True)


def test_1_the_library_is_pinned_and_loaded_only_on_use():
    assert any(line.startswith("pylibiio") and "<1" in line for line in requires("hcmr"))
    code = "import sys, phy.radio.pluto.radio; sys.exit('iio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_2_a_new_block_size_takes_effect(bench):
    one = bench(1)
    for block_s, block_samples in ((0.004, 4000), (0.003, 3000)):
        (radio,) = one.start(block_s=block_s, rx_gain_db=30)
        device = one.lab.devices[0]
        assert device.rx.block_samples == device.tx.block_samples == block_samples
        radio.close()


def test_3_the_block_count_is_a_setting_and_the_overflow_flag_is_polled(bench):
    one = bench(1)
    (radio,) = one.start(rx_blocks=16, rx_gain_db=30)
    assert one.lab.devices[0].rx.capacity == 16
    one.lab.inject(1, "overflow")
    with pytest.raises(SamplesLost, match="overflow"):
        radio.collect(radio.now() + 20_000)


def test_4_a_rate_beyond_usb_is_refused_and_a_cut_pulse_is_never_returned(bench):
    one = bench(1)
    with pytest.raises(BadInput, match="cannot sustain 4 MS/s"):
        one.open(1, sample_rate_hz=4e6)
    (radio,) = one.start(rx_gain_db=30)
    one.lab.inject(1, "underflow", after_s=0.04)
    with pytest.raises(SamplesLost, match="underflow"):
        one.exchange(radio, radio, np.tile(BURST, 12))
    assert radio.collect(radio.now() + 200_000) == []


@pytest.mark.parametrize("rate_hz", [6e5, 1e6, 2.5e6])
def test_5_blocks_are_sized_by_duration(rate_hz):
    settings = PlutoSettings(sample_rate_hz=rate_hz)
    assert settings.block_samples / rate_hz == pytest.approx(8192 / 2e6, rel=1e-3)


def test_6_a_last_short_burst_is_neither_held_back_nor_cut_short(bench):
    sender, listener = bench(2, channel=FLAT).start()
    frame = phy.modulate(PAYLOAD, mcs="qpsk-1/2")
    start, first = sender.now() + sender.info.lead_samples, listener.now()
    assert len(frame) < sender.settings.block_samples
    assert sender.send(start, frame)
    assert listener.capture(first, 100_000)
    sender.collect(start + len(frame))
    sender.close()
    assert payloads(listener.collect(first + 100_000)[0].samples) == [PAYLOAD]


def test_7_each_run_has_a_new_phase_and_frames_still_decode(bench):
    one, phases = bench(1), []
    for _ in range(4):
        (radio,) = one.start(rx_gain_db=35)
        sent = np.concatenate([BURST, np.zeros(500), phy.modulate(PAYLOAD, mcs="64qam-3/4")])
        samples = one.exchange(radio, radio, sent)[1].samples
        assert payloads(samples) == [PAYLOAD]
        phases.append(phase_of_burst(samples))
        radio.close()
    assert abs(np.exp(1j * np.array(phases)).mean()) < 0.9


def test_8_a_shared_reference_holds_time_and_phase_steady_but_not_equal(bench):
    three = bench(3, channel=FLAT)
    a, b, c = three.start()
    skews, phases = [], []
    for sender in (a, b, a, b):
        start, capture = three.exchange(sender, c, BURST)
        skews.append(capture.start + find_marker(BURST, capture.samples)[0] - start)
        phases.append(np.exp(1j * phase_of_burst(capture.samples)))
    assert skews[0] == skews[2] != skews[1] == skews[3]
    assert abs(phases[0] - phases[2]) < 0.05 < abs(phases[0] - phases[1])


def test_9_an_offset_of_several_carriers_and_a_dc_spike_are_survived_and_measured(bench):
    two = bench(2, preset="pluto-free", seed=2, channel={**FLAT, "dc_offset_dbc": -20})
    sender, listener = two.start(frequency_hz=3.5e9, sample_rate_hz=2e6, trim=False)
    ppm = two.lab.clock.air.scenario.clock_ppm
    true_hz = (ppm(1) - ppm(2)) * 3.5e3
    assert abs(true_hz) > 3 * 2e6 / 64
    samples = two.exchange(sender, listener, phy.modulate(PAYLOAD, mcs="qpsk-1/2"))[1].samples
    assert payloads(samples) == [PAYLOAD]
    (burst,) = find_bursts(Waveform(), samples)
    assert burst.rad_per_sample / (2 * np.pi) * 2e6 == pytest.approx(true_hz, abs=500)


def test_10_a_frame_is_found_wherever_a_block_boundary_splits_it(bench):
    one = bench(1)
    (radio,) = one.start(rx_gain_db=35, sample_rate_hz=521e3, block_s=0.0025)
    frame, block = phy.modulate(b"split", mcs="16qam-1/2"), radio.settings.block_samples
    assert len(frame) < block
    # A pitch of one more than a block moves the frame through every place in both streams' blocks.
    first = radio.now() + 2 * radio.info.lead_samples
    for split in range(block):
        assert radio.send(first + split * (block + 1), frame)
    radio.capture(first - 100, (block + 1) ** 2)
    (capture,) = radio.collect(first + (block + 1) ** 2)
    assert payloads(capture.samples) == [b"split"] * block


def test_11_no_carrier_is_on_the_air_before_the_start_or_after_the_exit(bench):
    two = bench(2, channel={**FLAT, "dc_offset_dbc": None, "snr_db": 50})
    listener = adi.Pluto(iio.Context(two.lab.uris[1]))
    listener.sample_rate, listener.rx_lo, listener.rx_buffer_size = 2_000_000, 915_000_000, 8192
    listener.gain_control_mode_chan0 = "manual"

    def carrier_over_noise():
        samples = listener.rx()
        listener.rx_destroy_buffer()
        return abs(samples.mean()) / samples.std()

    chip = two.lab.devices[0].chip
    radio = two.open(1, sample_rate_hz=2e6)
    assert carrier_over_noise() < 0.05
    radio.prepare("start")
    assert carrier_over_noise() > 0.5
    radio.close()
    assert carrier_over_noise() < 0.05
    assert (chip.number(TX, "hardwaregain"), chip.number(TX_LO, "powerdown")) == (-89.75, 1)


@pytest.mark.parametrize("fault", [None, "unplug"])
def test_12_buffers_are_destroyed_before_their_context(bench, monkeypatch, fault):
    one, destroyed = bench(1), []
    (radio,) = one.start(rx_gain_db=30)
    gc.collect()
    for name in ("_buffer_destroy", "_destroy"):
        real = getattr(iio, name)
        monkeypatch.setattr(iio, name, lambda it, n=name, f=real: (destroyed.append(n), f(it)))
    if fault:
        one.lab.inject(1, fault)
        with pytest.raises(RuntimeError, match="stopped answering"):
            radio.collect(radio.now() + 100_000)
    radio.close()
    assert destroyed[:2] == ["_buffer_destroy"] * 2
    gc.collect()
    assert destroyed[2:] == ["_destroy"]


def test_13_the_defaults_are_safe_and_gains_are_checked_in_db():
    defaults = PlutoSettings(uris=("ip:127.0.0.1:5001",), frequency_hz=915e6)
    check_settings(defaults, 1)
    assert (defaults.sample_rate_hz, defaults.tx_gain_db) == (1e6, -30)
    for usrp_style in ({"tx_gain_db": 0.75}, {"tx_gain_db": 60}, {"rx_gain_db": 90}):
        with pytest.raises(msgspec.ValidationError, match="gain_db"):
            msgspec.convert(usrp_style, PlutoSettings)
