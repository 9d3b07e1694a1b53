"""One device's settings, clocks and gains. Its antennas are its first channels, all set alike."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from typing import Any

from phy.errors import BadInput
from phy.radio.soapy.library import RX, TX, Handle
from phy.radio.soapy.settings import SoapySettings

# The calls that put a device back as it was found: each a method's name and its arguments.
type Found = list[tuple[Any, ...]]

SERIAL_KEYS = ("mboard_serial", "boardSerialNumber", "serial")  # of uhd, lime and bladerf
FIRMWARE_KEYS = ("fw_version", "firmwareVersion")
RATE_TOLERANCE = 1e-6
CARRIER_TOLERANCE = 2e-5  # for a synthesiser's steps
PULSE_PERIOD_S = 1.0
POLL_S = 0.02


class Device:
    """Methods raise OSError when the driver fails."""

    def __init__(self, name: str, settings: SoapySettings, found: Found | None) -> None:
        self.name, self.settings, self.found = name, settings, found or []
        self.handle = Handle(name)
        self._channels = range(settings.antennas)
        self.gains_db: dict[int, float] = {}  # by direction, while streaming

    def identity(self) -> dict[str, str]:
        details = self.handle.getHardwareInfo()
        return {
            "model": self.handle.getHardwareKey(),
            "serial": next(filter(None, map(details.get, SERIAL_KEYS)), ""),
            "firmware": next(filter(None, map(details.get, FIRMWARE_KEYS)), "unknown"),
        }

    def configure(self) -> None:
        """Set and read back everything, muted. A new rate may restart the device's clock."""
        handle, settings = self.handle, self.settings
        sends = handle.getNumChannels(TX) and handle.getFullDuplex(TX, 0)
        if not (sends and handle.hasHardwareTime("")):
            raise BadInput(
                f"{self.name} cannot send and receive at once with timestamps. Use a radio that "
                "can, such as a USRP, a LimeSDR or a bladeRF; for a Pluto, use --radio pluto."
            )
        if min(map(handle.getNumChannels, (TX, RX))) < settings.antennas:
            raise BadInput(
                f"{self.name} has one channel to send or to receive. Set soapy.antennas to 1."
            )
        self.found = self.found or self._note_state()
        self.mute()
        self._choose_sources()
        for channel in self._channels if handle.hasGainMode(RX, 0) else ():
            handle.setGainMode(RX, channel, False)
        for direction, channel in product((RX, TX), self._channels):
            handle.setSampleRate(direction, channel, settings.sample_rate_hz)
        for direction, prefix in ((RX, "rx"), (TX, "tx")):
            for channel in self._channels:
                if port := self._choice(f"{prefix}_port", handle.listAntennas(direction, channel)):
                    handle.setAntenna(direction, channel, port)
                self._tune(direction, channel)
            self.gains_db[direction] = self._first_gain_db(direction, f"{prefix}_gain_db")

    def set_gain(self, direction: int, gain_db: float) -> float:
        """Take the nearest gain that the device offers, and give it."""
        offered = self.handle.getGainRange(direction, 0)
        gain_db = min(max(gain_db, offered.minimum), offered.maximum)
        for channel in self._channels:
            self.handle.setGain(direction, channel, gain_db)
        return self.handle.getGain(direction, 0)

    def mute(self) -> None:
        self.set_gain(TX, -float("inf"))

    def await_pulse(self) -> None:
        last_ns = self.handle.getHardwareTime("PPS")
        self._await(lambda: self.handle.getHardwareTime("PPS") != last_ns, "pulse", "time_source")

    def close(self) -> None:
        """Call it once the streams are closed, since the transmit gain may rise."""
        for method, *arguments in [*self.found, ("unmake",)]:
            with suppress(OSError):
                getattr(self.handle, method)(*arguments)

    def _note_state(self) -> Found:
        handle = self.handle
        paths = product((RX, TX), self._channels)
        found: Found = [("setGain", *path, handle.getGain(*path)) for path in paths]
        if handle.hasGainMode(RX, 0):
            found += [("setGainMode", RX, n, handle.getGainMode(RX, n)) for n in self._channels]
        if self.settings.clock_source:
            found.append(("setReferenceClockRate", handle.getReferenceClockRate()))
            found.append(("setClockSource", handle.getClockSource()))
        if self.settings.time_source:
            found.append(("setTimeSource", handle.getTimeSource()))
        return found

    def _choose_sources(self) -> None:
        """A driver that lacks a source takes it in silence, so ask first."""
        handle = self.handle
        if source := self._choice("clock_source", handle.listClockSources()):
            handle.setReferenceClockRate(self.settings.reference_hz)
            handle.setClockSource(source)
            if source != "internal" and "ref_locked" in handle.listSensors():
                self._await(
                    lambda: handle.readSensor("ref_locked") == "true", "lock", "clock_source"
                )
        offered = handle.listTimeSources() if handle.hasHardwareTime("PPS") else []
        if source := self._choice("time_source", offered):
            handle.setTimeSource(source)

    def _choice(self, setting: str, offered: list[str]) -> str | None:
        if (wanted := getattr(self.settings, setting)) and wanted not in offered:
            cure = f"Choose from {', '.join(offered)}" if offered else "It offers none, so omit it"
            raise BadInput(f"{self.name} has no soapy.{setting} {wanted!r}. {cure}.")
        return wanted

    def _await(self, is_there: Callable[[], bool], what: str, setting: str) -> None:
        deadline_s = time.monotonic() + PULSE_PERIOD_S + self.settings.timeout_s
        while not is_there():
            if time.monotonic() > deadline_s:
                raise BadInput(
                    f"{self.name} gets no {what} from its soapy.{setting}. Check the source and "
                    "its cable, or omit the setting."
                )
            time.sleep(POLL_S)

    def _tune(self, direction: int, channel: int) -> None:
        handle, settings = self.handle, self.settings
        handle.setFrequency(direction, channel, settings.frequency_hz, None)
        if "BB" in handle.listFrequencies(
            direction, channel
        ):  # this mixer restarts with each burst
            handle.setFrequencyComponent(direction, channel, "BB", 0, None)
        if offered := handle.getBandwidthRange(direction, channel):
            widths_hz = [max(one.minimum, settings.sample_rate_hz) for one in offered]
            widest_hz = max(one.maximum for one in offered)
            handle.setBandwidth(direction, channel, min(*widths_hz, widest_hz))
        for setting, actual, tolerance in (
            ("frequency_hz", handle.getFrequency(direction, channel), CARRIER_TOLERANCE),
            ("sample_rate_hz", handle.getSampleRate(direction, channel), RATE_TOLERANCE),
        ):
            if abs(actual / (wanted := getattr(settings, setting)) - 1) > tolerance:
                raise BadInput(
                    f"{self.name} was given soapy.{setting} = {wanted:.10g} but took "
                    f"{actual:.10g}. Choose a value in hertz that every device offers."
                )

    def _first_gain_db(self, direction: int, setting: str) -> float:
        offered, wanted_db = self.handle.getGainRange(direction, 0), getattr(self.settings, setting)
        if wanted_db is None:
            return round((offered.minimum + offered.maximum) / 2)
        if not offered.minimum <= wanted_db <= offered.maximum:
            raise BadInput(
                f"{self.name} cannot take soapy.{setting} = {wanted_db:g}. "
                f"Choose from {offered.minimum:g} to {offered.maximum:g}."
            )
        return wanted_db
