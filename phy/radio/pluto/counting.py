"""A Pluto as a Radio: one clock for sending and capturing, and recovery from lost samples."""

import errno
from typing import Any

import numpy as np

from phy.arrays import Complex
from phy.errors import BadInput, RunFailed
from phy.radio.devices import probes
from phy.radio.devices.levels import count_clipped
from phy.radio.interface import Capture, RadioGone, RadioInfo, SamplesLost
from phy.radio.pluto.monitor import Monitor
from phy.radio.pluto.settings import FILTER_MARGIN_SAMPLES, PlutoSettings, check_settings
from phy.radio.pluto.streams import Streams
from phy.radio.pluto.unit import Found, Unit

START_ATTEMPTS = 4
MARKER_SEARCH_S = 0.3  # the two streams may start this far apart


class CountingRadio:
    """Opens muted. It reconnects only outside `except` blocks: see `Unit.disconnect`."""

    def __init__(self, settings: PlutoSettings, node: int, found: Found | None = None) -> None:
        check_settings(settings, len(settings.uris))
        assert settings.frequency_hz is not None
        self.info = RadioInfo(
            settings.sample_rate_hz,
            settings.frequency_hz,
            settings.lead_samples,
            probes.RINGING_SAMPLES,
            settings.antennas,
        )
        self.settings, self.node = settings, node
        self.unit = _open_unit(settings.uris[node - 1], settings, found)
        self.name, self.found = self.unit.uri, self.unit.found
        self._signature = f"{self.unit.serial} {self.unit.uri} {node}"
        self._monitor = Monitor(settings.antennas)
        self._streams: Streams | None = None
        self._closed = False
        self._reached = 0
        self._markers_sent = 0
        self._losses: list[str] = []
        self._measured: dict[str, Any] = {"carrier_ppm": None}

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
        return self.streams.send(start, samples)

    def capture(self, start: int, count: int) -> bool:
        return start >= self._reached and self.streams.capture(start, count)

    def collect(self, until: int) -> list[Capture]:
        try:
            return self._collect(until)
        except (OSError, SamplesLost) as error:
            self._losses.append(str(error))
            reconnect = isinstance(error, OSError)
        self._start(reconnect)
        raise SamplesLost(f"{self.unit.uri}: {self._losses[-1]}")

    def close(self) -> None:
        if not self._closed:
            self.unit.close(self._stop_streams)
            self._closed = True

    def _collect(self, until: int) -> list[Capture]:
        captures = self.streams.collect(until)
        self._reached = max(self._reached, until)
        if losses := self.unit.take_losses():
            raise SamplesLost(" and ".join(losses))
        return captures

    def _open_streams(self) -> None:
        self._monitor.reset(watching=False)
        self._streams = Streams(self.unit, self._monitor, self._reached)

    def _stop_streams(self) -> None:
        if self._streams is not None:
            self._reached = max(self._reached, self._streams.clock)
            self._streams.stop()
            self._streams = None

    def _give_up(self, problem: str, kind: type[RunFailed] = RunFailed) -> RunFailed:
        muted = self.unit.close(self._stop_streams)
        self._closed = True
        warning = "" if muted else " It could not be muted, so unplug it."
        return kind(f"The unit at {self.unit.uri} {problem}{warning}")

    def _gone(self, cause: str) -> RunFailed:
        return self._give_up(f"stopped answering ({cause}). Check its cable.", RadioGone)

    def _too_slow(self, cause: str) -> RunFailed:
        return self._give_up(
            f"keeps losing samples ({cause}). Lower pluto.sample_rate_hz, raise pluto.lead_time_s, "
            "or put fewer units on each USB controller."
        )

    def _start(self, reconnect: bool = False) -> None:
        """Start both streams afresh and measure their offset."""
        for _ in range(START_ATTEMPTS):
            self._stop_streams()
            try:
                if reconnect:  # after a time-out, late replies may still be on their way
                    self.unit.connect()
                    self.unit.configure()
                self._open_streams()
                self._measure_offset()
                return
            except OSError as error:
                problem, failure = describe(error), self._gone
                if reconnect:
                    break
                reconnect = True
            except SamplesLost as error:
                problem, failure, reconnect = str(error), self._too_slow, False
        raise failure(problem)

    def _measure_offset(self) -> None:
        """Send a marker, and find it in our own receive stream."""
        streams, unit = self.streams, self.unit
        unit.unmute()
        self._reached += self.settings.lead_samples  # time for the transmit queue to fill
        streams.collect(self._reached)
        unit.take_losses()  # starting sets the flags too
        working_gain_db = unit.rx_gain_db
        found = False
        for change_db in probes.MARKER_GAINS_DB:
            unit.set_rx_gain(working_gain_db + change_db)
            if found := self._find_own_marker():
                break
        unit.set_rx_gain(working_gain_db)
        if not found:
            raise self._give_up(
                "does not hear its own transmitter. Check its antennas or cables, "
                "or raise pluto.tx_gain_db."
            )
        self._reached = max(self._reached, streams.clock)
        streams.watch(True)

    def _find_own_marker(self) -> bool:
        streams = self.streams
        self._markers_sent += 1
        marker = probes.make_marker(f"{self._signature} {self._markers_sent}")
        hop = self.settings.lead_samples
        count = hop + 2 * len(marker)
        first = streams.capture_next(count)
        sent_at = streams.mixer.add_soon(
            (self.node - 1) % probes.MARKER_TURNS * len(marker), marker
        )
        for start in range(first, first + round(MARKER_SEARCH_S * self.info.sample_rate_hz), hop):
            if start > first and not streams.capture(start, count):
                raise SamplesLost("the search for the marker fell behind")
            captured = np.atleast_2d(self._collect(start + count)[0].samples)[0]
            found = probes.find_marker(marker, captured)
            # A peak on the window's edge may be the flank of one in the next window.
            if found and found[0] < hop + len(marker) // 2:
                place, snr_db = found
                streams.offset = start + place - sent_at
                self._measured |= {"offset_samples": streams.offset, "marker_snr_db": snr_db}
                self._measured["marker_clipped"] = count_clipped(captured) > len(marker) // 100
                return True
        return False


def describe(error: OSError) -> str:
    if error.errno == errno.EPIPE:  # which is how libiio 0.24 reports a time-out
        return "timed out, or the connection broke"
    return error.strerror or str(error)


def _open_unit(uri: str, settings: PlutoSettings, found: Found | None) -> Unit:
    unit = None
    try:
        unit = Unit(uri, settings, found)
        if not unit.in_use:
            unit.configure()
        return unit
    except OSError as error:
        problem = (
            f"The unit at {uri} is in use. Stop the other program first."
            if error.errno == errno.EBUSY
            else f"No Pluto answers at {uri} ({describe(error)}). Check the URI and the "
            "cable, or start `hcmr emulate` and use the URIs that it prints."
        )
    except BadInput as error:
        problem = str(error)
    except BaseException:
        if unit:
            unit.close()
        raise
    if unit:
        unit.close()
    raise BadInput(problem)
