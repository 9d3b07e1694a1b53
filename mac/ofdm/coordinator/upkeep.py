"""Keeping the link ready: synchronising, sounding all links, and carrying on through a wait."""

import math
from statistics import median

import numpy as np

from mac.ofdm.coordinator.air import LONGEST_ROUND_SAMPLES
from mac.ofdm.coordinator.arq import Arq
from mac.ofdm.coordinator.numerology import MOST_WALK_IN_A_ROUND
from mac.ofdm.protocol.messages import SPAN_SAMPLES, Round, Sounding
from phy.errors import RunFailed
from phy.precoding.feedback import coefficients_of

SET_UP_TRIES = 12
MOST_BEACONS_IN_A_WAIT = 48  # more would cost about as much as synchronising again
TOO_STALE = 0.05  # of a link's power, for a rate
TOO_STALE_FOR_NULLS = 4.0  # of the noise and distortion
WEAK_BEACON_SNR = 16.0  # a beacon's phase is then a degree out
FAINT_BEACON_SNR = 1.6  # counts instead if nulls are given up, or synchronising takes long
LEAD_ADVANTAGE = 10.0


class Upkeep:
    """Times are in samples."""

    def __init__(self, arq: Arq) -> None:
        self.arq, self.air, self.csi, self.estimates = arq, arq.air, arq.csi, arq.estimates
        self.expects_nulls = True
        self._lead_moved = False  # for the sake of a weak follower; that happens once at most
        self._set_up_samples = self._sounding_samples = 0  # how long these took the last time

    def get_ready(self) -> bool:
        """Synchronise and sound as far as is needed. False if no node is left."""
        air = self.air
        for _ in range(SET_UP_TRIES):
            if not air.control.alive:
                return False
            if air.broken or air.lead not in air.control.alive:
                self._set_up(None)
            elif not self._lead_moved and (lead := self._better_lead()):
                self._lead_moved = True
                self._set_up(lead)
            elif self._catch_up():
                return True
        raise RunFailed(
            f"the radios lost samples or ran late in {SET_UP_TRIES} tries to synchronise; "
            "lower the sample rate, or run `hcmr doctor`"
        )

    def sound(self, sounding: Sounding | None) -> None:
        """Play a round of probes alone, and wait for the feedback."""
        if sounding and not self.air.broken:
            for start, layout in self.air.play([Round((), sounding)], {}, [()]):
                self.csi.expect(start, layout)
            self.arq.settle()

    def sound_all(self, time: int) -> None:
        self.sound(self.csi.plan_full_sounding(self.air.next_start, time, self.expects_nulls))

    def wait_until(self, time_s: float) -> None:
        """Keep the clocks by beacons or, if that takes too many, synchronise again at the end."""
        self.arq.settle()
        air, holdover = self.air, self._holdover()
        until = air.log.released_until = math.ceil(air.log.time_at(time_s))
        if until - air.end > max(MOST_BEACONS_IN_A_WAIT * holdover, 2 * self._set_up_samples):
            air.wait(until - self._set_up_samples - 2 * air.latency, None)
            air.broken = True
            self.get_ready()
        elif until - air.next_start > self._sounding_samples and self._is_stale_at(until):
            air.wait(until - self._sounding_samples - air.latency, holdover)
            self.sound_all(until + air.latency)
        air.wait(math.ceil(air.log.time_at(time_s)), holdover)

    def observe(self, samples: int) -> None:
        """Sound all links again, so long after the last time, and thus learn the Doppler."""
        air = self.air
        until = round(self.csi.times.max()) + samples
        air.log.released_until = until + self._sounding_samples + air.latency
        air.wait(until - air.latency, LONGEST_ROUND_SAMPLES)
        self.sound_all(air.next_start)
        air.log.released_until = 0

    def _set_up(self, lead: int | None) -> None:
        air, csi = self.air, self.csi
        self.arq.settle()
        air.synchronise(lead)
        csi.restart(air.antennas)
        if air.broken:
            return
        air.catch_up()
        began = air.next_start
        self.sound(csi.plan_full_sounding(began, began, fine=True))
        air.broken |= csi.void
        self._set_up_samples, self._sounding_samples = air.now, air.now - began
        if csi.powers.any() and not air.broken:
            channels = coefficients_of(csi.paths[csi.path_powers > 0])
            self.estimates.take_sounding(channels, csi.powers[csi.known])
            csi.first_error = median(csi.errors[csi.known].tolist())

    def _catch_up(self) -> bool:
        """Carry on after real radios have run on with no beacon. False if the clocks are lost."""
        air, holdover = self.air, self._holdover()
        passed = air.catch_up()
        air.broken |= passed > MOST_BEACONS_IN_A_WAIT * holdover + air.latency
        if passed > holdover + air.latency and not air.broken:
            air.wait(air.next_start + 2 * air.slack, holdover)
            if self._is_stale_at(air.end):
                self.sound_all(air.end + 2 * air.latency)
        return not air.broken

    def _holdover(self) -> int:
        """Give the longest time between beacons, as if it were the frequency that walks."""
        _, fading, walk, _ = self.estimates.medians
        if fading is None or walk is None:
            return LONGEST_ROUND_SAMPLES
        steady = math.cbrt(MOST_WALK_IN_A_ROUND / (walk + 1e-9))
        still = math.sqrt(MOST_WALK_IN_A_ROUND / (fading + 1e-9))
        return round(max(SPAN_SAMPLES * min(steady, still), LONGEST_ROUND_SAMPLES))

    def _is_stale_at(self, time: int) -> bool:
        """Say whether all links need sounding, as they soon do if the Doppler is not yet known."""
        age, estimates = time - float(self.csi.times.max()), self.estimates
        if estimates.medians.fading is None:
            return age > 2 * self._sounding_samples
        for_nulls = self.expects_nulls and estimates.coherent
        bearable = TOO_STALE_FOR_NULLS * estimates.floor if for_nulls else TOO_STALE
        return (estimates.doppler * age) ** 2 > bearable

    def _better_lead(self) -> int | None:
        """Name a node whose beacons would serve the weakest follower far better."""
        air, csi = self.air, self.csi
        worst = np.where(csi.known, csi.powers, np.inf).min(axis=0)  # [sender]
        worst[worst == np.inf] = 0
        is_cheap = air.slack < SPAN_SAMPLES and self.estimates.coherent
        is_weak = worst[air.lead] < (WEAK_BEACON_SNR if is_cheap else FAINT_BEACON_SNR)
        is_better = worst.max() > LEAD_ADVANTAGE * worst[air.lead]
        return int(worst.argmax()) if is_weak and is_better else None
