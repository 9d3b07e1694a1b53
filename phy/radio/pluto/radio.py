"""A Pluto as a Radio: one clock for sending and capturing, and recovery from lost samples."""

import errno
import math
import time
from typing import Any

import numpy as np

from phy.arrays import Complex
from phy.errors import BadInput, RunFailed
from phy.radio.interface import Capture, RadioInfo, SamplesLost
from phy.radio.pluto import probes
from phy.radio.pluto.settings import FILTER_MARGIN_SAMPLES, PlutoSettings, check_settings
from phy.radio.pluto.streams import Streams, count_clipped
from phy.radio.pluto.unit import Unit

START_ATTEMPTS = 4
MARKER_SEARCH_S = 0.3  # the two streams may start this far apart
MARKER_TURNS = 8  # units that start together would otherwise drown each other's markers
MARKER_GAIN_BOOST_DB = 25.0
TARGET_LEVEL_DBFS = -18.0  # on each rail, with all the other units sending at once
LEVEL_TOLERANCE_DB = 6.0  # a larger correction is checked by another measurement
LEVEL_ATTEMPTS = 6
CLIPPED_STEP_DB = 20.0


class PlutoRadio:
    """Opens muted. `prepare` takes it through the steps of `bring_up`."""

    def __init__(self, settings: PlutoSettings, node: int) -> None:
        check_settings(settings, len(settings.uris))
        assert settings.frequency_hz is not None
        self.info = RadioInfo(settings.sample_rate_hz, settings.frequency_hz, settings.lead_samples)
        self.settings = settings
        self.unit = _open_unit(settings.uris[node - 1], settings)
        self._name = f"{self.unit.serial} {self.unit.uri} {node}"
        self._turn = (node - 1) % MARKER_TURNS
        self._streams: Streams | None = None
        self._closed = False
        self._reached = 0
        self._markers_sent = 0
        self._losses: list[str] = []
        self._measured: dict[str, Any] = {"tx_clipped_samples": 0, "rx_clipped_samples": 0}

    @property
    def streams(self) -> Streams:
        if self._streams is None:
            raise RunFailed(f"The unit at {self.unit.uri} is not streaming. Open it again.")
        return self._streams

    def now(self) -> int:
        # A wait ends with its last block, a little after `until`. The lead time allows for that.
        clock = self.streams.clock
        allowed = self.settings.block_samples + FILTER_MARGIN_SAMPLES
        return clock if clock > self._reached + allowed else self._reached

    def send(self, start: int, samples: Complex) -> bool:
        return self.streams.send(start, np.array(samples, np.complex64))

    def capture(self, start: int, count: int) -> bool:
        return start >= self._reached and self.streams.capture(start, count)

    def collect(self, until: int) -> list[Capture]:
        try:
            captures = self._collect(until)
        except (OSError, SamplesLost) as error:
            self._losses.append(str(error))
            self._start(reconnect=isinstance(error, OSError))
            raise SamplesLost(f"{self.unit.uri}: {error}") from None
        self._measured["rx_clipped_samples"] += sum(count_clipped(c.samples) for c in captures)
        return captures

    def close(self) -> None:
        if not self._closed:
            self.unit.close(self._stop_streams)
            self._closed = True

    def prepare(self, step: str) -> dict[str, Any]:
        """Take one step of `bring_up`, and return the status."""
        if step == "start":
            self._start(reconnect=False)
        elif step != "identify" and self.settings.rx_gain_db is None:
            action = {"announce": self._announce, "listen": self._listen, "hush": self._hush}[step]
            for _ in range(START_ATTEMPTS):
                try:
                    action()
                    break
                except SamplesLost:
                    continue
                except OSError as error:
                    raise self._give_up(_no_answer(error)) from None
            else:
                raise self._give_up(_too_slow(self._losses[-1]))
        return self.status()

    def status(self) -> dict[str, Any]:
        unit, measured = self.unit, dict(self._measured)
        if self._streams is not None:
            measured["tx_clipped_samples"] += self._streams.clipped_samples
        return {
            "uri": unit.uri,
            "serial": unit.serial,
            "model": unit.model,
            "firmware": unit.firmware,
            "tx_gain_db": self.settings.tx_gain_db,
            "rx_gain_db": unit.rx_gain_db,
            "restarts": len(self._losses),
            "last_loss": self._losses[-1] if self._losses else None,
            "cpu_s": time.process_time(),
            **measured,
        }

    def _collect(self, until: int) -> list[Capture]:
        captures = self.streams.collect(until)
        self._reached = max(self._reached, until)
        if losses := self.unit.take_losses():
            raise SamplesLost(" and ".join(losses))
        return captures

    def _stop_streams(self) -> None:
        if self._streams is not None:
            self._reached = max(self._reached, self._streams.clock)
            self._measured["tx_clipped_samples"] += self._streams.clipped_samples
            self._streams.stop()
            self._streams = None

    def _give_up(self, problem: str) -> RunFailed:
        muted = self.unit.close(self._stop_streams)
        self._closed = True
        warning = "" if muted else " It could not be muted, so unplug it."
        return RunFailed(f"The unit at {self.unit.uri} {problem}{warning}")

    def _start(self, reconnect: bool) -> None:
        """Start both streams afresh and measure their offset."""
        for _ in range(START_ATTEMPTS):
            self._stop_streams()
            try:
                if reconnect:  # after a time-out, late replies may still be on their way
                    self.unit.connect()
                    self.unit.configure()
                self._streams = Streams(self.unit, self._reached)
                self._measure_offset()
                return
            except OSError as error:
                problem = _no_answer(error)
                if reconnect:
                    break
                reconnect = True
            except SamplesLost as error:
                problem, reconnect = _too_slow(str(error)), False
        raise self._give_up(problem)

    def _measure_offset(self) -> None:
        """Send a marker, and find it in our own receive stream."""
        streams, unit = self.streams, self.unit
        unit.unmute()
        self._reached += self.settings.lead_samples  # time for the transmit queue to fill
        streams.collect(self._reached)
        unit.take_losses()  # starting sets the flags too
        working_gain_db = unit.rx_gain_db
        if not self._find_own_marker():
            unit.set_rx_gain(working_gain_db + MARKER_GAIN_BOOST_DB)
            found = self._find_own_marker()
            unit.set_rx_gain(working_gain_db)
            if not found:
                raise self._give_up(
                    "does not hear its own transmitter. Check its antennas or cables, "
                    "or raise pluto.tx_gain_db."
                )
        self._reached = max(self._reached, streams.clock)

    def _find_own_marker(self) -> bool:
        streams = self.streams
        self._markers_sent += 1
        marker = probes.make_marker(f"{self._name} {self._markers_sent}")
        hop = self.settings.lead_samples
        count = hop + 2 * len(marker)
        first = streams.capture_next(count)
        sent_at = streams.send_soon(marker, delay=self._turn * len(marker))
        for start in range(first, first + round(MARKER_SEARCH_S * self.info.sample_rate_hz), hop):
            if start > first and not streams.capture(start, count):
                raise SamplesLost("the search for the marker fell behind")
            found = probes.find_marker(marker, self._collect(start + count)[0].samples)
            # A peak on the window's edge may be the flank of one in the next window.
            if found and found[0] < hop + len(marker) // 2:
                place, snr_db = found
                streams.offset = start + place - sent_at
                self._measured |= {"offset_samples": streams.offset, "marker_snr_db": snr_db}
                return True
        return False

    def _announce(self) -> None:
        self.streams.repeated = probes.make_probe(self._name)

    def _listen(self) -> None:
        """Fix the receive gain so that the other units together reach the target level."""
        probe, unit = probes.make_probe(self._name), self.unit
        wait = self.settings.lead_samples  # the others' probes may still be in their queues
        for _ in range(LEVEL_ATTEMPTS):
            self.streams.repeated = probe
            start = self.now() + wait + 2 * self.settings.block_samples
            self.capture(start, len(probe))
            captured = self.collect(start + len(probe))[0].samples
            heard = probes.heard_in_pauses(probe, np.roll(captured, start - self.streams.offset))
            # Each probe is on half the time, and each rail has half the power.
            level_dbfs = 10 * math.log10(max(float(heard.var()), 1e-9))
            change_db = TARGET_LEVEL_DBFS - level_dbfs
            if count_clipped(heard) > len(heard) // 100:
                change_db = -CLIPPED_STEP_DB
            before_db, wait = unit.rx_gain_db, 0
            unit.set_rx_gain(before_db + change_db)
            self._measured["others_level_dbfs"] = level_dbfs + unit.rx_gain_db - before_db
            if abs(unit.rx_gain_db - before_db) <= LEVEL_TOLERANCE_DB:
                break
        self._measured["rx_clipped_samples"] = 0

    def _hush(self) -> None:
        self.streams.repeated = None
        self.collect(self.now() + self.settings.lead_samples + self.settings.block_samples)


def _open_unit(uri: str, settings: PlutoSettings) -> Unit:
    try:
        unit = Unit(uri, settings)
        try:
            unit.configure()
        except BaseException:
            unit.close()
            raise
    except OSError as error:
        if error.errno == errno.EBUSY:
            raise BadInput(f"The unit at {uri} is in use. Stop the other program first.") from None
        raise BadInput(
            f"No Pluto answers at {uri} ({error.strerror or error}). Check the URI and the "
            "cable, or start `hcmr emulate` and use the URIs that it prints."
        ) from None
    return unit


def _no_answer(error: OSError) -> str:
    return f"stopped answering ({error.strerror or error}). Check its cable."


def _too_slow(loss: str) -> str:
    return (
        f"keeps losing samples ({loss}). Lower pluto.sample_rate_hz, raise pluto.lead_time_s, "
        "or put fewer units on each USB controller."
    )
