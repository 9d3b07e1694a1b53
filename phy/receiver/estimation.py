"""Calling a channel estimator, and checking what a user's gives back."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from phy.arrays import Complex, Floats
from phy.errors import BadInput
from phy.ofdm.waveform import Waveform
from phy.plugins import Plugin
from phy.receiver.estimators import ESTIMATORS

_CLEAR_SNR, _MOST_GAIN = 4, 100

type Estimator = Callable[[Complex, Floats, Waveform], tuple[Complex, float]]
"""From raw and its variance to a channel, all [subcarrier], and the mean variance of its error."""


def load_estimator(given: Any) -> Estimator:
    """Take a built-in name, the path of a .py file, a module, an object or a function."""
    plugin = ESTIMATORS.load(given)
    return plugin.get("estimate") if plugin.built_in else partial(_checked, plugin)


def _checked(
    plugin: Plugin, raw: Complex, variance: Floats, waveform: Waveform
) -> tuple[Complex, float]:
    result = plugin.call("estimate", raw.copy(), variance.copy(), waveform)
    try:
        channel, error = result if isinstance(result, tuple) else (result, 0.0)
        channel, error = np.array(channel, np.complex64, order="C"), float(np.mean(error))
    except TypeError, ValueError:
        fault = type(result).__name__
    else:
        fault = f"shape {channel.shape}" if channel.shape != raw.shape else ""
        if np.isfinite(raw).all() and not (np.isfinite(channel).all() and 0 <= error < math.inf):
            fault = "nothing" if result is None else "a NaN, an infinity or a negative variance"
        fault = fault or _off_scale(raw, variance, channel)
    if fault:
        raise BadInput(
            f"The estimator {plugin} must return a channel of shape {raw.shape} at the scale of "
            f"raw, with or without its error variance, but it gave {fault}."
        )
    return channel, error


def _off_scale(raw: Complex, variance: Floats, channel: Complex) -> str:
    """An estimate may be 0 where `raw` could be noise alone, but never far above it."""
    given, found = (np.mean(abs(values.astype(complex)) ** 2) for values in (raw, channel))
    clear = given > _CLEAR_SNR * np.mean(variance, where=np.isfinite(variance))
    if found > _MOST_GAIN * given > 0 or (clear and found < given / _MOST_GAIN):
        return f"one with {found / given:.2g} times the power of raw" if found else "only zeros"
    return ""
