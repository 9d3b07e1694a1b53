"""Carries emulated units' samples through the simulated medium, a step at a time."""

import dataclasses
import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from phy.arrays import Complex, Floats
from phy.radio.channel.frontend import FrontEnd, amplitude
from phy.radio.channel.link import fixed_link
from phy.radio.pluto.emulator.hardware import Hardware
from phy.radio.scenario import MIN_LEAD_SAMPLES, draw_scenario
from phy.radio.settings import ChannelSettings
from phy.radio.sim.medium import SimMedium

MEDIUM_DELAY_SAMPLES = MIN_LEAD_SAMPLES + 8
TICK_MARGIN_SAMPLES = 0.003  # over the medium's own rounding
HELD_TURNS = 0.003  # by which a leaking carrier may turn while it is taken to be steady
LONGEST_HOLD_SAMPLES = 64


class Synthesiser(NamedTuple):
    frequency_hz: float
    sample_rate_hz: float
    phase_turns: float


class Transceiver(Protocol):
    """A unit of any make, as the air sees it. Samples are [antenna, sample].

    Those of unit power have the preset's SNR.
    """

    node: int
    hardware: Hardware

    @property
    def trim(self) -> float:
        """By what share its carriers and its sample rate have been raised."""

    @property
    def tx_amplitudes(self) -> Floats:
        """[antenna], and 0 while the transmitter is off."""

    @property
    def is_receiving(self) -> bool: ...

    def synthesiser(self, sending: bool) -> Synthesiser: ...

    def dac_output(self, start: int, count: int) -> Complex: ...

    def adc_input(self, samples: Complex) -> None: ...


