"""Signal levels at the converters, whose full scale is 1 on each of I and Q."""

import math
from collections.abc import Callable

import numpy as np

from phy.arrays import Complex
from phy.radio.devices.probes import heard_in_pauses
from phy.radio.interface import Radio, SamplesLost

FULL_SCALE = 2047 / 2048  # the most that a 12-bit converter takes
HEADROOM_DB = 12.0
TX_SCALE = FULL_SCALE * 10 ** (-HEADROOM_DB / 20) * 2**0.5  # for samples of unit power
TARGET_LEVEL_DBFS = -18.0  # on each of I and Q, with all the other units sending at once
LARGEST_OFFSET = 0.5  # for the unit's own leakage
TOLERANCE_DB = 6.0  # a larger correction is checked by another measurement
ATTEMPTS = 6
CLIPPED_STEP_DB = 20.0


def count_beyond(iq: np.ndarray, limit: float) -> int:
    """Count the samples of which either I or Q reaches the limit."""
    if -limit < iq.min(initial=0) and iq.max(initial=0) < limit:
        return 0
    return int(np.count_nonzero((np.abs(iq) >= limit).view(np.uint16)))


def count_clipped(captured: Complex) -> int:
    return count_beyond(captured.view(np.float32), FULL_SCALE)


def record(radio: Radio, start: int, count: int) -> Complex:
    """[antenna, sample]"""
    if not radio.capture(start, count):
        raise SamplesLost("a measurement fell behind")
    return np.atleast_2d(radio.collect(start + count)[-1].samples)


def level_receiver(
    radio: Radio, probe: Complex, offset: int, change_gain: Callable[[float], float]
) -> dict[str, float]:
    """Move the receive gain until the other units' probes together reach the target level.

    The radio repeats `probe`, which it hears `offset` samples later. `change_gain` takes the
    decibels that are wanted, and gives those by which the gain did change. All antennas keep one
    gain, which suits the loudest, since a receiver's phase steps with its gain.
    """
    for _ in range(ATTEMPTS):
        start = radio.now() + 3 * radio.info.lead_samples // 2  # probes may still be in queues
        rows = np.roll(record(radio, start, len(probe)), start - offset, axis=1)
        heard = np.array([heard_in_pauses(probe, row) for row in rows])
        clipped_share = count_clipped(heard) / heard.size
        # Each probe is on half the time, and each of I and Q has half the power.
        level_dbfs = 10 * math.log10(max(float(heard.var(axis=1).max()), 1e-9))
        room_db = 20 * math.log10(LARGEST_OFFSET / max(float(abs(heard.mean(axis=1)).max()), 1e-9))
        wanted_db = min(TARGET_LEVEL_DBFS - level_dbfs, room_db)
        change_db = change_gain(-CLIPPED_STEP_DB if clipped_share > 0.01 else wanted_db)
        if not change_db or (abs(change_db) <= TOLERANCE_DB and not clipped_share):
            break
    return {"others_level_dbfs": level_dbfs + change_db, "probe_clipped_share": clipped_share}
