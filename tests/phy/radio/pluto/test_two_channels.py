"""Units in 2r2t mode, with one antenna and with two."""

import adi
import iio
import numpy as np
import pytest

from phy.errors import BadInput
from phy.radio.devices.probes import find_marker, make_marker
from phy.radio.pluto.emulator.description import RXS, TONES, TXS
from phy.radio.pluto.emulator.hardware import Hardware
from phy.radio.pluto.settings import PlutoSettings, check_settings

TWO = Hardware(coupling_db=0, leakage_dbc=-50, antennas=2)
FLAT = {"delay_spread_s": 0.0, "snr_db": 40}
BURSTS = np.array([make_marker("first"), make_marker("second")]) * 0.5**0.5


def test_bursts_cross_the_rooms_matrix_and_the_second_receiver_is_inverted(bench):
    two = bench(2, channel=FLAT, hardware=TWO)
    sender, listener = two.start(antennas=2)
    heard = two.exchange(sender, listener, BURSTS)[1].samples
    place, _ = find_marker(BURSTS[0], heard[0])
    fitted = np.linalg.lstsq(BURSTS.T, heard[:, place:][:, : BURSTS.shape[1]].T)[0]
    ratios = fitted / two.lab.clock.air.scenario.frequency_response(1, 2, 0)
    assert ratios / ratios[0, 0] == pytest.approx(np.array([[1, -1], [1, -1]]), abs=0.1)
    sender.close(), listener.close()
    assert two.lab.muted() == [True, True]
    chip = two.lab.devices[0].chip
    assert [chip.read(place, "gain_control_mode") for place in RXS] == ["slow_attack"] * 2


def test_each_receivers_own_leakage_is_taken_out(bench):
    one = bench(1, hardware=Hardware(antennas=2))
    (radio,) = one.start(antennas=2, rx_gain_db=35)
    radio.collect(radio.now() + 20_000)
    quiet = one.exchange(radio, radio, 0 * BURSTS)[1].samples
    assert (abs(quiet.mean(axis=1)) < 0.3 * quiet.std(axis=1)).all()


def test_with_one_antenna_the_second_transmitter_stays_silent(bench):
    one = bench(1, hardware=TWO)
    device = one.lab.devices[0]
    for tone in TONES[4:]:
        device.chip.write(tone, "scale", "0.5")
    (radio,) = one.start(rx_gain_db=30)
    assert [device.chip.number(place, "hardwaregain") for place in TXS] == [-30, -89.75]
    start, capture = one.exchange(radio, radio, BURSTS[0])
    assert capture.start + find_marker(BURSTS[0], capture.samples)[0] == start
    radio.close()
    assert not any(device.chip.number(tone, "scale") for tone in TONES) and device.is_muted


def test_a_unit_that_is_not_in_2r2t_mode_gets_the_cure_and_is_left_alone(bench):
    one = bench(1)
    before = repr(one.lab.devices[0].chip.attributes)
    with pytest.raises(BadInput, match=r"(?s)not in 2r2t mode.*fw_setenv mode 2r2t"):
        one.open(1, antennas=2)
    assert repr(one.lab.devices[0].chip.attributes) == before


def test_two_antennas_halve_the_highest_rate():
    settings = {"uris": ("ip:127.0.0.1",), "frequency_hz": 915e6, "sample_rate_hz": 2e6}
    check_settings(PlutoSettings(**settings), 1)
    with pytest.raises(BadInput, match=r"on two antennas.* and 1250000"):
        check_settings(PlutoSettings(**settings, antennas=2), 1)


def test_pyadi_iio_itself_reads_each_channel_of_the_emulator(bench):
    """Its own de-interleaving is the reference for the order of I and Q."""
    one = bench(1, channel={"snr_db": 60}, hardware=TWO)
    sdr = adi.ad9361(iio.Context(one.lab.uris[0]))
    one.stack.callback(sdr.rx_destroy_buffer)
    sdr.sample_rate, sdr.rx_lo, sdr.tx_lo = 1_000_000, 915_000_000, 915_000_000
    sdr.gain_control_mode_chan0 = sdr.gain_control_mode_chan1 = "manual"
    sdr.rx_hardwaregain_chan0, sdr.rx_hardwaregain_chan1 = 10, 30
    sdr.dds_single_tone(100_000, 0.2, channel=1)
    first, second = [sdr.rx() for _ in range(5)][-1]
    assert 20 * np.log10(second.std() / first.std()) == pytest.approx(20, abs=0.3)
    # Inverted, two steps of gain on, and without the quarter turn between a unit's antennas.
    assert np.angle(np.vdot(first, second), deg=True) == pytest.approx(180 + 8 - 90, abs=2)
