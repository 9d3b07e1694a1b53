"""SoapySDR's C interface, through ctypes. Its own binding fits only the system's Python."""

import ctypes
from ctypes import (
    POINTER,
    c_bool,
    c_char_p,
    c_double,
    c_int,
    c_long,
    c_longlong,
    c_size_t,
    c_void_p,
)
from ctypes.util import find_library
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from phy.errors import BadInput

if TYPE_CHECKING:
    from phy.arrays import Complex

TX, RX = 0, 1
END_BURST, HAS_TIME = 2, 4
TIMEOUT, STREAM_ERROR, TIME_ERROR, UNDERFLOW = -1, -2, -6, -7


class Range(ctypes.Structure):
    _fields_ = tuple((name, c_double) for name in ("minimum", "maximum", "step"))


class Keywords(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("keys", POINTER(c_char_p)), ("values", POINTER(c_char_p)))


_CHANNEL = c_int, c_size_t  # a direction and an index
_NAMES, _LENGTH = POINTER(c_char_p), POINTER(c_size_t)
_FLAGS, _TIME, _BUFFERS = POINTER(c_int), POINTER(c_longlong), POINTER(c_void_p)
# Each function's result, and its arguments after the device. Few results need freeing, and the
# process serves one device, so they are left.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "unmake": (c_int,),
    "getHardwareKey": (c_char_p,),
    "getHardwareInfo": (Keywords,),
    "getNumChannels": (c_size_t, c_int),
    "getFullDuplex": (c_bool, *_CHANNEL),
    "listAntennas": (_NAMES, *_CHANNEL, _LENGTH),
    "setAntenna": (c_int, *_CHANNEL, c_char_p),
    "getGainRange": (Range, *_CHANNEL),
    "getGain": (c_double, *_CHANNEL),
    "setGain": (c_int, *_CHANNEL, c_double),
    "hasGainMode": (c_bool, *_CHANNEL),
    "getGainMode": (c_bool, *_CHANNEL),
    "setGainMode": (c_int, *_CHANNEL, c_bool),
    "listFrequencies": (_NAMES, *_CHANNEL, _LENGTH),
    "getFrequency": (c_double, *_CHANNEL),
    "setFrequency": (c_int, *_CHANNEL, c_double, c_void_p),
    "setFrequencyComponent": (c_int, *_CHANNEL, c_char_p, c_double, c_void_p),
    "getSampleRate": (c_double, *_CHANNEL),
    "setSampleRate": (c_int, *_CHANNEL, c_double),
    "getBandwidthRange": (POINTER(Range), *_CHANNEL, _LENGTH),
    "setBandwidth": (c_int, *_CHANNEL, c_double),
    "listClockSources": (_NAMES, _LENGTH),
    "getClockSource": (c_char_p,),
    "setClockSource": (c_int, c_char_p),
    "getReferenceClockRate": (c_double,),
    "setReferenceClockRate": (c_int, c_double),
    "listTimeSources": (_NAMES, _LENGTH),
    "getTimeSource": (c_char_p,),
    "setTimeSource": (c_int, c_char_p),
    "listSensors": (_NAMES, _LENGTH),
    "readSensor": (c_char_p, c_char_p),
    "hasHardwareTime": (c_bool, c_char_p),
    "getHardwareTime": (c_longlong, c_char_p),
    "setHardwareTime": (c_int, c_longlong, c_char_p),
    "setupStream": (c_void_p, c_int, c_char_p, _LENGTH, c_size_t, POINTER(Keywords)),
    "getStreamMTU": (c_size_t, c_void_p),
    "activateStream": (c_int, c_void_p, c_int, c_longlong, c_size_t),
    "deactivateStream": (c_int, c_void_p, c_int, c_longlong),
    "closeStream": (c_int, c_void_p),
    "readStream": (c_int, c_void_p, _BUFFERS, c_size_t, _FLAGS, _TIME, c_long),
    "writeStream": (c_int, c_void_p, _BUFFERS, c_size_t, _FLAGS, c_longlong, c_long),
    "readStreamStatus": (c_int, c_void_p, _LENGTH, _FLAGS, _TIME, c_long),
}


def locate() -> str:
    """Find the library without loading it, or say what to install."""
    if not (name := find_library("SoapySDR")):
        raise BadInput(
            "SoapySDR 0.8 is not installed. Install it with your radio's driver (Debian: apt-get "
            "install soapysdr0.8-module-uhd, -lms7 or -bladerf)."
        )
    return name


@cache
def load() -> ctypes.CDLL:
    library = ctypes.CDLL(locate())
    library.SoapySDR_getABIVersion.restype = c_char_p
    if not (version := library.SoapySDR_getABIVersion().decode()).startswith("0.8"):
        raise BadInput(f"SoapySDR {version} is not supported. Install SoapySDR 0.8.")
    signatures = {f"Device_{name}": (r, c_void_p, *rest) for name, (r, *rest) in _FUNCTIONS.items()}
    signatures |= {
        "Device_makeStrArgs": (c_void_p, c_char_p),
        "Device_lastError": (c_char_p,),
        "_timeNsToTicks": (c_longlong, c_longlong, c_double),
        "_ticksToTimeNs": (c_longlong, c_longlong, c_double),
    }
    for name, (result, *arguments) in signatures.items():
        function = getattr(library, f"SoapySDR{name}")
        function.restype, function.argtypes = result, arguments
    return library


def _call(name: str, *arguments: Any) -> Any:
    library, length = load(), c_size_t()
    function = getattr(library, f"SoapySDRDevice_{name}")
    gives_list = function.argtypes[-1] is _LENGTH
    given = [one.encode() if isinstance(one, str) else one for one in arguments]
    result = function(*given, *[length] * gives_list)
    if library.SoapySDRDevice_lastStatus():
        raise OSError(" ".join(_decoded(library.SoapySDRDevice_lastError()).split()))
    return [*map(_decoded, result[: length.value])] if gives_list else _decoded(result)


def _decoded(result: Any) -> Any:
    if isinstance(result, Keywords):
        return {_decoded(result.keys[n]): _decoded(result.values[n]) for n in range(result.size)}
    return result.decode(errors="replace") if isinstance(result, bytes) else result


def buffers(rows: Complex) -> Any:
    """Point to each of [antenna, sample]."""
    return (c_void_p * len(rows))(*(row.ctypes.data for row in rows))


class Handle:
    """An open device, with the methods of `SoapySDR::Device`. A driver's exception is OSError."""

    def __init__(self, arguments: str) -> None:
        self._device = _call("makeStrArgs", arguments)

    def open_stream(self, direction: int, antennas: int) -> int:
        """A bladeRF's two channels have no timestamps without `meta`. Other drivers ignore it."""
        meta = (c_char_p * 1)(b"meta")
        channels, arguments = (c_size_t * 2)(0, 1), Keywords(antennas > 1, meta, meta)
        return self.setupStream(direction, "CF32", channels, antennas, arguments)

    def __getattr__(self, name: str) -> Any:
        return partial(_call, name, self._device)
