"""One unit's part in each step of `bring_up` and of the doctor, and what it reports."""

import math
import time
from typing import Any

import numpy as np
from msgspec.structs import replace

from phy.arrays import Complex
from phy.radio.interface import SamplesLost
from phy.radio.pluto import probes
from phy.radio.pluto.converters import count_clipped
from phy.radio.pluto.counting import START_ATTEMPTS, CountingRadio, describe

TONE_SAMPLES = 16_384
SMALLEST_TRIM_PPM = 0.1
TARGET_LEVEL_DBFS = -18.0  # on each rail, with all the other units sending at once
LARGEST_OFFSET = 0.5  # of full scale, for the unit's own leakage
LEVEL_TOLERANCE_DB = 6.0  # a larger correction is checked by another measurement
LEVEL_ATTEMPTS = 6
CLIPPED_STEP_DB = 20.0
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
            "uri": unit.uri,
            "serial": unit.serial,
            "model": unit.model,
            "firmware": unit.firmware,
            "corrected": list(unit.corrected),
            "xo_correction_hz": unit.found_reference_hz,
            "trim": self.settings.trim,
            "trim_ppm": round(1e6 * (1 - unit.reference_hz / unit.found_reference_hz), 3),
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

    def _identify(self) -> None:
        """The status says it all."""

    def _call(self, caller: int) -> None:
        """Stream, as yet with no tie between the two counts. The caller sends its tones."""
        self._open_streams()
        if self.node == caller:
            self.unit.unmute()
            self.streams.repeated = probes.TONES

    def _compare(self) -> None:
        """Measure how far this unit's carrier is above the caller's. Lost blocks do no harm."""
        streams, info = self.streams, self.info
        if streams.repeated is not None:
            self._measured["carrier_ppm"] = 0.0
            return
        streams.collect(streams.clock + info.lead_samples + 2 * streams.block_samples)
        (capture,) = streams.collect(streams.capture_next(TONE_SAMPLES) + TONE_SAMPLES)
        if (cycles := probes.find_tones(capture.samples)) is not None:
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
        self.streams.repeated = probes.make_probe(self._name)

    def _listen(self) -> None:
        """Fix the receive gain so that the other units together reach the target level."""
        settings, unit, probe = self.settings, self.unit, probes.make_probe(self._name)
        wait = settings.lead_samples  # the others' probes may still be in their queues
        self._announce()  # again, in case the streams were restarted
        for _ in range(LEVEL_ATTEMPTS):
            start = self.now() + wait + 2 * settings.block_samples
            captured = self._record(start, len(probe))
            heard = probes.heard_in_pauses(probe, np.roll(captured, start - self.streams.offset))
            clipped_share = count_clipped(heard) / len(heard)
            # Each probe is on half the time, and each rail has half the power.
            level_dbfs = 10 * math.log10(max(float(heard.var()), 1e-9))
            room_db = 20 * math.log10(LARGEST_OFFSET / max(abs(complex(heard.mean())), 1e-9))
            change_db = min(TARGET_LEVEL_DBFS - level_dbfs, room_db)
            before_db, wait = unit.rx_gain_db, 0
            if settings.rx_gain_db is None:
                unit.set_rx_gain(
                    before_db + (-CLIPPED_STEP_DB if clipped_share > 0.01 else change_db)
                )
            change_db = unit.rx_gain_db - before_db
            self._measured["others_level_dbfs"] = level_dbfs + change_db
            self._measured["probe_clipped_share"] = clipped_share
            if not change_db or (abs(change_db) <= LEVEL_TOLERANCE_DB and not clipped_share):
                break

    def _hush(self) -> None:
        self.streams.repeated = None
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

    def _hear_self(self) -> None:
        """Measure the distortion of the unit's own signal, at a gain that does not clip it."""
        unit, marker = self.unit, probes.make_marker(self._name)
        working_gain_db = unit.rx_gain_db
        self.streams.watch(False)
        try:
            for _ in range(LEVEL_ATTEMPTS):
                start = self.now() + 2 * self.settings.lead_samples
                if not self.send(start, marker):
                    raise SamplesLost("the marker was late")
                recorded = self._record(start - 2 * len(marker), 3 * len(marker))
                quiet, _, heard = recorded.reshape(3, -1)
                if not count_clipped(heard):
                    break
                unit.set_rx_gain(unit.rx_gain_db - CLIPPED_STEP_DB)
        finally:
            unit.set_rx_gain(working_gain_db)
        self._measured["distortion"] = probes.measure_distortion(marker, heard, float(quiet.var()))
        self.collect(self.now() + 2 * self.settings.block_samples)
        self.streams.watch(True)

    def _rest(self) -> None:
        """Stop streaming, but keep the unit."""
        self.unit.mute()
        self._stop_streams()
        self.unit.claim(self.settings.timeout_s)

    def _record(self, start: int, count: int) -> Complex:
        if not self.capture(start, count):
            raise SamplesLost("a measurement fell behind")
        return self.collect(start + count)[-1].samples