class Air:
    """One sample rate and one carrier. A unit tuned elsewhere is offset, or not heard at all.

    An idle unit sends only its leakage. That is one tone, which is added without the medium's
    filters, so a long silence costs little. Its paths keep still.
    """

    def __init__(self, units: Sequence[Transceiver], channel: ChannelSettings, seed: int) -> None:
        self.units = units
        self.rate_hz, self.carrier_hz = channel.sample_rate_hz, channel.carrier_hz
        # The units have their own converters and leakage, and queues in place of a lead time.
        channel = replace(
            channel,
            antennas=tuple(unit.hardware.antennas for unit in units),
            lead_time_s=0.0,
            clip_headroom_db=None,
            converter_bits=None,
            lo_leakage_dbc=None,
        )
        self.trims = [unit.trim for unit in units]
        drawn = draw_scenario(channel, len(units), seed).without_long_flights()
        # The medium is no wider than the sample rate, so it is centred among the units' carriers.
        errors = np.add([one.error for one in drawn.oscillators.values()], self.trims)
        errors -= (errors.max() + errors.min()) / 2
        oscillators = {
            node: dataclasses.replace(oscillator, error=float(errors[node - 1]))
            for node, oscillator in drawn.oscillators.items()
        }
        self.scenario = dataclasses.replace(drawn, oscillators=oscillators)
        links, width = dict(drawn.links), drawn.interpolator_width
        for unit in units:
            for (a, sender), (b, listener) in product(enumerate(drawn.ports[unit.node]), repeat=2):
                own = amplitude(unit.hardware.coupling_db) * 1j ** abs(a - b)
                links[sender, listener] = fixed_link(np.zeros(1), np.full(1, own, complex), width)
        # Transmit impairments come before the gain, so `_transmit` applies them.
        receivers = {port: _receive_only(end) for port, end in self.scenario.front_ends.items()}
        self._medium = SimMedium(
            dataclasses.replace(self.scenario, links=links, front_ends=receivers), hear_self=True
        )
        self._generator = np.random.default_rng(seed)
        self._offsets = errors * self.carrier_hz / self.rate_hz  # [unit], in cycles a sample
        ports = [(port, node - 1) for node, own in drawn.ports.items() for port in own]
        self._owners = np.array([unit for _, unit in ports])  # [antenna of all]
        self._leakages = np.array(  # [sending antenna, listening antenna]
            [[links[m, k].response(self._offsets[unit], 0) for k, _ in ports] for m, unit in ports]
        )
        for row, owner in zip(self._leakages, self._owners, strict=True):
            row *= amplitude(units[owner].hardware.leakage_dbc) * _phasors(self._generator.random())
        self._walks = np.zeros((len(units), 2))  # [unit, sending], in turns
        self._time = 0.0  # in nominal samples
        self.counts = [self._medium.now(unit.node) for unit in units]

    def advance(self, samples: float) -> None:
        began, self._time = self._time, self._time + samples
        # Waiting for one unit's last sample must not take the medium past another's next.
        while ((readings := self._readings()) % 1).max() > 1 - TICK_MARGIN_SAMPLES:
            self._time += TICK_MARGIN_SAMPLES
        starts, self.counts = self.counts, [math.floor(reading) for reading in readings]
        # The synthesisers drift apart, on top of the preset's walk that they share.
        walks_deg = [[unit.hardware.synthesiser_walk_deg] * 2 for unit in self.units]
        self._walks += self._generator.normal(0, walks_deg) / 360 * (samples / self.rate_hz) ** 0.5
        spans = list(zip(self.units, starts, self.counts, strict=True))
        for unit, start, stop in spans:
            if stop > start:
                self._transmit(unit, start, stop - start)
                if unit.is_receiving:
                    self._medium.capture(unit.node, start, stop - start)
        hold, leaked = self._leak(began, starts, max(stop - start for _, start, stop in spans))
        for unit, _, stop in spans:
            for start, captured in self._medium.collect(unit.node, stop):
                heard = np.atleast_2d(captured)
                heard += leaked[self._owners == unit.node - 1].repeat(hold, 1)[:, : heard.shape[1]]
                if (turns := self._turns(unit, False, range(start, stop))) is None:
                    heard[:] = 0
                    for port, row in zip(self.scenario.ports[unit.node], heard, strict=True):
                        self.scenario.front_ends[port].add_noise(start, row)
                else:
                    heard *= _phasors(-turns)
                unit.adc_input(heard)

    def _readings(self) -> Floats:
        """Read the units' clocks a little ahead, so that rounding loses no whole sample."""
        return np.add([self.scenario.clock(one.node, self._time) for one in self.units], 0.01)

    def _transmit(self, unit: Transceiver, start: int, count: int) -> None:
        samples, gains = unit.dac_output(start, count), unit.tx_amplitudes
        turns = self._turns(unit, True, range(start, start + count))
        if gains.any() and turns is not None and samples.view(np.int64).any():
            for port, gain, row in zip(self.scenario.ports[unit.node], gains, samples, strict=True):
                self.scenario.front_ends[port].transmit(start, row)
                row *= float(gain) * _phasors(turns)
            self._medium.send(unit.node, start + MEDIUM_DELAY_SAMPLES, samples)

    def _leak(self, began: float, starts: list[int], count: int) -> tuple[int, Complex]:
        """Give for how many samples a value holds, and what is heard: [antenna of all, value]."""
        detunings = [abs(self._detuning(unit, True)) for unit in self.units]
        fastest = np.ptp(self._offsets) + np.nanmax([0, *detunings])
        hold = max(int(HELD_TURNS / max(fastest, HELD_TURNS / LONGEST_HOLD_SAMPLES)), 1)
        times = began + np.arange(0, count + 1, hold)
        carriers = _phasors([one.at_times(times)[1] for one in self.scenario.oscillators.values()])
        sent = np.zeros_like(carriers)  # [sender, value]
        for row, unit, start in zip(sent, self.units, starts, strict=True):
            if (
                turns := self._turns(unit, True, range(start, start + count + 1, hold))
            ) is not None:
                row[:] = _phasors(turns)
        # For each dB by which the signal falls, the leakage falls by only half a dB.
        levels = np.sqrt(np.concatenate([unit.tx_amplitudes for unit in self.units]))
        leakages = (levels[:, None] * self._leakages).astype(np.complex64)
        heard = np.einsum("mk,mv->kv", leakages, (sent * carriers)[self._owners])
        return hold, heard * carriers.conj()[self._owners]

    def _detuning(self, unit: Transceiver, sending: bool) -> float:
        """In cycles a sample; not a number if the unit is off the channel."""
        frequency_hz, rate_hz, _ = unit.synthesiser(sending)
        step = (frequency_hz - self.carrier_hz) / self.rate_hz
        return step if abs(step) < 0.5 and rate_hz == self.rate_hz else math.nan

    def _turns(self, unit: Transceiver, sending: bool, counts: range) -> Floats | None:
        """The phase of one of the unit's two synthesisers. None if it is off the channel."""
        if math.isnan(step := self._detuning(unit, sending)):
            return None
        turns = unit.synthesiser(sending).phase_turns + self._walks[unit.node - 1, int(sending)]
        return turns + (step and step * np.arange(counts.start, counts.stop, counts.step))


def _phasors(turns: ArrayLike) -> Complex:
    return np.exp(2j * np.pi * np.asarray(turns)).astype(np.complex64)


def _receive_only(front_end: FrontEnd) -> FrontEnd:
    perfect = dataclasses.replace(front_end.transmitter, image=0, offset=0)
    return dataclasses.replace(front_end, transmitter=perfect, evm=0.0, amplifier=None)
