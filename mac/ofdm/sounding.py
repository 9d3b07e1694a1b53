"""What the coordinator knows of the channels, and when to measure them again."""

import math
from collections.abc import Iterable
from statistics import median

from mac.ofdm.air import Air
from mac.ofdm.channels import Cast, ChannelTable
from mac.ofdm.messages import NOT_MEASURED, STEPS_PER_DEGREE, Feedback
from phy.receiver.compare import decibels, mean_power

TYPICAL_BITS_PER_CARRIER = 6  # turns lost SINR into a share of the rate
RMS_OVER_MEDIAN = 1.48  # for the size of a Gaussian error
WEAK_BEACON_DB = 12.0  # a beacon's phase is then a degree out
LEAD_ADVANTAGE_DB = 10.0
DRIFT_FLOOR = 0.2  # over the noise; less may be only the error of measuring it


class Sounding:
    """One sounding's feedback. It is due again once its staleness has cost what it did."""

    def __init__(self, air: Air) -> None:
        began_s, bytes_before = air.elapsed_s, air.control.byte_count
        self.feedback: dict[int, Feedback] = air.sound() or {}
        self.channels = ChannelTable(air.waveform, air.settings)
        for listener, feedback in self.feedback.items():
            for sender, message in feedback.channels.items():
                self.channels.learn(sender, listener, message)
        feedback_s = air.settings.control_s(air.control.byte_count - bytes_before)
        self._cost_s = air.elapsed_s - began_s + 2 * feedback_s
        self._lost_to_drift_s = 0.0
        self._shared: set[tuple[int, int]] = set()

    @property
    def is_due(self) -> bool:
        return not self.feedback or self._lost_to_drift_s > self._cost_s

    @property
    def beacon_error_deg(self) -> float:
        """Estimate the followers' rms phase error, by a median that a weak link cannot sway."""
        errors = [f.beacon_error for f in self.feedback.values() if f.beacon_error != NOT_MEASURED]
        return RMS_OVER_MEDIAN * median(errors or [0]) / STEPS_PER_DEGREE

    def better_lead(self, lead: int) -> int | None:
        """Name a node whose beacons would serve the weakest follower far better."""
        powers = [(sender, mean_power(h)) for (sender, _), h in self.channels.responses.items()]
        worst_db: dict[int, float] = {}
        for sender, power in sorted(powers, key=lambda link: -link[1]):
            worst_db[sender] = decibels(power)
        best = max(worst_db, key=worst_db.__getitem__, default=lead)
        now_db = worst_db.get(lead, math.inf)
        worthwhile = now_db < WEAK_BEACON_DB and worst_db[best] > now_db + LEAD_ADVANTAGE_DB
        return best if worthwhile else None

    def share(self, casts: Iterable[Cast]) -> tuple[tuple[int, int, bytes], ...]:
        """Give the feedback that these slots' precoders need and the nodes still lack."""
        needed = {
            (sender, listener)
            for cast in casts
            if cast.precoded
            for sender in cast.senders
            for listener in cast.listeners
        }
        new = sorted(needed - self._shared)
        self._shared |= needed
        return tuple((m, k, self.feedback[k].channels[m]) for m, k in new)

    def note_drift(self, cast: Cast, drift_db: float, sinr_db: float, duration_s: float) -> None:
        # Drift leaks through a null like noise; elsewhere it only blurs the forecast.
        drift = 10 ** ((drift_db - (0 if cast.has_nulls else max(sinr_db, 0))) / 10)
        if drift > DRIFT_FLOOR:
            lost_share = min(math.log2(1 + drift) / TYPICAL_BITS_PER_CARRIER, 0.5)
            self._lost_to_drift_s += lost_share * duration_s / len(cast.listeners)
