import errno
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import adi
import iio
import numpy as np
import pytest

from phy.errors import BadInput, RunFailed
from phy.radio.devices.probes import find_marker, make_marker
from phy.radio.interface import RadioGone, SamplesLost
from phy.radio.pluto import unit
from phy.radio.pluto.emulator import description
from phy.radio.pluto.emulator.air import MEDIUM_DELAY_SAMPLES
from phy.radio.pluto.emulator.description import ADC, DAC, DEBUG, PHY, RX, RX_LO, TONES, TX
from phy.radio.pluto.emulator.filters import DELAY_SAMPLES
from phy.radio.pluto.emulator.hardware import Hardware
from phy.radio.pluto.radio import PlutoRadio
from phy.radio.pluto.settings import PlutoSettings

BURST = make_marker("burst")
FLAT = {"fading": "none", "delay_spread_s": 0.0}


def arrival(bench, sender, listener):
    """The listener's clock less the sender's, as a burst shows it."""
    start, capture = bench.exchange(sender, listener, BURST)
    return capture.start + find_marker(BURST, capture.samples)[0] - start


def test_each_unit_has_one_clock_for_sending_and_capturing(bench):
    three = bench(3, channel=FLAT)
    a, b, c = three.start()
    assert arrival(three, a, a) == 0
    there = arrival(three, a, b)
    assert abs(there + arrival(three, b, a)) <= 1
    assert abs(there + arrival(three, b, c) + arrival(three, c, a)) <= 2
    assert arrival(three, a, b) == there
    assert abs(b.now() - a.now() - there) < a.info.lead_samples // 2


def test_the_offset_is_the_filter_delay_plus_the_streams_head_start(bench):
    one = bench(1)
    radio = one.open(1)
    delays = iter([1000, 300])  # transmit, then receive
    one.lab.devices[0].generator = type("Fixed", (), {"integers": lambda *_: next(delays)})()
    filters = MEDIUM_DELAY_SAMPLES + 2 * DELAY_SAMPLES
    assert radio.prepare("start")["offset_samples"] == filters + 1000 - 300


