"""One or two devices behind the real SoapySDR library, with each driver's habits and faults."""

import signal
import subprocess
import sys
from contextlib import ExitStack, closing

import numpy as np
import pytest

from phy.errors import BadInput, RunFailed
from phy.radio.devices.hosted import HostedRadio
from phy.radio.devices.probes import find_marker, make_marker
from phy.radio.interface import RadioGone, SamplesLost
from phy.radio.soapy import library
from phy.radio.soapy.radio import SoapyRadio
from phy.radio.soapy.settings import SoapySettings
from tests.phy.radio.soapy.bench import Bench, needs_soapy
from tests.phy.radio.soapy.devices import MAKES, TX

pytestmark = needs_soapy
each_make = pytest.mark.parametrize("make", MAKES)

BURST = make_marker("burst")
LONG_BURST = np.tile(make_marker("long"), 6)
SEND_FOR_EVER = """
import sys
from phy.radio.devices.hosted import HostedRadio
from phy.radio.soapy.radio import SoapyRadio
from phy.radio.soapy.settings import SoapySettings
radio = HostedRadio(SoapyRadio, SoapySettings(devices=[sys.argv[1]], frequency_hz=915e6), 1)
radio.prepare("start"), radio.prepare("announce")
radio.collect(radio.now() + 60_000)
print(flush=True)
sys.stdin.read()
"""


class One:
    """A bench of one device, which hears itself."""

    def __init__(self, stack, make, antennas):
        bench = Bench([make], channel={"snr_db": 40}, antennas=antennas)
        self.stack, self.bench = stack, stack.enter_context(bench)
        (self.device,) = self.bench.devices

    def open(self, kind=SoapyRadio, **changes):
        radio = kind(SoapySettings(**self.bench.table(**changes)), 1)
        return self.stack.enter_context(closing(radio))

    def start(self, **changes):
        radio = self.open(**changes)
        radio.prepare("start")
        return radio


@pytest.fixture
def one():
    with ExitStack() as stack:
        yield lambda make, antennas=1: One(stack, make, antennas)


def echo(radio, *sends):
    """Send each (delay, samples) after a lead time, and give what is heard from then on."""
    start = radio.now() + radio.info.lead_samples
    count = max(delay + samples.shape[-1] for delay, samples in sends)
    assert all(radio.send(start + delay, samples) for delay, samples in sends)
    assert radio.capture(start, count)
    (capture,) = radio.collect(start + count)
    return capture.samples


def match(sent, heard):
    return np.vdot(sent, heard) / np.linalg.norm(sent) / np.linalg.norm(heard)


def is_intact(radio):
    return abs(match(LONG_BURST, echo(radio, (0, LONG_BURST)))) > 0.99


@each_make
@pytest.mark.parametrize("short_writes", [None, 700])
def test_sends_in_any_order_add_and_go_out_on_time_in_one_phase(one, make, short_writes):
    """The gaps end bursts, after which a USRP's digital mixer would restart."""
    unit = one(make)
    unit.device.short_writes = short_writes
    radio = unit.start()
    sends = [(70_000, LONG_BURST), (9000, BURST), (0, BURST), (2000, 0.5j * BURST), (18_400, BURST)]
    sends += [(30_000 + 4600 * n, BURST[:100]) for n in range(4)]
    expected = np.zeros(70_000 + len(LONG_BURST), complex)
    for delay, samples in sends:
        expected[delay:][: len(samples)] += samples
    heard = echo(radio, *sends)
    assert abs(match(expected, heard)) > 0.99
    radio.close()
    assert unit.device.bursts >= 3 and unit.bench.misuses() == set()


