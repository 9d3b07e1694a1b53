"""Holds a user's radio to the rules of docs/radios.md, and names the rule that it breaks."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NoReturn

import msgspec
import numpy as np

from hcmr_app.values.job_errors import brief
from phy.errors import BadInput
from phy.plugins import Plugin
from phy.radio.interface import Capture, RadioInfo, SamplesLost
from phy.radio.measured import MAX_ANTENNAS

NUMBERS = (int, float, np.integer, np.floating)
METHODS = ("now", "send", "capture", "collect", "close")
INFO_LIMITS = (1e3, 1e10), (1, 1e13), (0, 1e8), (0, 1e6)  # of each field but the antennas
PEAK_LIMITS = (1e-12, 1e12)  # beyond which float32 cannot hold the receiver's products
MOST_EMPTY_WINDOWS = 4  # before a node has heard anything


class CheckedRadio:
    """A user's radio, or with `is_medium` their medium, whose methods take the node first."""

    def __init__(self, plugin: Plugin, device: Any, is_medium: bool) -> None:
        self._plugin, self.device = plugin, device
        self._windows = defaultdict[tuple[int, ...], Counter[range]](Counter)  # by node
        self._empty_windows = defaultdict[tuple[int, ...], float](float)
        for method in (*METHODS, *["info"] * is_medium):
            if not callable(getattr(device, method, None)):
                opener = "open_medium" if is_medium else "open_radio"
                self._refuse(opener, device, f"an object with the method {method}()")
        try:
            info = self._checked_info(self._call("info") if is_medium else self.__getattr__("info"))
        except BaseException:
            self.close()
            raise
        self.info = (lambda: info) if is_medium else info
        self._antennas: dict[tuple[int, ...], int] = {(): info.antennas}  # by node

    def __getattr__(self, name: str) -> Any:
        with self._plugin.blamed():
            member = getattr(self.device, name)
        return self._plugin.blamed()(member) if callable(member) else member

    def tuning(self) -> tuple[float, ...]:
        assert isinstance(self.info, RadioInfo)
        return self.info[:2]

    def antennas(self, *node: int) -> int:
        if node not in self._antennas:
            is_mixed = hasattr(self.device, "antennas")
            count = self._call("antennas", *node) if is_mixed else self._antennas[()]
            self._antennas[node] = self._checked_antennas("antennas()", count)
        return self._antennas[node]

    def now(self, *node: int) -> int:
        if not _is_whole(now := self._call("now", *node)):
            self._refuse("now()", now, "a whole number of samples")
        return int(now)

    def send(self, *arguments: Any) -> bool:
        return self._queue("send", *arguments)

    def capture(self, *arguments: int) -> bool:
        *node, start, count = arguments
        if on_time := self._queue("capture", *arguments):
            self._windows[*node,][range(start, start + count)] += 1
        return on_time

    def collect(self, *arguments: int) -> list[Capture]:
        node, until = arguments[:-1], arguments[-1]
        try:
            with self._plugin.blamed(SamplesLost):
                captures = self.device.collect(*arguments)
        except SamplesLost:
            self._windows[node].clear()
            raise
        if not isinstance(captures, list | tuple):
            self._refuse("collect()", captures, "a list of Capture(start, samples)")
        captures = [self._checked_capture(node, capture) for capture in captures]
        for window in +self._windows[node]:
            if window.stop <= until:
                got = f"nothing for the window from {window.start} to {window.stop}"
                self._refuse(f"collect({until})", _Text(got), "every window that has ended by then")
        self._windows[node] = +self._windows[node]
        return captures

    def _call(self, method: str, *arguments: Any) -> Any:
        return self.__getattr__(method)(*arguments)

    def _queue(self, method: str, *arguments: Any) -> bool:
        if not isinstance(on_time := self._call(method, *arguments), int | np.bool):
            self._refuse(f"{method}()", on_time, "True, or False if it is too late")
        return bool(on_time)

    def _checked_info(self, info: Any) -> RadioInfo:
        if not isinstance(info, RadioInfo):
            self._refuse("info", info, "a RadioInfo")
        for name, value, (low, high) in zip(RadioInfo._fields, info, INFO_LIMITS, strict=False):
            if not (isinstance(value, NUMBERS) and low <= value <= high):
                self._refuse(f"info.{name}", value, f"a number from {low:g} to {high:g}")
        rate_hz, carrier_hz, lead, turnaround = map(float, info[:4])
        antennas = self._checked_antennas("info.antennas", info.antennas)
        return RadioInfo(rate_hz, carrier_hz, math.ceil(lead), math.ceil(turnaround), antennas)

    def _checked_antennas(self, member: str, count: Any) -> int:
        if not (_is_whole(count) and 1 <= count <= MAX_ANTENNAS):
            self._refuse(member, count, f"a whole number from 1 to {MAX_ANTENNAS}")
        return int(count)

    def _checked_capture(self, node: tuple[int, ...], capture: Any) -> Capture:
        if not (isinstance(capture, Capture) and _is_whole(capture.start)):
            self._refuse("collect()", capture, "Capture(start, samples), with a whole start")
        start, samples = int(capture.start), capture.samples
        rows = (count,) if (count := self.antennas(*node)) > 1 else ()
        is_complex = isinstance(samples, np.ndarray) and samples.dtype.kind == "c"
        if not (is_complex and samples.ndim and samples.shape[:-1] == rows):
            form = f"complex array [{count} antennas, sample]"
            form = form if rows else "one-dimensional complex array"
            self._refuse("collect()", samples, f"samples as a {form}")
        if not self._windows[node][window := range(start, start + samples.shape[-1])]:
            got = _Text(f"{len(window)} samples from {start}")
            self._refuse("collect()", got, "each window once, with the start and count as queued")
        self._windows[node][window] -= 1
        if peak := np.abs(samples).max(initial=0):
            if not PEAK_LIMITS[0] < peak < PEAK_LIMITS[1]:
                rule = "finite samples, on a scale from {:g} to {:g}".format(*PEAK_LIMITS)
                self._refuse("collect()", _Text(f"a sample of size {peak:g}"), rule)
            self._empty_windows[node] = -math.inf
        self._empty_windows[node] += 1
        if self._empty_windows[node] > MOST_EMPTY_WINDOWS:
            self._refuse("collect()", _Text("nothing but zeros"), "what the other nodes sent")
        return Capture(start, np.array(samples, np.complex64, order="C"))

    def _refuse(self, member: str, given: Any, rule: str) -> NoReturn:
        if isinstance(given, np.ndarray):
            given = _Text(f"an array of {given.dtype} in the shape {given.shape}")
        shown = given if isinstance(given, _Text) else " ".join(brief(given).split())
        raise BadInput(f"In the radio {self._plugin}, {member} gave {shown}. It must give {rule}.")