def test_a_send_one_lead_time_after_a_collect_is_on_time_and_an_earlier_one_is_not(bench):
    two = bench(2)
    a, b = two.start()
    skew, lead = arrival(two, a, b), a.info.lead_samples
    until = a.now()
    with ThreadPoolExecutor(2) as pool:
        for step in np.random.default_rng(0).integers(12_000, 40_000, 20).tolist():
            until += step
            list(pool.map(PlutoRadio.collect, (a, b), (until, until + skew)))
            time.sleep(0.005)
            for radio, now in ((a, until), (b, until + skew)):
                assert radio.now() == now
                assert radio.send(now + lead, BURST[:8])
                assert not radio.send(now + lead // 4, BURST[:8])
                assert not radio.capture(now - 1, 8)


def test_overlapping_sends_add_and_overlapping_windows_agree(bench):
    (radio,) = bench(1).start(rx_gain_db=35)
    start = radio.now() + 2 * radio.info.lead_samples
    radio.send(start, BURST)
    radio.send(start + 2000, -BURST[2000:])
    radio.capture(start + 1000, 9000)
    radio.capture(start, 4096)
    assert [capture.start for capture in radio.collect(start + 5000)] == [start]
    radio.capture(start + 6000, 100)
    long, short = (capture.samples for capture in radio.collect(start + 10_000))
    assert np.array_equal(long[5000:5100], short)
    assert np.var(long[1100:3000]) < 0.003 * np.var(long[:900])


def test_virtual_time_stands_still_between_calls_and_nothing_times_out(bench):
    one = bench(1)
    (radio,) = one.start(timeout_s=1.0)
    before_s = one.lab.clock.elapsed_s
    time.sleep(1.3)
    assert one.lab.clock.elapsed_s == before_s
    assert arrival(one, radio, radio) == 0


@pytest.mark.parametrize("loss_db", [-25, 0, 25])
def test_the_receive_gain_follows_the_other_units_level(bench, loss_db):
    two = bench(2, channel={**FLAT, "path_loss_db": [[0, loss_db], [loss_db, 0]]})
    a, b = two.start()
    _, capture = two.exchange(a, b, BURST)
    heard = capture.samples[find_marker(BURST, capture.samples)[0] :][: len(BURST)]
    assert 10 * np.log10(np.var(heard) / 2) == pytest.approx(-18, abs=3.5)
    assert b.status()["rx_clipped_samples"] == 0


def test_clipping_is_counted_in_both_directions_but_not_in_a_units_own_turn(bench):
    two = bench(2, channel=FLAT)
    a, b = two.start(rx_gain_db=60)
    a.collect(a.now() + 1)
    before = a.status()
    two.exchange(a, b, np.full(500, 4, np.complex64))
    a.collect(a.now() + 1)
    assert a.status()["tx_clipped_samples"] - before["tx_clipped_samples"] == 500
    assert 500 <= b.status()["rx_clipped_samples"] < 550
    assert a.status()["rx_clipped_samples"] == before["rx_clipped_samples"]


def test_a_units_own_signal_rings_on_both_sides_but_not_beyond_its_turnaround(bench):
    one = bench(1, hardware=Hardware())
    (radio,) = one.start(rx_gain_db=40)
    start, capture = one.exchange(radio, radio, BURST)
    powers, guard = np.abs(capture.samples) ** 2, radio.info.turnaround_samples
    first, noise = start - capture.start, powers[:2000].mean()
    for outward in (powers[first - 1 :: -1], powers[first + len(BURST) :]):
        assert outward[:8].mean() > 10 * noise
        assert outward[guard:][:16].mean() < 3 * noise


def test_a_units_own_leakage_is_taken_out_of_its_captures_and_leaves_the_gain_room(bench):
    two = bench(2, channel=FLAT, hardware=Hardware(coupling_db=40))  # 17 dB over the other unit
    a, b = two.start()
    samples = two.exchange(a, b, BURST)[1].samples
    place, _ = find_marker(BURST, samples)
    assert abs(samples.mean()) < 0.1 * samples[place:][: len(BURST)].std()
    assert b.status()["rx_clipped_samples"] == 0


@pytest.mark.parametrize(("preset", "stored_hz"), [("pluto-free", 0), ("pluto-shared", 600)])
def test_carriers_are_brought_together_and_the_correction_is_put_back(bench, preset, stored_hz):
    three = bench(3, preset=preset, seed=2, hardware=Hardware())
    chips = [device.chip for device in three.lab.devices]
    chips[1].write(PHY, "xo_correction", str(40_000_159 + stored_hz))
    found = [chip.number(PHY, "xo_correction") for chip in chips]
    radios = three.start(frequency_hz=2.44e9)
    assert np.ptp([radio.status()["carrier_ppm"] for radio in radios]) > 14
    assert np.ptp([three.lab.clock.air.scenario.clock_ppm(node) for node in (1, 2, 3)]) < 0.15
    for radio in radios:
        radio.close()
    assert [chip.number(PHY, "xo_correction") for chip in chips] == found


def test_an_error_that_all_carriers_share_costs_none_of_the_band(bench):
    two = bench(2, channel=FLAT | {"clock_error_ppm": 0})
    for device in two.lab.devices:
        device.chip.write(PHY, "xo_correction", str(40_000_159 + 340))  # to the band's edge
    a, b = two.start(frequency_hz=3.8e9, sample_rate_hz=521e3)
    edges = np.cos(2 * np.pi * 28 / 64 * np.arange(4096)).astype(np.complex64)
    spectrum = np.abs(np.fft.fft(two.exchange(a, b, edges)[1].samples)) ** 2
    low, high = (
        spectrum[np.abs(np.fft.fftfreq(len(spectrum)) - f / 64) < 0.005] for f in (-28, 28)
    )
    assert low.sum() == pytest.approx(high.sum(), rel=0.1)


@pytest.mark.parametrize("kind", ["overflow", "underflow", "stall"])
def test_a_loss_is_reported_and_the_radio_runs_again_while_the_others_idle(bench, kind):
    two = bench(2, stall_s=3.0, channel=FLAT)
    a, b = two.start(timeout_s=2.0)
    two.lab.inject(2, kind, after_s=0.01)
    b.capture(b.now(), 100)
    with pytest.raises(SamplesLost, match=None if kind == "stall" else kind):
        b.collect(b.now() + 100_000)
    assert arrival(two, b, b) == 0  # and the voided window is not returned
    assert abs(arrival(two, a, b) + arrival(two, b, a)) <= 1
    assert (a.status()["restarts"], b.status()["restarts"]) == (0, 1)


def test_an_unplugged_unit_fails_clearly_and_the_others_carry_on(bench):
    two = bench(2)
    a, b = two.start()
    two.lab.inject(2, "unplug", after_s=0.01)
    with pytest.raises(RadioGone, match=rf"{two.lab.uris[1]} stopped answering.*cable"):
        b.collect(b.now() + 100_000)
    assert arrival(two, a, a) == 0
    a.close()
    a.close()
    assert two.lab.muted()[0]


def test_a_host_that_is_late_in_real_time_really_loses_samples(bench):
    settings = {"sample_rate_hz": 6e5, "lead_time_s": 0.25, "block_s": 0.02}
    (radio,) = bench(1, realtime=True).start(rx_gain_db=30, **settings)
    before = radio.now()
    time.sleep(0.2)
    assert radio.now() > before
    with radio.streams._lock:  # holds up both stream threads
        time.sleep(1.5)
    with pytest.raises(SamplesLost):
        for _ in range(50):
            radio.collect(radio.now() + 60_000)


def test_a_unit_that_cannot_hear_itself_says_so_and_is_muted(bench):
    one = bench(1, channel={"snr_db": 10})
    with pytest.raises(RunFailed, match="does not hear its own transmitter"):
        one.start(tx_gain_db=-89, sample_rate_hz=6e5)
    assert one.lab.muted() == [True]


def test_settings_left_by_another_program_are_replaced(bench):
    one = bench(1)
    chip = one.lab.devices[0].chip
    chip.write(f"{PHY} DEBUG", "loopback", "1")
    chip.write(TONES[0], "scale", "0.9")
    one.open(1, rx_gain_db=12)
    assert chip.read(f"{PHY} DEBUG", "loopback") == "0"
    assert chip.number(TONES[0], "scale") == 0
    assert chip.is_gain_manual
    assert chip.number(RX, "hardwaregain") == 12
    assert chip.number(RX, "rf_bandwidth") == chip.number(RX, "sampling_frequency") == 1e6


@pytest.mark.parametrize(
    ("place", "name", "value"),
    [
        (RX_LO, "powerdown", "1"),
        (PHY, "ensm_mode", "sleep"),
        (PHY, "calib_mode", "manual"),
        (DEBUG, "bist_tone", "2 0 0 0"),
        (DEBUG, "bist_prbs", "1"),
        (RX, "rf_port_select", "B_BALANCED"),
        (TX, "rf_port_select", "B"),
        (RX, "quadrature_tracking_en", "0"),
    ],
)
def test_state_that_outlives_another_program_is_set_right_and_reported(bench, place, name, value):
    one = bench(1)
    chip = one.lab.devices[0].chip
    usual = chip.read(place, name)
    chip.write(place, name, value)
    status = one.open(1).prepare("start")  # which fails unless the unit hears itself
    assert chip.read(place, name) == usual
    (corrected,) = status["corrected"]
    assert corrected.endswith(f"{name} was {value.split()[0]}")


def test_the_trackers_can_be_switched_off(bench):
    one = bench(1)
    one.open(1, tracking=False)
    attributes = one.lab.devices[0].chip.attributes[RX]
    assert [value for name, value in attributes.items() if "tracking" in name] == ["0"] * 3


def test_the_next_program_finds_the_usual_queues_and_gain_control(bench):
    one = bench(1)
    (radio,) = one.start()
    radio.close()
    device = one.lab.devices[0]
    assert device.block_counts == {ADC: 4, DAC: 4}
    assert device.chip.read(RX, "gain_control_mode") == "slow_attack"


@pytest.mark.parametrize("is_back", [True, False])
def test_over_usb_the_old_context_is_gone_before_a_new_one_opens(bench, monkeypatch, is_back):
    """The error comes from a register, so that its traceback holds the context."""
    one = bench(1, hardware=Hardware(usb=True))
    (radio,) = one.start()
    chip, failures = one.lab.devices[0].chip, [True]
    read = chip.read

    def fail_to_read(place, name):
        if name == "direct_reg_access" and (not is_back or (failures and failures.pop())):
            raise OSError(errno.EIO, "")
        return read(place, name)

    monkeypatch.setattr(chip, "read", fail_to_read)
    with pytest.raises(SamplesLost if is_back else RadioGone) as failure:
        radio.collect(radio.now() + 10_000)
    assert "could not be muted" not in str(failure.value)
    assert one.lab.muted() == [not is_back]


def test_a_setting_that_does_not_read_back_is_an_error(bench):
    one = bench(1)
    one.lab.devices[0].chip._tune = lambda place, frequency_hz: "914000000"
    with pytest.raises(BadInput, match="rx_lo = 915000000 but reports 914000000"):
        one.open(1)
    assert one.lab.muted() == [True]


def test_a_refused_frequency_is_an_error(bench):
    one = bench(1)
    with pytest.raises(BadInput, match=r"refused rx_lo = 5800000000.*325 to 3800 MHz"):
        one.open(1, frequency_hz=5.8e9)
    assert one.lab.muted() == [True]


def test_one_unit_under_two_uris_is_refused_as_such_before_anything_is_sent(bench, monkeypatch):
    monkeypatch.setattr(unit, "BUSY_WAIT_S", 0.05)
    one = bench(1)
    with pytest.raises(BadInput, match="are the same unit"):
        one.bring_up([one.open(node, uris=tuple(one.lab.uris * 2)) for node in (1, 2)])
    assert one.lab.devices[0].samples_sent == 0
    assert one.lab.muted() == [True]


def test_a_sleeping_chip_refuses_settings_and_is_muted_before_it_is_woken(bench):
    one = bench(1)
    chip, gains_db = one.lab.devices[0].chip, []
    chip.write(PHY, "ensm_mode", "sleep")
    with pytest.raises(OSError, match="EINVAL"):
        chip.write(TX, "hardwaregain", "-80")
    write = chip.write

    def watched_write(*arguments):
        write(*arguments)
        if chip.is_on_air(TX):
            gains_db.append(chip.number(TX, "hardwaregain"))

    chip.write = watched_write
    one.open(1)
    assert set(gains_db) == {-89.75}


def test_firmware_without_filters_in_its_fpga_is_served(bench):
    one = bench(1)
    for iq in description.IQ_CHANNELS.values():
        del one.lab.devices[0].chip.attributes[iq[0]]["sampling_frequency_available"]
    (radio,) = one.start(rx_gain_db=30)
    assert arrival(one, radio, radio) == 0


@pytest.mark.parametrize("doing", ["nothing yet", "streaming", "only sending"])
def test_a_unit_in_use_is_refused_and_left_alone(bench, monkeypatch, doing):
    monkeypatch.setattr(unit, "BUSY_WAIT_S", 0.05)
    one = bench(1)
    device = one.lab.devices[0]
    if doing == "only sending":
        sdr = adi.Pluto(iio.Context(one.lab.uris[0]))
        one.stack.callback(sdr.tx_destroy_buffer)
        sdr.tx(np.ones(1024))
    else:
        radio = one.start()[0] if doing == "streaming" else one.open(1)
    before = repr(device.chip.attributes), dict(device.block_counts), device.queues
    intruder = one.open(1, frequency_hz=2.4e9)
    with pytest.raises(BadInput, match="is in use"):
        one.bring_up([intruder])
    intruder.close()
    assert (repr(device.chip.attributes), device.block_counts, device.queues) == before
    if doing == "streaming":
        assert arrival(one, radio, radio) == 0


def test_a_failed_or_empty_uri_never_falls_back_to_a_search(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        uri = f"ip:127.0.0.1:{server.getsockname()[1]}"
    opened, open_context = [], iio.Context.__init__

    def open_only_ours(context, asked=None):
        opened.append(asked)
        assert asked == uri
        open_context(context, asked)

    monkeypatch.setattr(iio.Context, "__init__", open_only_ours)
    monkeypatch.setattr(iio, "scan_contexts", lambda: pytest.fail("scanned"))
    with pytest.raises(BadInput, match=f"No Pluto answers at {uri}"):
        PlutoRadio(PlutoSettings(uris=(uri,), frequency_hz=915e6), 1)
    with pytest.raises(BadInput, match="does not name one unit"):
        PlutoRadio(PlutoSettings(uris=("",), frequency_hz=915e6), 1)
    assert opened == [uri]
