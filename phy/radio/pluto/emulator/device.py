"""One emulated Pluto: its buffers, its 12-bit converters and its gains."""

import errno
import math

import numpy as np

from phy.arrays import Complex
from phy.radio.pluto.emulator.chip import Chip, refusal
from phy.radio.pluto.emulator.description import ADC, DAC, RX, RX_LO, TONES, TX, TX_LO
from phy.radio.pluto.emulator.queues import ReceiveQueue, TransmitQueue

# A preset's SNR holds for samples 12 dB below full scale, sent at this gain.
REFERENCE_TX_GAIN_DB = -30.0
UNIT_POWER_RAIL = 2048 * 10 ** (-12 / 20) * math.sqrt(2)
FULL_SCALE_RX_GAIN_DB = 58.0  # brings a unit-power signal's rms to full scale on each rail
AGC_TARGET_DBFS = -12.0
DEFAULT_BLOCKS = 4
MAX_BUFFER_SAMPLES = 1 << 24
MAX_START_DELAY_SAMPLES = 3000


class Device:
    def __init__(self, node: int, seed: int) -> None:
        self.node = node
        self.serial = f"emulated-{seed}-{node}"
        self.generator = np.random.default_rng([seed, node])
        self.chip = Chip(self.generator)
        self.block_counts = dict.fromkeys((ADC, DAC), DEFAULT_BLOCKS)
        self.tx: TransmitQueue | None = None
        self.rx: ReceiveQueue | None = None
        self.is_stalled = False
        self.samples_sent = 0  # that were not zero

    @property
    def queues(self) -> list[TransmitQueue | ReceiveQueue]:
        return [queue for queue in (self.tx, self.rx) if queue is not None]

    @property
    def is_muted(self) -> bool:
        return self.chip.is_muted and self.tx is None

    def set_block_count(self, device: str, count: int) -> None:
        self._check_free(device)
        if not 1 <= count <= 64:
            raise refusal()
        self.block_counts[device] = count

    def open(self, device: str, block_samples: int, cyclic: bool) -> None:
        self._check_free(device)
        capacity = self.block_counts[device]
        if block_samples <= 0 or block_samples % 2:
            raise refusal()
        if block_samples * capacity > MAX_BUFFER_SAMPLES:
            raise refusal(errno.ENOMEM)
        delay = int(self.generator.integers(MAX_START_DELAY_SAMPLES))
        if device == DAC:
            self.tx = TransmitQueue(block_samples, capacity, delay, cyclic)
        else:
            self.rx = ReceiveQueue(block_samples, capacity, delay)
        self.chip.flag_loss(device)  # left over from idling

    def close(self, device: str) -> None:
        """Blocks not yet sent are lost."""
        if device == DAC:
            self.tx = None
        else:
            self.rx = None

    def _check_free(self, device: str) -> None:
        if device not in self.block_counts:
            raise refusal(errno.ENODEV)
        if (self.tx if device == DAC else self.rx) is not None:
            raise refusal(errno.EBUSY)

    def lose_samples(self, device: str) -> None:
        """Break a stream by an arbitrary number of samples, as a late host would."""
        if queue := self.tx if device == DAC else self.rx:
            queue.gap += int(self.generator.integers(100, MAX_START_DELAY_SAMPLES))
            self.chip.flag_loss(device)

    def dac_output(self, start: int, count: int) -> Complex:
        """The next samples, of unit power at 12 dB below full scale."""
        if self.tx is None:
            return self._tones(start, count)
        pairs = np.zeros((count, 2), np.int16)
        if not self.tx.play(pairs):
            self.chip.flag_loss(DAC)
        levels = (pairs >> 4).astype(np.float32)
        self.samples_sent += int(np.count_nonzero(pairs.view(np.int32)))
        levels *= np.float32(1 / UNIT_POWER_RAIL)
        return levels.view(np.complex64).ravel()

    def _tones(self, start: int, count: int) -> Complex:
        """The FPGA's tone generators feed the DAC whenever no buffer is open."""
        number, samples = self.chip.number, np.zeros(count, np.complex64)
        for place, rail in zip(TONES, (1, 1, 1j, 1j), strict=True):
            if scale := number(place, "scale") * number(place, "raw"):
                step = number(place, "frequency") / number(TX, "sampling_frequency")
                turns = step * np.arange(start, start + count) + number(place, "phase") / 360e3
                samples += rail * scale * 2048 / UNIT_POWER_RAIL * np.sin(math.tau * turns)
        return samples

    @property
    def tx_amplitude(self) -> float:
        if self.chip.number(TX_LO, "powerdown"):
            return 0.0
        return 10 ** ((self.chip.number(TX, "hardwaregain") - REFERENCE_TX_GAIN_DB) / 20)

    def adc_input(self, samples: Complex) -> None:
        """Amplify and digitise the next samples, which this overwrites."""
        assert self.rx is not None
        chip, rails = self.chip, samples.view(np.float32)
        if not chip.is_gain_manual:
            power_db = 10 * math.log10(np.mean(np.abs(samples) ** 2) + 1e-30)
            chip.steer_gain(FULL_SCALE_RX_GAIN_DB + AGC_TARGET_DBFS - power_db)
        gain = 10 ** ((chip.number(RX, "hardwaregain") - FULL_SCALE_RX_GAIN_DB) / 20)
        rails *= np.float32(2048 * math.sqrt(2) * gain * (not chip.number(RX_LO, "powerdown")))
        np.clip(np.rint(rails, out=rails), -2048, 2047, out=rails)
        if not self.rx.record(rails.astype(np.int16).reshape(-1, 2)):
            chip.flag_loss(ADC)
