"""Carries the emulated units' samples through the simulated medium, a step at a time."""

import cmath
import dataclasses
import math

import numpy as np
from msgspec.structs import replace

from phy.arrays import Complex, Floats
from phy.radio.pluto.emulator.description import RX, RX_LO, TX, TX_LO
from phy.radio.pluto.emulator.device import Device
from phy.radio.pluto.emulator.filters import DELAY_SAMPLES, Filter
from phy.radio.scenario import MIN_LEAD_SAMPLES, draw_scenario
from phy.radio.settings import ChannelSettings
from phy.radio.sim.frontend import FrontEnd, amplitude
from phy.radio.sim.link import fixed_link
from phy.radio.sim.medium import SimMedium

MEDIUM_DELAY_SAMPLES = MIN_LEAD_SAMPLES + 8
FILTER_DELAY_SAMPLES = MEDIUM_DELAY_SAMPLES + 2 * DELAY_SAMPLES  # from queue to queue
TICK_MARGIN_SAMPLES = 0.003  # over the medium's own rounding


class Air:
    """One sample rate and one carrier. A unit tuned elsewhere is offset, or not heard at all."""

    def __init__(self, devices: list[Device], channel: ChannelSettings, seed: int) -> None:
        self.devices = devices
        self.rate_hz, self.carrier_hz = channel.sample_rate_hz, channel.carrier_hz
        # The devices have their own converters and leakage, and queues in place of a lead time.
        channel = replace(
            channel,
            lead_time_s=0.0,
            clip_headroom_db=None,
            converter_bits=None,
            lo_leakage_dbc=None,
        )
        self.trims = [device.chip.trim for device in devices]
        drawn = draw_scenario(channel, len(devices), seed)
        # The medium is no wider than the sample rate, so it is centred among the units' carriers.
        errors = np.add([one.error for one in drawn.oscillators.values()], self.trims)
        errors -= (errors.max() + errors.min()) / 2
        oscillators = {
            node: dataclasses.replace(oscillator, error=float(errors[node - 1]))
            for node, oscillator in drawn.oscillators.items()
        }
        self.scenario = dataclasses.replace(drawn, oscillators=oscillators)
        links, width = dict(drawn.links), drawn.interpolator_width
        self._generator = np.random.default_rng(seed)
        self._leakages: dict[int, complex] = {}
        self._filters: dict[tuple[int, str], Filter] = {}
        for device in devices:
            node, hardware = device.node, device.hardware
            coupling = np.full(1, amplitude(hardware.coupling_db), complex)
            links[node, node] = fixed_link(np.zeros(1), coupling, width)
            phase_rad = self._generator.uniform(0, math.tau)
            self._leakages[node] = cmath.rect(amplitude(hardware.leakage_dbc), phase_rad)
            for place in (RX, TX):
                self._filters[node, place] = Filter(device.chip, place, hardware.filters)
        # Transmit impairments come before the gain, so `_transmit` applies them.
        receivers = {node: _receive_only(end) for node, end in self.scenario.front_ends.items()}
        self._medium = SimMedium(
            dataclasses.replace(self.scenario, links=links, front_ends=receivers), hear_self=True
        )
        self._time = 0.0  # in nominal samples
        self._counts = [self._medium.now(device.node) for device in devices]

    def advance(self, samples: float) -> None:
        self._time += samples
        # Waiting for one unit's last sample must not take the medium past another's next.
        while ((readings := self._readings()) % 1).max() > 1 - TICK_MARGIN_SAMPLES:
            self._time += TICK_MARGIN_SAMPLES
        counts = [math.floor(reading) for reading in readings]
        spans = list(zip(self.devices, self._counts, counts, strict=True))
        self._counts = counts
        for device, start, stop in spans:
            if stop > start:
                self._walk(device, samples / self.rate_hz)
                device.carry(stop - start)
                self._transmit(device, start, stop - start)
                if device.rx is not None:
                    self._medium.capture(device.node, start, stop - start)
        for device, _, stop in spans:
            for start, heard in self._medium.collect(device.node, stop):
                if not self._shift(device, RX_LO, start, heard, 1.0):
                    heard[:] = 0
                    self.scenario.front_ends[device.node].add_noise(start, heard)
                device.adc_input(self._filters[device.node, RX](heard))

    def _readings(self) -> Floats:
        """Read the units' clocks a little ahead, so that rounding loses no whole sample."""
        return np.add([self.scenario.clock(one.node, self._time) for one in self.devices], 0.01)

    def _walk(self, device: Device, duration_s: float) -> None:
        """Let the synthesisers drift apart, on top of the preset's walk that they share."""
        rms_turns = device.hardware.synthesiser_walk_deg / 360 * math.sqrt(duration_s)
        for oscillator in (RX_LO, TX_LO):
            device.chip.phases[oscillator] += self._generator.normal(0, rms_turns)

    def _transmit(self, device: Device, start: int, count: int) -> None:
        samples = device.dac_output(start, count)
        if gain := device.tx_amplitude:
            samples = self._filters[device.node, TX](samples)
            self.scenario.front_ends[device.node].transmit(start, samples)
            # For each dB by which the signal falls, the leakage falls by only half a dB.
            samples += self._leakages[device.node] / math.sqrt(gain)
            if self._shift(device, TX_LO, start, samples, gain):
                self._medium.send(device.node, start + MEDIUM_DELAY_SAMPLES, samples)

    def _shift(
        self, device: Device, oscillator: str, start: int, samples: Complex, gain: float
    ) -> bool:
        """Mix with one of the unit's two oscillators, in place. False if it is off the channel."""
        chip = device.chip
        step = (chip.number(oscillator, "frequency") - self.carrier_hz) / self.rate_hz
        if abs(step) >= 0.5 or chip.number(RX, "sampling_frequency") != self.rate_hz:
            return False
        turns = chip.phases[oscillator] + (step and step * np.arange(start, start + len(samples)))
        direction = 1 if oscillator == TX_LO else -1
        samples *= (gain * np.exp(direction * 2j * np.pi * turns)).astype(np.complex64)
        return True


def _receive_only(front_end: FrontEnd) -> FrontEnd:
    perfect = dataclasses.replace(front_end.transmitter, image=0, offset=0)
    return dataclasses.replace(front_end, transmitter=perfect, evm=0.0, amplifier=None)
