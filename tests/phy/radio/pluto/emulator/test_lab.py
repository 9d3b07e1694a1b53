"""The emulator as pyadi-iio sees it, with none of our own client in between."""

import errno
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from xml.etree import ElementTree

import adi
import iio
import numpy as np
import pytest

from phy.errors import BadInput
from phy.radio.pluto.emulator import clock
from phy.radio.pluto.emulator.description import context_xml, power_on_attributes
from phy.radio.pluto.emulator.faults import parse_fault
from phy.radio.pluto.emulator.hardware import Hardware
from phy.radio.pluto.emulator.lab import Lab

STATUS = 0x80000088
FLAT = {"fading": "none", "delay_spread_s": 0.0, "start_spread_s": 0.0}
TONE = 2**13 * np.exp(2j * np.pi * np.arange(4096) / 16)


@pytest.fixture
def units(monkeypatch):
    monkeypatch.setattr(clock, "PATIENCE_S", 0.05)
    with ExitStack() as stack:

        def connect(count, snr_db=30, **flaws):
            hardware = Hardware(**{"coupling_db": 0, "leakage_dbc": -50} | flaws)
            lab = stack.enter_context(
                Lab(count, channel=FLAT | {"snr_db": snr_db}, hardware=hardware)
            )
            sdrs = [adi.Pluto(iio.Context(uri)) for uri in lab.uris]
            for sdr in sdrs:
                stack.callback(sdr.rx_destroy_buffer)
                stack.callback(sdr.tx_destroy_buffer)
                sdr.sample_rate = 2_000_000
                sdr.rx_lo = sdr.tx_lo = 915_000_000
                sdr.gain_control_mode_chan0 = "manual"
                sdr.rx_hardwaregain_chan0, sdr.tx_hardwaregain_chan0 = 40, -30
                sdr.rx_buffer_size = 4096
            return sdrs

        yield connect


def fresh(sdr):
    sdr.rx_destroy_buffer()
    return [sdr.rx() for _ in range(3)][-1]


def level_db(samples):
    return 10 * np.log10(np.var(samples))


def outline(root):
    """Map each device, channel and attribute to the properties that libiio reads."""
    found = {}

    def visit(element, path):
        properties = {k: v for k, v in element.attrib.items() if k != "value"}
        path += ((element.tag, *sorted(properties.items())),)
        found[path] = element.get("value")
        for child in element:
            visit(child, path)

    for device in root.iter("device"):
        visit(device, ())
    return found


def test_the_description_and_power_on_values_are_those_of_a_real_unit(shared):
    real_root = ElementTree.parse(shared / "pluto" / "pluto.xml").getroot()
    our_root = ElementTree.fromstring(context_xml("serial", power_on_attributes()))
    real, ours = outline(real_root), outline(our_root)
    assert len(ours) > 60
    assert ours.keys() <= real.keys()
    names = [{a.get("name") for a in r.iter("context-attribute")} for r in (our_root, real_root)]
    assert names[0] <= names[1]
    for place, attributes in power_on_attributes().items():
        device, *rest = place.split()
        where = f"device[@id='{device}']/"
        if len(rest) == 2:
            where += f"channel[@type='{rest[0].lower()}'][@id='{rest[1]}']/"
        for name in attributes.keys() - {"direct_reg_access", "tx_path_rates"}:
            assert attributes[name] == real_root.find(f"{where}*[@name='{name}']").get("value")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("rx_lo", 100_000_000),
        ("tx_lo", 4_000_000_000),
        ("sample_rate", 70_000_000),
        ("tx_hardwaregain_chan0", 1),
        ("tx_hardwaregain_chan0", float("nan")),
        ("rx_hardwaregain_chan0", 74),
        ("tx_rf_bandwidth", 50_000_000),
        ("gain_control_mode_chan0", "automatic"),
    ],
)
def test_values_out_of_range_are_refused(units, name, value):
    (sdr,) = units(1)
    with pytest.raises(OSError) as refusal:
        setattr(sdr, name, value)
    assert refusal.value.errno == errno.EINVAL


