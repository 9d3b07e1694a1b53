"""One emulated Pluto: its buffers, its 12-bit converters and its gains."""

import cmath
import errno
import math

import numpy as np

from phy.arrays import Complex, Floats
from phy.radio.pluto.emulator.air import Synthesiser
from phy.radio.pluto.emulator.chip import Chip, refusal
from phy.radio.pluto.emulator.description import ADC, DAC, RX, RX_LO, TONES, TX, TX_LO
from phy.radio.pluto.emulator.filters import Filter
from phy.radio.pluto.emulator.hardware import Hardware
from phy.radio.pluto.emulator.queues import ReceiveQueue, TransmitQueue

# A preset's SNR holds for samples 12 dB below full scale, sent at this gain.
REFERENCE_TX_GAIN_DB = -30.0
UNIT_POWER_AXIS = 2048 * 10 ** (-12 / 20) * math.sqrt(2)
FULL_SCALE_RX_GAIN_DB = 58.0  # brings a unit-power signal's rms to full scale on each of I and Q
AGC_TARGET_DBFS = -12.0
DEFAULT_BLOCKS = 4
FIRST = slice(0, 1)  # of the antennas
MAX_BUFFER_SAMPLES = 1 << 24
MAX_START_DELAY_SAMPLES = 3000
PHASE_STEPS_DEG = {15: 4, 25: 4, 32: 4, 50: 17}  # of a receiver, from these gains in dB
TEST_SIGNAL = np.array([1, 1j, -1, -1j], np.complex64)


