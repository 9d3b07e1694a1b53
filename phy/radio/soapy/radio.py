"""A SoapySDR device as a Radio, and its part in each step of bring-up."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from phy.arrays import Complex
from phy.errors import BadInput, RunFailed
from phy.radio.devices import probes
from phy.radio.devices.levels import count_clipped, level_receiver, record
from phy.radio.interface import Capture, RadioGone, RadioInfo, SamplesLost
from phy.radio.soapy.device import Device, Found
from phy.radio.soapy.library import RX, TX
from phy.radio.soapy.settings import SoapySettings, canonical_device
from phy.radio.soapy.streams import LONGEST_OFFSET_SAMPLES, Streams

STEP_ATTEMPTS = 4


class SoapyRadio:
    """Opens muted.

    Timestamps leave out the device's filters, so a send is heard some tens of samples after its
    time. That offset is measured with a marker, and sends go out so much earlier.
    """

    def __init__(self, settings: SoapySettings, node: int, found: Found | None = None) -> None:
        assert settings.frequency_hz is not None
        self.settings, self.node = settings, node
        self.name = canonical_device(settings.devices[node - 1])
        self.info = RadioInfo(
            settings.sample_rate_hz,
            settings.frequency_hz,
            settings.lead_samples,
            probes.RINGING_SAMPLES,
            settings.antennas,
        )
        self._closed = False
        self._streams: Streams | None = None
        self._measured: dict[str, Any] = {"rx_samples": 0, "rx_clipped_samples": 0}
        self._offset = 0
        try:
            self._device = Device(self.name, settings, found)
        except OSError as error:
            raise BadInput(
                f"SoapySDR cannot open {self.name} ({error}). Check that it is plugged in and "
                "free, and that its driver is installed."
            ) from None
        try:
            self._measured |= self._device.identity()
            self._device.configure()
        except BaseException as error:
            self.close()
            if isinstance(error, OSError):
                raise BadInput(f"{self.name} refused a setting ({error}). Check [soapy].") from None
            raise
        self.found = self._device.found
        self._signature = f"{self._measured['serial']} {self.name} {node}"

    @property
    def streams(self) -> Streams:
        if self._streams is None:
            raise RunFailed(f"The device {self.name} is not streaming. Open it again.")
        return self._streams

    def now(self) -> int:
        return self.streams.rx.read_to

    def send(self, start: int, samples: Complex) -> bool:
        return self.streams.send(start - self._offset, samples)

    def capture(self, start: int, count: int) -> bool:
        return self.streams.capture(start, count)

    def collect(self, until: int) -> list[Capture]:
        with self._watched():
            captures = self.streams.collect(until)
        for _, samples in captures:
            self._measured["rx_samples"] += samples.size
            self._measured["rx_clipped_samples"] += count_clipped(samples)
        return captures

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            if self._streams:
                with suppress(OSError):
                    self._device.mute()
                self._streams.close()
            self._device.close()

    def prepare(self, step: str) -> dict[str, Any]:
        """Take the step that is the method `_step`, and return the status."""
        for _ in range(STEP_ATTEMPTS):
            with suppress(SamplesLost), self._watched():
                getattr(self, f"_{step}")()
                return self.status()
        raise RunFailed(
            f"The device {self.name} keeps losing samples or running late. Lower "
            "soapy.sample_rate_hz, or raise soapy.lead_time_s."
        )

    def status(self) -> dict[str, Any]:
        status = self._measured | {
            "name": self.name,
            "tx_gain_db": self._device.gains_db[TX],
            "rx_gain_db": self._device.gains_db[RX],
            "rx_gain_fixed": self.settings.rx_gain_db is not None,
            "antennas": self.settings.antennas,
            "time_source": self.settings.time_source,
            "offset_samples": self._offset,
            "cpu_s": time.process_time(),
        }
        if streams := self._streams:
            status["overflows"], status["underflows"] = streams.losses, streams.tx.underflows
            status["late_bursts"] = streams.tx.late_bursts
            status["tx_clipped_samples"] = streams.tx.clipped_samples
        return status

    @contextmanager
    def _watched(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.close()
            raise RadioGone(
                f"The device {self.name} stopped answering ({error}). Check its cable."
            ) from None

    def _await_pulse(self) -> None:
        self._device.await_pulse()

    def _zero_time(self) -> None:
        """It takes effect at the next pulse."""
        self._device.handle.setHardwareTime(0, "PPS")

    def _start(self) -> None:
        """Gains come first, since a LimeSDR calibrates as its streams start."""
        device, gains_db = self._device, self._device.gains_db
        if self._streams is None:
            gains_db |= {way: device.set_gain(way, gain_db) for way, gain_db in gains_db.items()}
            self._streams = Streams(device.handle, self.settings)
            try:
                self._streams.start()
            except BadInput as error:
                raise BadInput(f"The device {self.name} cannot stream: {error}.") from None
        for change_db in probes.MARKER_GAINS_DB:
            device.set_gain(RX, gains_db[RX] + change_db)
            found = self._find_own_marker(probes.make_marker(f"{self._signature} {change_db}"))
            device.set_gain(RX, gains_db[RX])
            if found:
                return
        raise RunFailed(
            f"The device {self.name} does not hear its own transmitter. Check its antennas or "
            "cables and soapy.tx_port and rx_port, or raise soapy.tx_gain_db."
        )

    def _find_own_marker(self, marker: Complex) -> bool:
        turn = (self.node - 1) % probes.MARKER_TURNS * len(marker)
        start, reach = self.now() + self.info.lead_samples + turn, LONGEST_OFFSET_SAMPLES
        if not self.streams.send(start, marker):
            raise SamplesLost("the marker was late")
        captured = record(self, start - reach, len(marker) + 2 * reach)[0]
        if found := probes.find_marker(marker, captured):
            self._offset, self._measured["marker_snr_db"] = found[0] - reach, found[1]
            self._measured["marker_clipped"] = count_clipped(captured) > len(marker) // 100
        return bool(found)

    def _announce(self) -> None:
        self.streams.tx.mixer.repeated = probes.make_probe(self._signature)

    def _listen(self) -> None:
        probe = probes.make_probe(self._signature)
        self._measured |= level_receiver(self, probe, self._offset, self._change_rx_gain)

    def _change_rx_gain(self, change_db: float) -> float:
        gains_db, before_db = self._device.gains_db, self._device.gains_db[RX]
        if self.settings.rx_gain_db is None:
            gains_db[RX] = self._device.set_gain(RX, round(before_db + change_db))
        return gains_db[RX] - before_db

    def _hush(self) -> None:
        self.streams.tx.mixer.repeated = None
        self.collect(self.now() + self.info.lead_samples)
        self._measured |= {"rx_samples": 0, "rx_clipped_samples": 0}