def test_read_backs_are_rounded_and_low_rates_need_the_filter(units):
    (sdr,) = units(1)
    sdr.tx_hardwaregain_chan0, sdr.rx_lo = -10.3, 433_920_001
    assert sdr.tx_hardwaregain_chan0 == -10.25
    assert 0 < 433_920_001 - sdr.rx_lo < 10
    with pytest.raises(OSError):
        sdr._set_iio_attr("out", "voltage_filter_fir_en", False, 0)
    sdr.sample_rate = 521_000
    assert sdr.sample_rate == 521_000


def test_gains_scale_a_cyclic_tone_and_the_converters_have_12_bits(units):
    sender, listener = units(2)
    sender.tx_cyclic_buffer = True
    sender.tx(TONE)
    heard = fresh(listener)
    assert np.abs(np.fft.fft(heard)).argmax() == 4096 // 16
    sender.tx_hardwaregain_chan0, listener.rx_hardwaregain_chan0 = -36, 50
    assert level_db(fresh(listener)) - level_db(heard) == pytest.approx(4, abs=0.5)
    listener.rx_hardwaregain_chan0 = 73
    clipped = fresh(listener).real
    assert (clipped.min(), clipped.max()) == (-2048, 2047)
    sender.tx_destroy_buffer()
    sender.tx(np.where(TONE.real > 0, 15, 0) + 0j)  # under one step of the DAC
    sender.tx_hardwaregain_chan0 = 0
    spectrum = np.abs(np.fft.fft(fresh(listener)))
    assert spectrum[4096 // 16] < 5 * np.median(spectrum)


def test_the_gain_control_evens_out_levels_until_it_is_manual(units):
    (sdr,) = units(1)
    sdr.gain_control_mode_chan0, sdr.tx_cyclic_buffer = "slow_attack", True
    sdr.tx(TONE)
    loud = level_db(fresh(sdr))
    sdr.tx_hardwaregain_chan0 = -45
    assert level_db(fresh(sdr)) == pytest.approx(loud, abs=1.5)


def test_the_tone_generators_are_on_the_air_when_no_buffer_is_open(units):
    sender, listener = units(2)
    sender.dds_single_tone(125_000, 0.25)
    assert np.abs(np.fft.fft(fresh(listener))).argmax() == 4096 // 16


def test_a_unit_tuned_elsewhere_is_offset_or_unheard(units):
    sender, listener = units(2)
    fresh(listener)
    sender.tx_cyclic_buffer = True
    sender.tx(TONE)
    sender.tx_lo += 125_000
    near = [listener.rx() for _ in range(3)][-1]
    assert np.abs(np.fft.fft(near)).argmax() == 2 * 4096 // 16
    sender.tx_lo += 5_000_000
    assert level_db([listener.rx() for _ in range(3)][-1]) < level_db(near) - 20


def test_a_client_may_open_its_buffers_before_it_tunes(units):
    """GNU Radio's blocks do so."""
    sender, listener = units(2)
    sender.tx_cyclic_buffer = True
    sender.tx(TONE)
    listener.rx()
    for sdr in (sender, listener):
        sdr.sample_rate, sdr.rx_lo, sdr.tx_lo = 1_000_000, 2_440_000_000, 2_440_000_000
    heard = [listener.rx() for _ in range(7)][-1]
    assert np.abs(np.fft.fft(heard)).argmax() == 4096 // 16


def test_a_full_queue_keeps_the_oldest_blocks_and_raises_a_flag(units):
    slow, busy = units(2)
    slow.rx()
    slow._rxadc.reg_write(STATUS, slow._rxadc.reg_read(STATUS))
    assert slow._rxadc.reg_read(STATUS) == 0
    slow._rxadc.set_kernel_buffers_count(8)  # no error, and no effect
    for _ in range(8):
        busy.rx()
    busy.tx_cyclic_buffer = True
    busy.tx(TONE)
    for _ in range(3):
        busy.rx()
    levels = [level_db(slow.rx()) for _ in range(5)]
    assert max(levels[:4]) < levels[4] - 20
    assert slow._rxadc.reg_read(STATUS) == 0x4


def test_the_block_count_waits_for_a_buffer_that_is_closing():
    with Lab(1) as lab:
        first, second = (adi.Pluto(iio.Context(lab.uris[0])) for _ in range(2))
        first._rx_init_channels()
        threading.Timer(0.05, first.rx_destroy_buffer).start()
        second._rxadc.set_kernel_buffers_count(8)
        assert lab.devices[0].block_counts["iio:device3"] == 8


def test_an_empty_transmit_queue_sends_zeros_and_raises_a_flag(units):
    (sdr,) = units(1)
    sdr.tx(TONE)
    sdr._txdac.reg_write(STATUS, sdr._txdac.reg_read(STATUS))
    heard = np.concatenate([sdr.rx() for _ in range(4)])
    assert 1000 < np.count_nonzero(np.abs(heard) > np.abs(heard).max() / 2) < 4110
    assert sdr._txdac.reg_read(STATUS) == 0x1


def tone_db(sdr, cycles):
    return 20 * np.log10(np.abs(np.fft.fft(fresh(sdr))[round(4096 * cycles)]))


def test_both_ends_filters_lose_what_the_vendors_taps_and_corners_give(units):
    """The losses were derived apart from the emulator, from pyadi-iio's taps."""
    (sdr,) = units(1, snr_db=60)
    losses_db = {0.25: 0.2, 0.4375: 1.0, 0.46: 1.9, 0.48: 5.7, 0.4975: 13.6}
    bins = [round(4096 * cycles) for cycles in (0.02, *losses_db)]
    sdr.rx_rf_bandwidth = sdr.tx_rf_bandwidth = 2_000_000
    sdr.tx_cyclic_buffer = True
    sdr.tx(2**11 * np.exp(2j * np.pi * np.outer(np.arange(4096), bins) / 4096).sum(axis=1))
    middle_db, *edges_db = 20 * np.log10(np.abs(np.fft.fft(fresh(sdr))[bins]))
    assert middle_db - np.array(edges_db) == pytest.approx(
        list(losses_db.values()), rel=0.15, abs=0.2
    )


def test_a_unit_hears_itself_louder_and_its_leakage_falls_slower_than_its_gain(units):
    sender, listener = units(2, snr_db=70, coupling_db=10, leakage_dbc=-23)
    listener._set_iio_attr("altvoltage1", "powerdown", True, 1)
    sender.tx_cyclic_buffer = True
    sender.tx(TONE * 2**0.5)  # of unit power
    assert tone_db(sender, 1 / 16) - tone_db(listener, 1 / 16) == pytest.approx(10, abs=0.3)
    assert tone_db(listener, 0) - tone_db(listener, 1 / 16) == pytest.approx(-23, abs=0.7)
    sender.tx_hardwaregain_chan0 = -40
    assert tone_db(listener, 0) - tone_db(listener, 1 / 16) == pytest.approx(-18, abs=0.7)


@pytest.mark.parametrize(("walk_deg", "least_deg", "most_deg"), [(0, 0, 0.2), (100, 3, 12)])
def test_a_units_two_synthesisers_drift_apart(units, walk_deg, least_deg, most_deg):
    """Two walks of 100° in a second part by 6.4° in a block."""
    (sdr,) = units(1, synthesiser_walk_deg=walk_deg)
    sdr.tx_cyclic_buffer = True
    sdr.tx(TONE)
    readings = np.array([np.vdot(TONE, sdr.rx()) for _ in range(40)][4:])
    assert least_deg <= np.angle(readings[1:] / readings[:-1], deg=True).std() < most_deg


def test_a_larger_xo_correction_lowers_the_carrier(units):
    sender, listener = units(2)
    sender._ctrl.attrs["xo_correction"].value = str(40_000_159 + 4000)  # 100 ppm
    sender.tx_cyclic_buffer = True
    sender.tx(TONE)
    peak_hz = np.fft.fftfreq(4096, 1 / 2e6)[np.abs(np.fft.fft(fresh(listener))).argmax()]
    assert peak_hz == pytest.approx(125e3 - 91.5e3, abs=500)


def test_a_second_client_is_let_in_and_breaks_the_stream_unless_one_is_cyclic():
    with Lab(1) as lab:
        first, second = (adi.Pluto(iio.Context(lab.uris[0])) for _ in range(2))
        first.rx()
        first._rxadc.reg_write(STATUS, 0x4)
        second.rx()
        assert first._rxadc.reg_read(STATUS) == 0x4
        second.rx_destroy_buffer()
        assert len(first.rx()) == 1024
        with pytest.raises(OSError, match="busy"):
            iio.Buffer(second._rxadc, 1024, True)
        first.rx_destroy_buffer()


def test_over_usb_a_second_context_is_refused_until_the_first_is_gone():
    with Lab(1, hardware=Hardware(usb=True)) as lab:
        first = iio.Context(lab.uris[0])
        with pytest.raises(OSError, match="busy"):
            iio.Context(lab.uris[0])
        del first
        assert iio.Context(lab.uris[0]).name == "network"


def test_replies_are_spelt_as_iiod_spells_them():
    talk = {
        b"\r\nTIMEOUT 2500\r\n": b"0\n",
        b"ZPRINT\r\n": b"-22\n",
        b"READ iio:device0 INPUT voltage0 hardwaregain\r\n": b"13\n71.000000 dB\0\n",
        b"READ iio:device0 nothing\r\n": b"-2\n",
        b"WRITE iio:device0 OUTPUT altvoltage1 powerdown 2\r\n1\0": b"2\n",
        b"READBUF iio:device3 8\r\n": b"-6\n",
        b"OPEN iio:device3 3 00000003\r\n": b"-22\n",
        b"OPEN iio:device3 2 00000003\r\n": b"0\n",
        b"CLOSE iio:device3\r\n": b"0\n",
    }
    with Lab(1) as lab:
        kind, host, port = lab.uris[0].split(":")
        assert (kind, host) == ("ip", "127.0.0.1")
        with socket.create_connection((host, int(port)), timeout=30) as client:
            client.sendall(b"".join(talk) + b"EXIT\r\n")
            with client.makefile("rb") as replies:
                assert replies.read() == b"".join(talk.values())


def test_bad_options_are_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BadInput, match="not free"):
        Lab(1, first_port=taken.getsockname()[1]).__enter__()
    with pytest.raises(BadInput, match="1 to 32 units"):
        Lab(0)
    with pytest.raises(BadInput, match="UNIT:KIND@SECONDS"):
        parse_fault("stall")
    with Lab(2) as lab:
        with pytest.raises(BadInput, match="no unit 3"):
            lab.inject(*parse_fault("3:stall@.5"))
        with pytest.raises(BadInput, match="no fault 'fire'"):
            lab.inject(1, "fire")


def test_the_command_prints_a_uri_a_line_and_stops_cleanly():
    command = [sys.executable, "-m", "hcmr_app", "emulate", "--nodes", "2"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            uris = [run.stdout.readline().strip() for _ in range(2)]
            assert all(uri.startswith("ip:127.0.0.1:") for uri in uris)
            assert len({iio.Context(uri).attrs["hw_serial"] for uri in uris}) == 2
        finally:
            run.send_signal(signal.SIGTERM)
        assert run.communicate()[1].endswith("Not muted: 1, 2.\n")
    assert run.returncode == 0
