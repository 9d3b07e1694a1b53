"""The OFDM link as the shuffle sees it. docs/code.md says where each of its parts lives."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from mac.control import Control
from mac.link import Airtime, Interval, SlotRecord
from mac.ofdm.coordinator.adaptation import LinkAdaptation
from mac.ofdm.coordinator.air import Air
from mac.ofdm.coordinator.arq import Arq
from mac.ofdm.coordinator.csi import Csi
from mac.ofdm.coordinator.estimators import Estimates
from mac.ofdm.coordinator.numerology import Numerology
from mac.ofdm.coordinator.scheduler import Scheduler
from mac.ofdm.coordinator.upkeep import Upkeep
from mac.ofdm.diagnostics.failure import explain
from mac.ofdm.diagnostics.report import measurements
from mac.schemes.forecast import IsStale
from mac.settings import LinkSettings
from mac.slots import Piece, Slot, SlotShape, StreamShape
from phy.arrays import Floats

ATTEMPTS_ON_ONE_CLOCK = 5
WEAK_SNR = 7.2  # on a used subcarrier, which is 8 dB a sample
OBSERVING_SAMPLES = 40_000  # in which a slow walker's Doppler shows
STEADY_TURN_RAD = 0.85  # by which a channel's correlation falls to 0.7
VIEWS_WHILE_STEADY = 2  # how often in that time a scheme that adapts is shown all links
MOST_VIEWING_SHARE = 0.03  # of the airtime
VIEW_BYTES_A_LINK = 8


class OfdmLink:
    """mac.link.Link explains each method."""

    def __init__(self, control: Control, settings: LinkSettings) -> None:
        self.control, self.settings = control, settings
        settings.frame_waveform()  # refuses impossible sizes before any work is done
        self.timeline: list[SlotRecord] = []
        self._air, self._estimates = Air(control, settings), Estimates()
        self._csi = Csi(self._air, self._estimates)
        self._numerology = Numerology(self._csi)
        self._adaptation = LinkAdaptation(settings, self._csi)
        self._upkeep = Upkeep(Arq(self._adaptation))
        self._viewed_s = 0.0  # when all links were last requested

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
    def antennas(self) -> Sequence[int]:
        return self._air.antennas

    @property
    def coherent(self) -> bool:
        return self._estimates.coherent

    @property
    def slot_overhead_s(self) -> float:
        return self._numerology.slot_overhead / self.sample_rate_hz

    @property
    def wait_s(self) -> float:
        return self._air.latency / self.sample_rate_hz + self.settings.control_s(0, 2)

    @property
    def steady_s(self) -> float:
        rad_per_s = self._estimates.doppler * self.sample_rate_hz
        return STEADY_TURN_RAD / rad_per_s if rad_per_s else math.inf

    def rates(self, shapes: Sequence[SlotShape]) -> list[Floats]:
        waveform, paces = self._numerology.waveform, list(map(self._numerology.pace, (False, True)))
        errors = self._csi.fresh_errors(paces[True].csi_error)
        cells_per_s = len(waveform.data_columns) * self.sample_rate_hz / waveform.symbol_samples
        found = (self._adaptation.bytes_per_cell(shape, waveform, errors) for shape in shapes)
        return [
            np.array(rates) * (cells_per_s * paces[cast.has_nulls].busy_share)
            for cast, rates in found
        ]

    def dead_links(self) -> list[tuple[int, int]]:
        nodes = sorted(self.control.alive)
        pairs = [(sender, listener) for sender in nodes for listener in nodes if sender != listener]
        rates = self.rates([(StreamShape((sender,), (to,), ()),) for sender, to in pairs])
        return [pair for pair, rate in zip(pairs, rates, strict=True) if rate[0] == 0]

    def weak_links(self) -> set[tuple[int, int]]:
        alive, pairs = self.control.alive, np.argwhere(self._csi.powers.T < WEAK_SNR).tolist()
        return {(m, k) for m, k in pairs if m != k and m in alive and k in alive}

    def explain(self, links: Collection[tuple[int, int]]) -> str:
        dead = not set(links).isdisjoint(self.dead_links())
        return explain(self._csi, self._numerology.waveform, links, dead)

    def transmit_energy(self) -> float:
        return self._air.log.energy_samples / self.sample_rate_hz

    def measurements(self) -> dict[str, Any]:
        return measurements(self._numerology) if self._air.origins_s else {}

    def prepare(self) -> None:
        self._upkeep.get_ready()

    def observe(self) -> None:
        if self._upkeep.get_ready() and self._estimates.medians.fading is None:
            self._upkeep.observe(OBSERVING_SAMPLES)

    def wait_until(self, time_s: float) -> None:
        if time_s > self.now_s and self._upkeep.get_ready():
            self._upkeep.wait_until(time_s)

    def settle(self) -> None:
        self._upkeep.arq.settle()

    def send(
        self,
        slots: Sequence[Slot],
        on_delivered: Callable[[Piece], None],
        attempt: int = 0,
        is_stale: IsStale | None = None,
        more: bool = False,
    ) -> list[Slot]:
        air, upkeep, before = self._air, self._upkeep, (len(self.control.alive), self.coherent)

        def may_go_on() -> bool:
            return (len(self.control.alive), self.coherent) == before

        # A radio may have lost samples without saying so.
        air.broken |= attempt % ATTEMPTS_ON_ONE_CLOCK == ATTEMPTS_ON_ONE_CLOCK - 1
        upkeep.expects_nulls = any(stream.nulled for slot in slots for stream in slot.streams)
        passed_over: list[Slot] = []
        must_replan = False
        while slots and not must_replan and upkeep.get_ready() and may_go_on():
            air.use(self._numerology.choose_waveform(slots))
            air.catch_up()
            scheduler = Scheduler(upkeep, self._numerology, slots, on_delivered, attempt, more)
            while not (air.broken or must_replan) and may_go_on():
                if not scheduler.play_superframe(bool(is_stale) and self._view_is_due()):
                    break
                if is_stale and (waiting := scheduler.unsent()):
                    must_replan = is_stale(waiting)
            self.timeline += scheduler.records
            passed_over += scheduler.passed_over
            slots = scheduler.unsent()
            if air.broken or not (must_replan or (more and not slots)):
                self.settle()
        self._adaptation.check_precoder(air.waveform)
        return [*passed_over, *slots]

    def _view_is_due(self) -> bool:
        """All links are requested now and then in a moving room, so that a scheme can replan."""
        cost_s = self.settings.control_s(VIEW_BYTES_A_LINK * sum(self.antennas) ** 2)
        interval_s = max(self.steady_s / VIEWS_WHILE_STEADY, cost_s / MOST_VIEWING_SHARE)
        if is_due := self.now_s - self._viewed_s >= interval_s:
            self._viewed_s = self.now_s
        return is_due
