"""One unit's part in each step of `bring_up` and of the doctor, and what it reports."""

import time
from typing import Any

import numpy as np
from msgspec.structs import replace

from phy.radio.devices.levels import level_receiver
from phy.radio.devices.probes import make_probe
from phy.radio.interface import SamplesLost
from phy.radio.pluto.counting import START_ATTEMPTS, CountingRadio, describe
from phy.radio.pluto.tones import TONES, find_tones

TONE_SAMPLES = 16_384
SMALLEST_TRIM_PPM = 0.1
CABLE_TEST_S = 0.5


class PlutoRadio(CountingRadio):
    def prepare(self, step: str, *arguments: Any) -> dict[str, Any]:
        """Take the step that is the method `_step`, and return the status."""
        for _ in range(START_ATTEMPTS):
            try:
                getattr(self, f"_{step}")(*arguments)
                return self.status()
            except SamplesLost as error:
                problem, failure = str(error), self._too_slow
            except OSError as error:
                problem, failure = describe(error), self._gone
                break
        raise failure(problem)

    def status(self) -> dict[str, Any]:
        unit, monitor = self.unit, self._monitor
        return {
            "name": unit.uri,
            "uri": unit.uri,
            "in_use": unit.in_use,
            "serial": unit.serial,
            "model": unit.model,
            "firmware": unit.firmware,
            "antennas": self.settings.antennas,
            "corrected": list(unit.corrected),
            "xo_correction_hz": unit.found.reference_hz,
            "trim": self.settings.trim,
            "trim_ppm": round(1e6 * (1 - unit.reference_hz / unit.found.reference_hz), 3),
            "tx_gain_db": self.settings.tx_gain_db,
            "rx_gain_db": unit.rx_gain_db,
            "rx_gain_fixed": self.settings.rx_gain_db is not None,
            "tx_clipped_samples": monitor.tx_clipped_samples,
            "rx_clipped_samples": monitor.rx_clipped_samples,
            "rx_samples": monitor.watched_samples,
            "restarts": len(self._losses),
            "last_loss": self._losses[-1] if self._losses else None,
            "cpu_s": time.process_time(),
            **self._measured,
        }

    def _call(self, caller: int) -> None:
        """Stream, as yet with no tie between the two counts. The caller sends its tones."""
        self._open_streams()
        if self.node == caller:
            self.unit.unmute()
            self.streams.mixer.repeated = TONES

    def _compare(self) -> None:
        """Measure how far this unit's carrier is above the caller's. Lost blocks do no harm."""
        streams, info = self.streams, self.info
        if streams.mixer.repeated is not None:
            self._measured["carrier_ppm"] = 0.0
            return
        streams.collect(streams.clock + info.lead_samples + 2 * streams.block_samples)
        (capture,) = streams.collect(streams.capture_next(TONE_SAMPLES) + TONE_SAMPLES)
        if (cycles := find_tones(np.atleast_2d(capture.samples)[0])) is not None:
            self._measured["carrier_ppm"] = -1e6 * cycles * info.sample_rate_hz / info.carrier_hz

    def _trim(self, target_ppm: float) -> None:
        """Tell the driver that the oscillator is faster, and it slows both carrier and samples."""
        unit, error_ppm = self.unit, self._measured["carrier_ppm"]
        self._rest()
        if error_ppm is not None and abs(error_ppm - target_ppm) >= SMALLEST_TRIM_PPM:
            unit.reference_hz = round(unit.reference_hz * (1 + 1e-6 * (error_ppm - target_ppm)))
            unit.configure()

    def _announce(self) -> None:
        self.streams.watch(False)
        self.streams.mixer.repeated = make_probe(self._signature)

    def _listen(self) -> None:
        self._announce()  # again, in case the streams were restarted
        probe = make_probe(self._signature)
        self._measured |= level_receiver(self, probe, self.streams.offset, self._change_rx_gain)

    def _change_rx_gain(self, change_db: float) -> float:
        before_db = self.unit.rx_gain_db
        if self.settings.rx_gain_db is None:
            self.unit.set_rx_gain(before_db + change_db)
        return self.unit.rx_gain_db - before_db

    def _hush(self) -> None:
        self.streams.mixer.repeated = None
        self.collect(self.now() + self.settings.lead_samples + self.settings.block_samples)
        self.streams.watch(True)

    def _try_rate(self, rate_hz: int) -> None:
        """Stream both ways at this rate, with the transmitter off, and look for lost samples."""
        unit, settings = self.unit, self.settings
        bandwidth_hz = round(settings.sample_rate_hz)
        unit.settings = replace(settings, sample_rate_hz=rate_hz)
        unit.set_rate(rate_hz, bandwidth_hz)
        self._open_streams()
        self.streams.collect(self.streams.clock + 2 * unit.settings.lead_samples)
        unit.take_losses()  # starting sets the flags too
        self.streams.collect(self.streams.clock + round(CABLE_TEST_S * rate_hz))
        self._measured["carries_rate"] = not unit.take_losses()

    def _end_rate_trial(self) -> None:
        self._rest()
        self.unit.settings = self.settings
        self.unit.configure()

    def _rest(self) -> None:
        """Stop streaming, but keep the unit."""
        self.unit.mute()
        self._stop_streams()
        if not self.unit.claim(self.settings.timeout_s):
            raise OSError("another program has taken it")
