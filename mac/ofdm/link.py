"""The coordinator's end of the OFDM link."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from statistics import median
from typing import Any

from mac.control import Control
from mac.link import Airtime, SlotRecord
from mac.ofdm.air import Air
from mac.ofdm.dispatch import Dispatch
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

    @cached_property
    def _air(self) -> Air:
        return Air(self.control, self._node_count, self.settings)

    @cached_property
    def _pacing(self) -> Pacing:
        return Pacing(self._air, self._room)

    @property
    def airtime(self) -> Airtime:
        return self._air.airtime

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
        self._ready()

    def sound_again(self) -> None:
        if self._receipts:
            self._receipts.sounding.void = True

    def send(
        self,
        slots: Sequence[Slot],
        on_delivered: Callable[[Piece], None],
        attempt: int = 0,
        is_stale: IsStale | None = None,
    ) -> list[Slot]:
        air, alive_count, was_coherent = self._air, len(self.control.alive), self.coherent

        def must_stop() -> bool:
            return len(self.control.alive) < alive_count or self.coherent != was_coherent

        # A radio may have lost samples without saying so.
        air.broken |= attempt % ATTEMPTS_ON_ONE_CLOCK == ATTEMPTS_ON_ONE_CLOCK - 1
        passed_over: list[Slot] = []
        while slots and (receipts := self._ready()) and not must_stop():
            air.use(self._pacing.choose_waveform(slots))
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
            receipts.settle()
            passed_over += dispatch.passed_over
            slots = dispatch.unsent()
        return [*passed_over, *slots]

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
        return receipts
