"""What a node's mixers, amplifier and converters do to samples, and its thermal noise."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from phy.arrays import Complex
from phy.radio.channel.noise import add_noise
from phy.radio.settings import ChannelSettings


@dataclass(frozen=True)
class Chain:
    """One direction of a front end. Each method works in place."""

    image: complex  # IQ imbalance turns x into x + image·conj(x)
    offset: complex  # LO leakage when sending, DC when receiving
    full_scale: float | None  # of I and of Q
    bits: int | None
    noise_key: int

    def mix(self, samples: Complex) -> None:
        if self.image:
            samples += self.image * samples.conj()
        if self.offset:
            samples += self.offset

    def convert(self, samples: Complex) -> None:
        if self.full_scale is None:
            return
        iq = samples.view(np.float32)
        if self.bits is None:
            np.clip(iq, -self.full_scale, self.full_scale, out=iq)
            return
        top = 2 ** (self.bits - 1)
        iq *= top / self.full_scale
        np.clip(np.rint(iq, out=iq), -top, top - 1, out=iq)
        iq *= self.full_scale / top


@dataclass(frozen=True)
class Amplifier:
    """Rapp's model: x becomes x/(1 + (|x|/saturation)^2p)^(1/2p), where p is the smoothness."""

    saturation: float
    smoothness: float

    def amplify(self, samples: Complex) -> None:
        drive = np.abs(samples).astype(float) / self.saturation
        samples *= (1 + drive ** (2 * self.smoothness)) ** (-0.5 / self.smoothness)


@dataclass(frozen=True)
class FrontEnd:
    """Noise depends on the clock reading `start` alone, so overlapping windows share it."""

    transmitter: Chain
    receiver: Chain
    evm: float
    noise_amplitude: float
    amplifier: Amplifier | None = None

    def transmit(self, start: int, samples: Complex) -> None:
        self.transmitter.convert(samples)
        if self.evm:
            gain = np.ones_like(samples)
            add_noise(gain.view(np.float32), self.transmitter.noise_key, start, self.evm)
            samples *= gain
        self.transmitter.mix(samples)
        if self.amplifier:
            self.amplifier.amplify(samples)

    def add_noise(self, start: int, samples: Complex) -> None:
        add_noise(samples.view(np.float32), self.receiver.noise_key, start, self.noise_amplitude)

    def receive(self, samples: Complex) -> None:
        self.receiver.mix(samples)
        self.receiver.convert(samples)


def amplitude(level_db: float | None) -> float:
    return 0.0 if level_db is None else 10 ** (level_db / 20)


def draw_front_end(
    settings: ChannelSettings, heard_power: float, rng: np.random.Generator
) -> FrontEnd:
    """The receiver's gain is fixed, and leaves the stated headroom above `heard_power`."""

    def chain(offset_dbc: float | None, power: float) -> Chain:
        gain_sign, phase_sign = rng.choice([-1, 1], 2).tolist()
        q_over_i = cmath.rect(
            1 + gain_sign * settings.iq_gain_percent / 100,
            phase_sign * math.radians(settings.iq_phase_deg),
        )
        return Chain(
            image=(1 - q_over_i) / (1 + q_over_i),
            offset=cmath.rect(amplitude(offset_dbc), rng.uniform(0, math.tau)),
            full_scale=amplitude(settings.clip_headroom_db) * math.sqrt(power / 2) or None,
            bits=settings.converter_bits,
            noise_key=int(rng.integers(2**63)),
        )

    noise_amplitude = amplitude(-settings.snr_db)
    saturation = amplitude(settings.amplifier_backoff_db)
    return FrontEnd(
        transmitter=chain(settings.lo_leakage_dbc, 1.0),
        receiver=chain(settings.dc_offset_dbc, heard_power + noise_amplitude**2),
        evm=amplitude(settings.transmit_evm_db),
        noise_amplitude=noise_amplitude,
        amplifier=Amplifier(saturation, settings.amplifier_smoothness) if saturation else None,
    )