class Device:
    def __init__(self, node: int, seed: int, hardware: Hardware) -> None:
        self.node, self.hardware = node, hardware
        self.serial = f"emulated-{seed}-{node}"
        self.generator = np.random.default_rng([seed, node])
        self.chip = Chip(self.generator, hardware.antennas)
        self.block_counts = dict.fromkeys((ADC, DAC), DEFAULT_BLOCKS)
        self.tx: TransmitQueue | None = None
        self.rx: ReceiveQueue | None = None
        self.is_stalled = False
        self.samples_sent = 0  # that were not zero
        self.contexts = 0  # that clients have open
        self._filters = {place: Filter(self.chip, place, hardware) for place in (RX, TX)}
        self._block_sizes: dict[str, list[int]] = {ADC: [], DAC: []}  # one for each client
        self._is_cyclic = dict.fromkeys((ADC, DAC), False)
        self._antennas = dict.fromkeys((ADC, DAC), FIRST)  # that the buffer carries
        self._backlog_samples = 0.0  # that the cable has not carried

    @property
    def queues(self) -> list[TransmitQueue | ReceiveQueue]:
        return [queue for queue in (self.tx, self.rx) if queue is not None]

    @property
    def is_muted(self) -> bool:
        return self.chip.is_muted and self.tx is None

    @property
    def is_receiving(self) -> bool:
        return self.rx is not None

    @property
    def trim(self) -> float:
        return self.chip.trim

    def synthesiser(self, sending: bool) -> Synthesiser:
        chip, place = self.chip, TX_LO if sending else RX_LO
        rate_hz = chip.number(RX, "sampling_frequency")
        return Synthesiser(chip.number(place, "frequency"), rate_hz, chip.phases[place])

    def set_block_count(self, device: str, count: int) -> bool:
        """While a buffer is open this does nothing, and gives False."""
        if not 1 <= count <= 64:
            raise refusal()
        if not self._clients(device):
            self.block_counts[device] = count
        return not self._clients(device)

    def open(self, device: str, block_samples: int, cyclic: bool, antennas: slice = FIRST) -> None:
        """Only a cyclic buffer is exclusive. Any other is shared, and so made anew."""
        clients = self._clients(device)
        if clients and (cyclic or self._is_cyclic[device]):
            raise refusal(errno.EBUSY)
        if block_samples <= 0 or block_samples % 2 or antennas.stop > self.hardware.antennas:
            raise refusal()
        if clients and antennas != self._antennas[device]:  # iiod would sort them out for each
            raise refusal()
        if block_samples * self.block_counts[device] > MAX_BUFFER_SAMPLES:
            raise refusal(errno.ENOMEM)
        clients.append(block_samples)
        self._is_cyclic[device], self._antennas[device] = cyclic, antennas
        self._rebuild(device)

    def close(self, device: str, block_samples: int) -> None:
        self._clients(device).remove(block_samples)
        self._rebuild(device)

    def _clients(self, device: str) -> list[int]:
        if device not in self._block_sizes:
            raise refusal(errno.ENODEV)
        return self._block_sizes[device]

    def _rebuild(self, device: str) -> None:
        """Blocks not yet sent or read are lost. A cyclic receive buffer carries no samples."""
        size, cyclic = max(self._clients(device), default=0), self._is_cyclic[device]
        if size == 0 or (cyclic and device == ADC):
            self.tx, self.rx = (None, self.rx) if device == DAC else (self.tx, None)
            return
        delay = int(self.generator.integers(MAX_START_DELAY_SAMPLES))
        layout = self._antennas[device], size, self.block_counts[device], delay
        if device == DAC:
            self.tx = TransmitQueue(*layout, cyclic=cyclic)
        else:
            self.rx = ReceiveQueue(*layout)
        self.chip.flag_loss(device)  # left over from idling

    def _carry(self, count: int) -> None:
        """Pass so many samples' time. A cable that is too slow drains the transmit queue."""
        if self.tx and self.rx and not self.tx.cyclic:
            streams = self.tx.antenna_count + self.rx.antenna_count
            needed_sps = streams * self.chip.number(RX, "sampling_frequency")
            self._backlog_samples += count * max(1 - self.hardware.cable_sps / needed_sps, 0)
            if self._backlog_samples > self.tx.capacity * self.tx.block_samples:
                self._backlog_samples = 0.0
                self.lose_samples(DAC)

    def lose_samples(self, device: str) -> None:
        """Break a stream by an arbitrary number of samples, as a late host would."""
        if queue := self.tx if device == DAC else self.rx:
            queue.gap += int(self.generator.integers(100, MAX_START_DELAY_SAMPLES))
            self.chip.flag_loss(device)

    def dac_output(self, start: int, count: int) -> Complex:
        """The next [antenna, sample], of unit power at 12 dB below full scale."""
        self._carry(count)
        samples = np.zeros((self.hardware.antennas, count), np.complex64)
        if self.tx:
            samples[self.tx.antennas] = self._play(self.tx, count)
        for antenna, row in enumerate(samples):
            if not (self.tx and self.tx.antennas.start <= antenna < self.tx.antennas.stop):
                self._add_tones(TONES[4 * antenna :][:4], start, row)
        if self.chip.is_testing(TX):
            samples[:] = np.resize(TEST_SIGNAL, count)
        return self._filters[TX](samples)

    def _play(self, queue: TransmitQueue, count: int) -> Complex:
        pairs = np.zeros((count, queue.antenna_count, 2), np.int16)
        if not queue.play(pairs):
            self.chip.flag_loss(DAC)
        levels = (pairs >> 4).astype(np.float32)
        self.samples_sent += int(np.count_nonzero(pairs.view(np.int32)))
        levels *= np.float32(1 / UNIT_POWER_AXIS)
        return levels.view(np.complex64)[..., 0].T

    def _add_tones(self, places: list[str], start: int, samples: Complex) -> None:
        """The FPGA's tone generators feed each DAC that no buffer does."""
        number = self.chip.number
        for place, axis in zip(places, (1, 1, 1j, 1j), strict=True):
            if scale := number(place, "scale") * number(place, "raw"):
                step = number(place, "frequency") / number(TX, "sampling_frequency")
                turns = step * (start + np.arange(len(samples))) + number(place, "phase") / 360e3
                samples += axis * scale * 2048 / UNIT_POWER_AXIS * np.sin(math.tau * turns)

    @property
    def tx_amplitudes(self) -> Floats:
        gains_db = np.array(
            [self.chip.number(one, "hardwaregain") for one in self.chip.transmitters]
        )
        return self.chip.is_on_air(TX) * 10 ** ((gains_db - REFERENCE_TX_GAIN_DB) / 20)

    def adc_input(self, samples: Complex) -> None:
        """Filter, amplify and digitise the next [antenna, sample]."""
        assert self.rx is not None
        chip, samples = self.chip, self._filters[RX](samples)
        for place, row in zip(chip.receivers, samples, strict=True):
            if not chip.is_gain_manual(place):
                power_db = 10 * math.log10(np.mean(np.abs(row) ** 2) + 1e-30)
                chip.steer_gain(place, FULL_SCALE_RX_GAIN_DB + AGC_TARGET_DBFS - power_db)
            row *= np.complex64(2048 * math.sqrt(2) * self._rx_gain(place) * chip.is_on_air(RX))
        if chip.is_testing(RX):
            samples[:] = 2048 * np.resize(TEST_SIGNAL, samples.shape[1])
        iq = np.ascontiguousarray(samples[self.rx.antennas].T)[..., None].view(np.float32)
        np.clip(np.rint(iq, out=iq), -2048, 2047, out=iq)
        if not self.rx.record(iq.astype(np.int16)):
            chip.flag_loss(ADC)

    def _rx_gain(self, place: str) -> complex:
        """The chip inverts its second receiver."""
        gain_db = self.chip.number(place, "hardwaregain")
        phase_deg = sum(step for least_db, step in PHASE_STEPS_DEG.items() if gain_db >= least_db)
        phase_deg += 180 * (place != RX)
        return cmath.rect(10 ** ((gain_db - FULL_SCALE_RX_GAIN_DB) / 20), math.radians(phase_deg))