@each_make
def test_two_antennas_send_and_hear_together_and_are_left_as_found(one, make):
    """The air couples a device's antennas by [[1, j], [j, 1]]."""
    unit = one(make, antennas=2)
    unit.device.short_writes, found = 700, unit.device.state()
    radio = unit.start(tx_port=unit.device.antennas[TX][-1])
    sent = np.stack([BURST, make_marker("second")]) * 0.5**0.5
    heard = echo(radio, (0, sent), (20_000, sent))
    expected = np.pad(np.array([[1, 1j], [1j, 1]]) @ sent, [(0, 0), (0, 20_000)])
    assert abs(match(expected + np.roll(expected, 20_000, axis=1), heard)) > 0.99
    radio.close()
    assert len(unit.device.ports) == 2
    assert unit.device.state() == found and unit.bench.misuses() == set()


def test_with_one_antenna_a_second_channel_is_not_touched_and_no_status_is_needed(one):
    unit = one("uhd", antennas=2)
    unit.device.faults.add("no status")
    before = unit.device.gains_db[:, 1].tolist()
    assert is_intact(unit.start(antennas=1))
    assert unit.device.gains_db[:, 1].tolist() == before and unit.device.tx_amplitudes[1] == 0


@each_make
def test_the_radio_itself_judges_what_is_late(one, make):
    radio = one(make).start()
    radio.collect(radio.now() + 10_000)
    now, lead = radio.now(), radio.info.lead_samples
    assert not radio.send(now + lead // 4, BURST) and not radio.capture(now - 1, 8)
    assert radio.send(now + lead, BURST) and radio.capture(now, 8)


@each_make
def test_a_burst_that_the_device_finds_late_is_dropped_and_refuses_the_next_send(one, make):
    unit = one(make)
    radio = unit.start()
    radio.collect(radio.now() + radio.info.lead_samples)
    unit.device.faults.add("late")
    heard = echo(radio, (0, BURST[:16]), (20_000, LONG_BURST))
    assert np.var(heard[:16]) < 0.01 * np.var(heard[20_000:])
    assert abs(match(LONG_BURST, heard[20_000:])) > 0.99
    assert not radio.send(radio.now() + 2 * radio.info.lead_samples, BURST)
    assert is_intact(radio) and radio.status()["late_bursts"] == 1
    assert unit.bench.misuses() == set()


@each_make
def test_after_an_underflow_the_rest_goes_out_at_its_own_time(one, make):
    unit = one(make)
    radio = unit.start()
    unit.bench.inject(1, "underflow", after_s=0.01)
    heard = echo(radio, (0, np.tile(LONG_BURST, 4)))
    assert abs(match(LONG_BURST, heard[-len(LONG_BURST) :])) > 0.99
    assert radio.status()["underflows"] == 1 and unit.bench.misuses() == set()


@pytest.mark.parametrize(
    ("make", "kind"),
    [*((make, "overflow") for make in MAKES), ("uhd", "corruption"), ("bladerf", "restart")],
)
def test_a_jump_in_time_is_a_loss_and_the_radio_runs_again(one, make, kind):
    unit = one(make)
    radio = unit.start()
    unit.bench.inject(1, kind, after_s=0.02)
    before = radio.now()
    with pytest.raises(SamplesLost):
        echo(radio, (0, LONG_BURST))
    assert radio.now() > before
    assert is_intact(radio)  # and the voided window is not returned
    assert radio.status()["overflows"] == 1 and unit.bench.misuses() == set()


def test_a_receive_stream_that_breaks_is_started_again(one):
    unit = one("uhd")
    radio = unit.start()
    unit.bench.inject(1, "broken")
    assert is_intact(radio)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [("unplug", "no such device"), ("stall", "no samples in 0.2 s"), ("full", "took no samples")],
)
def test_a_device_that_stops_is_gone(one, kind, cause):
    unit = one("lime")
    radio = unit.start(timeout_s=0.2)
    unit.bench.inject(1, kind)
    with pytest.raises(RadioGone, match=f"addr=1 stopped answering.*{cause}"):
        echo(radio, (10_000, BURST), (10**6, BURST))
    assert unit.bench.is_silent()


def test_loud_samples_are_clipped_and_counted_but_never_wrapped(one):
    radio = one("bladerf").start(rx_gain_db=5)
    loud = 3 * BURST
    assert abs(match(loud, echo(radio, (0, loud)))) > 0.95
    assert radio.status()["tx_clipped_samples"] > 500


