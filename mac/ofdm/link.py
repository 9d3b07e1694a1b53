"""The coordinator's end of the OFDM link."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from statistics import median
from typing import Any

from mac.control import Control
from mac.link import Airtime, Interval, SlotRecord
from mac.ofdm.air import Air
from mac.ofdm.dispatch import TOO_STALE, Dispatch
from mac.ofdm.findings import findings
from mac.ofdm.pacing import Pacing
from mac.ofdm.rates import RateControl
from mac.ofdm.receipts import Receipts
from mac.ofdm.room import Room
from mac.ofdm.sounding import Need, Sounding
from mac.schemes.forecast import IsStale
from mac.settings import LinkSettings
from mac.slots import Piece, Slot, SlotShape, StreamShape
from phy.arrays import Floats
from phy.errors import RunFailed
from phy.precoding.feedback import coefficients_of

SET_UP_TRIES = 12
ATTEMPTS_ON_ONE_CLOCK = 5
STEADY_TURN_RAD = 0.85  # by which a channel's correlation falls to 0.7
VIEWS_WHILE_STEADY = 2  # how often in that time a scheme that adapts is shown all links
MOST_VIEWING_SHARE = 0.03  # of the airtime
VIEW_BYTES_A_LINK = 8
MOST_BEACONS_IN_A_WAIT = 48  # more would cost about as much as synchronising again


class OfdmLink:
    def __init__(self, control: Control, settings: LinkSettings) -> None:
        self.control, self.settings = control, settings
        settings.frame_waveform()  # refuses impossible sizes before any work is done
        self.timeline: list[SlotRecord] = []
        self._node_count = max(control.alive)
        self._room = Room(settings)
        self._rate_control = RateControl(settings, self._room, self._node_count)
        self._receipts: Receipts | None = None  # since the last synchronisation
        self._lead_moved = False  # for the sake of a weak follower; that happens once at most
        self._viewed = 0  # when all links were last asked for
        self._set_up_samples = self._sounding_samples = 0  # how long these took the last time
        self._used_nulls = True  # in the last pass

    @cached_property
    def _air(self) -> Air:
        return Air(self.control, self._node_count, self.settings)

    @cached_property
    def _pacing(self) -> Pacing:
        return Pacing(self._air, self._room)

    @property
    def log(self) -> list[Interval]:
        return self._air.log.listed(self._air.owed)

    @property
    def airtime(self) -> Airtime:
        return self._air.log.total(self._air.owed)

    def take_log(self) -> list[Interval]:
        self._air.pay()
        return self._air.log.take()

    @property
    def now_s(self) -> float:
        return self._air.owed.stop_s

    @property
    def sample_rate_hz(self) -> float:
        return self._air.info.sample_rate_hz

    @property
    def coherent(self) -> bool:
        return self._room.coherent

    @property
    def slot_overhead_s(self) -> float:
        return self._pacing.slot_overhead / self.sample_rate_hz

    @property
    def wait_s(self) -> float:
        return self._air.latency / self.sample_rate_hz

    @property
    def steady_s(self) -> float:
        ageing = self._room.ageing
        return STEADY_TURN_RAD / math.sqrt(ageing) / self.sample_rate_hz if ageing else math.inf

    def rates(self, shapes: Sequence[SlotShape]) -> list[Floats]:
        pacing, waveform = self._pacing, self._pacing.waveform
        sounding = self._receipts.sounding if self._receipts else Sounding(self._air, self._room)
        rates = self._rate_control.bytes_per_cell(shapes, sounding, waveform, pacing.null_ageing())
        cells_per_s = len(waveform.data_columns) * self.sample_rate_hz / waveform.symbol_samples
        scales = [cells_per_s * pacing.busy_share(has_nulls) for has_nulls in (False, True)]
        return [
            rate * scales[any(stream.nulled for stream in shape)]
            for shape, rate in zip(shapes, rates, strict=True)
        ]

    def dead_links(self) -> list[tuple[int, int]]:
        nodes = sorted(self.control.alive)
        pairs = [(sender, listener) for sender in nodes for listener in nodes if sender != listener]
        rates = self.rates([(StreamShape((sender,), (to,), ()),) for sender, to in pairs])
        return [pair for pair, rate in zip(pairs, rates, strict=True) if rate[0] == 0]

    def transmit_energy(self) -> float:
        return self._air.energy_samples / self.sample_rate_hz

    def measurements(self) -> dict[str, Any]:
        return findings(self._receipts.sounding, self._pacing) if self._receipts else {}

    def prepare(self) -> None:
        if self._ready():
            self._catch_up()

    def wait_until(self, time_s: float) -> None:
        if time_s <= self.now_s or not (receipts := self._ready()):
            return
        receipts.settle()
        air, holdover = self._air, self._room.holdover
        until = math.ceil(air.log.time_at(time_s))
        air.release(until)
        if until - air.end > max(MOST_BEACONS_IN_A_WAIT * holdover, 2 * self._set_up_samples):
            air.wait(until - self._set_up_samples - 2 * air.latency, None)
            air.broken = True
            self._ready()
        elif until - air.next_start > self._sounding_samples and self._is_stale_at(until):
            air.wait(until - self._sounding_samples - air.latency, holdover)
            self._sound_all(receipts, until + air.latency)
        air.wait(math.ceil(air.log.time_at(time_s)), holdover)

    def _is_stale_at(self, time: int) -> bool:
        """Say whether all links will need sounding, as they do if the Doppler is not yet known."""
        room, sounding = self._room, self._receipts.sounding if self._receipts else None
        if sounding is None or not sounding.known.any():
            return False
        age = time - float(sounding.times[sounding.known].max())
        if not room.ageings:
            return age > 2 * self._sounding_samples
        tolerance = 4 * room.floor if self._used_nulls and room.coherent else TOO_STALE
        return room.ageing * age**2 > tolerance

    def _catch_up(self) -> None:
        """Carry on after the time that passed on real radios, in which no beacon was sent."""
        air = self._air
        passed = air.catch_up()
        if passed > MOST_BEACONS_IN_A_WAIT * self._room.holdover:
            air.broken = True
            self._ready()
        elif passed > air.latency + self._room.holdover:
            air.wait(air.next_start + 2 * air.slack, self._room.holdover)
            if self._receipts and self._is_stale_at(air.end):
                self._sound_all(self._receipts, air.end + 2 * air.latency)

    def send(
        self,
        slots: Sequence[Slot],
        on_delivered: Callable[[Piece], None],
        attempt: int = 0,
        is_stale: IsStale | None = None,
        more: bool = False,
    ) -> list[Slot]:
        air, alive_count, was_coherent = self._air, len(self.control.alive), self.coherent

        def must_stop() -> bool:
            return len(self.control.alive) < alive_count or self.coherent != was_coherent

        # A radio may have lost samples without saying so.
        air.broken |= attempt % ATTEMPTS_ON_ONE_CLOCK == ATTEMPTS_ON_ONE_CLOCK - 1
        passed_over: list[Slot] = []
        self._used_nulls = any(stream.nulled for slot in slots for stream in slot.streams)
        while slots and (receipts := self._ready()) and not must_stop():
            air.use(self._pacing.choose_waveform(slots))
            self._catch_up()
            if receipts is not self._receipts:
                continue
            dispatch = Dispatch(receipts, self._pacing, slots, on_delivered, attempt)
            shown = True
            while not (air.broken or must_stop()):
                view = self._view(receipts.sounding) if is_stale else []
                if not dispatch.play_round(view):
                    break
                shown &= not view
                if is_stale and not shown and receipts.sounding.answered > self._viewed:
                    shown = True
                    if (waiting := dispatch.unsent()) and is_stale(waiting):
                        # What is in flight is acknowledged during the next pass.
                        return [*passed_over, *dispatch.passed_over, *waiting]
            passed_over += dispatch.passed_over
            slots = dispatch.unsent()
            if slots or air.broken or not more:
                receipts.settle()
        return [*passed_over, *slots]

    def settle(self) -> None:
        if self._receipts:
            self._receipts.settle()

    def _view(self, sounding: Sounding) -> list[Need]:
        """Ask for all links now and then in a moving room, so that a scheme can plan afresh."""
        air = self._air
        cost = air.control_samples(VIEW_BYTES_A_LINK * len(air.synchronised) ** 2)
        steady = self.steady_s * self.sample_rate_hz
        interval = max(steady / VIEWS_WHILE_STEADY, cost / MOST_VIEWING_SHARE)
        if air.end - self._viewed < interval:
            return []
        self._viewed = air.end
        return sounding.everything(False, air.end + air.latency + interval / 4)

    def _ready(self) -> Receipts | None:
        """Synchronise and sound as far as is needed. None if no node is left."""
        air = self._air
        for _ in range(SET_UP_TRIES):
            if not self.control.alive:
                return None
            if air.broken or air.lead not in self.control.alive:
                self._receipts = None
                air.synchronise()
            elif self._receipts is None:
                self._receipts = self._sound()
            elif not self._lead_moved and (lead := self._receipts.sounding.better_lead(air.lead)):
                self._receipts.settle()
                self._lead_moved, self._receipts = True, None
                air.synchronise(lead)
            else:
                return self._receipts
        raise RunFailed(
            f"the radios lost samples or ran late in {SET_UP_TRIES} tries to synchronise; "
            "lower the sample rate, or run `hcmr doctor`"
        )

    def _sound(self) -> Receipts | None:
        """Have every node probe in turn, and wait for the feedback. None if that went wrong."""
        air, sounding = self._air, Sounding(self._air, self._room)
        receipts = Receipts(air, sounding, self._rate_control, self.timeline)
        air.catch_up()
        began = air.next_start
        survey = sounding.survey(air.next_start)
        start, _ = air.play(survey)
        sounding.expect(start, survey)
        receipts.settle()
        if air.broken or start in air.late_starts:
            air.broken = True
            return None
        if sounding.known.any():
            self._room.take_sounding(coefficients_of(sounding.rails[sounding.known]))
            sounding.fine_error = 2 * median(sounding.errors[sounding.known].tolist())
        self._viewed = air.end
        self._set_up_samples = air.end + air.unpaid
        self._sounding_samples = self._set_up_samples - began
        return receipts

    def _sound_all(self, receipts: Receipts, time: int) -> None:
        """Have all links fed back as they will be at `time`."""
        air, sounding = self._air, receipts.sounding
        sounding.outdate()
        survey = sounding.survey(air.next_start, sounding.everything(self._used_nulls, time))
        sounding.expect(air.play(survey)[0], survey)
        receipts.settle()
        self._viewed = air.end
