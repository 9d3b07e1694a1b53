from dataclasses import replace

from phy.radio.pluto.emulator.air import Air
from phy.radio.pluto.emulator.description import ADC, TONES
from phy.radio.pluto.emulator.device import Device
from phy.radio.pluto.emulator.hardware import USUAL
from phy.radio.settings import channel_settings
from phy.radio.sim.medium import SimMedium


def test_no_samples_go_missing_when_two_clocks_tick_almost_together():
    devices = [Device(node, 0, USUAL) for node in (1, 2)]
    air, heard = Air(devices, channel_settings("ideal"), seed=0), {1: [], 2: []}
    for device, start in zip(devices, (0.9902, 0.9898), strict=True):
        oscillators = air.scenario.oscillators
        oscillators[device.node] = replace(oscillators[device.node], start=start)
        device.open(ADC, 1000, cyclic=False)
        device.adc_input = lambda samples, own=heard[device.node]: own.extend(samples[0])
    for _ in range(4):
        air.advance(1000)
    assert min(map(len, heard.values())) >= 4000


def test_idle_units_send_nothing_through_the_mediums_filters(monkeypatch):
    """That is what makes a long gap cheap. test_lab.py shows that their leakage is still heard."""
    devices = [Device(node, 0, USUAL) for node in (1, 2)]
    tuning = {"sample_rate_hz": 30.72e6, "carrier_hz": 2.45e9}  # as they are switched on
    air, sends = Air(devices, channel_settings("ideal", tuning), seed=0), []
    monkeypatch.setattr(SimMedium, "send", lambda _, node, *rest: sends.append(node))
    devices[1].chip.write(TONES[0], "scale", "0.5")
    air.advance(1000)
    assert all(device.tx_amplitudes.all() for device in devices) and sends == [2]