@pytest.mark.parametrize(
    ("make", "changes", "message"),
    [
        ("lime", {"time_source": "external"}, "no soapy.time_source 'external'. It offers none"),
        ("bladerf", {"time_source": "external"}, "no soapy.time_source"),
        ("bladerf", {"clock_source": "external"}, "Choose from internal, ref_in"),
        ("lime", {"tx_port": "TX/RX"}, "Choose from NONE, BAND1, BAND2"),
        ("uhd", {"tx_gain_db": -30}, "tx_gain_db = -30. Choose from 0 to 89.75"),
        ("uhd", {"sample_rate_hz": 3e6}, "sample_rate_hz = 3000000 but took 3030303"),
        ("uhd", {"frequency_hz": 5.8e9}, "frequency_hz = 5800000000 but took 3800000000"),
        ("uhd", {"devices": ["driver=bench,addr=9"]}, r"cannot open .*addr=9 \(no such device"),
        ("uhd", {"devices": ["driver=bench,serial=9"]}, "cannot open .*driver is installed"),
        ("lime", {"antennas": 2}, "has one channel.*Set soapy.antennas to 1"),
        ("bladerf", {"lead_time_s": 0.005}, "soapy.lead_time_s of 0.011"),
    ],
)
def test_what_a_device_cannot_do_is_refused_and_it_is_left_as_found(one, make, changes, message):
    unit = one(make)
    found = unit.device.state()
    with pytest.raises(BadInput, match=message):
        unit.start(**changes)
    unit.stack.close()
    assert unit.bench.is_silent() and unit.device.state() == found
    assert not unit.device.samples_sent


@pytest.mark.parametrize("lack", ["is_full_duplex", "has_timestamps"])
def test_a_device_without_timed_streams_is_refused(one, lack):
    unit = one("uhd")
    setattr(unit.device, lack, False)
    with pytest.raises(BadInput, match="timestamps"):
        unit.start()


def test_a_missing_reference_or_pulse_is_named(one, monkeypatch):
    monkeypatch.setattr("phy.radio.soapy.device.PULSE_PERIOD_S", 0)
    unit = one("uhd")
    unit.bench.has_reference = unit.bench.has_pulses = False
    with pytest.raises(BadInput, match=r"no lock from its soapy\.clock_source"):
        unit.open(clock_source="external", timeout_s=0.2)
    assert unit.bench.is_silent()
    with pytest.raises(BadInput, match=r"no pulse from its soapy\.time_source"):
        unit.open(time_source="external", timeout_s=0.2).prepare("await_pulse")


def test_a_device_that_cannot_hear_itself_says_so(one):
    unit = one("uhd")
    unit.device.hardware = unit.device.hardware._replace(coupling_db=-90)
    with pytest.raises(RunFailed, match="does not hear its own transmitter"):
        unit.start()


def test_without_the_library_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(library, "find_library", lambda name: None)
    with pytest.raises(BadInput, match="apt-get install soapysdr"):
        library.locate()


def test_the_device_is_silent_and_as_found_after_its_node_is_killed(one):
    unit = one("uhd")
    found = unit.device.state()
    command = [sys.executable, "-c", SEND_FOR_EVER, *unit.bench.table()["devices"]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:
        node.stdout.readline()
        assert unit.device.queued and unit.device.state() != found
        node.send_signal(signal.SIGKILL)
    assert unit.bench.is_silent() and unit.device.state() == found
    assert unit.bench.misuses() == set()


def test_the_node_puts_the_device_back_if_the_devices_own_process_is_killed(one):
    unit = one("uhd")
    found = unit.device.state()
    sources = {"clock_source": "external", "time_source": "external"}
    radio = unit.start(kind=lambda *given: HostedRadio(SoapyRadio, *given), **sources)
    assert find_marker(BURST, echo(radio, (500, BURST)))[0] == 500
    radio.helper.process.kill()
    assert unit.bench.is_silent() and unit.device.state()[0][TX] != found[0][TX]
    radio.close()
    assert unit.device.state() == found