class _Text(str):
    """An account of an answer, to be shown without quotes."""


def _is_whole(value: Any) -> bool:
    return isinstance(value, NUMBERS) and abs(float(value)) < 2**62 and not value % 1


def as_description(plugin: Plugin, *arguments: Any) -> dict[str, Any]:
    """Give what `describe` gives, as JSON types. The job is done, so a mistake is only a note."""
    details: dict[str, Any] = {}
    try:
        given = plugin.call("describe", *arguments) if plugin.get("describe") else None
        if not isinstance(given, Mapping | None):
            raise TypeError(f"it must give a dict, not {type(given).__name__}")
        problems = []
        for name, value in (given or {}).items():
            try:
                details[_as_json(None, str(name))] = _as_json(name, value)
            except Exception as error:
                problems.append(f"{brief(name)}: {error}")
    except Exception as error:
        problems = [str(error)]
    notes = [f"describe() of the radio {plugin} was not kept whole: {one}" for one in problems]
    return details | {"notes": details.get("notes", []) + notes}


def _as_json(name: Any, value: Any) -> Any:
    def plain(item: Any) -> Any:
        return [item.real, item.imag] if isinstance(item, complex) else item.tolist()

    value = json.loads(msgspec.json.encode(value, enc_hook=plain))
    if name == "notes":
        return msgspec.convert([value] if isinstance(value, str) else value, list[str])
    if name == "versions":
        return {key: str(one) for key, one in msgspec.convert(value, dict[str, Any]).items()}
    return value
