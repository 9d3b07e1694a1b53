"""The link as a job uses it: where its time lies on the job's clock, and what it has spent."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from msgspec.structs import astuple
from threadpoolctl import ThreadpoolController

from hcmr_app.resuming.accounts import MAX_LISTED, Accounts, total_airtime
from hcmr_app.runtime.backend import Backend
from hcmr_app.runtime.nodes.network import Network
from hcmr_app.runtime.timeline import COORDINATOR, Time, Timeline
from hcmr_app.settings import RADIOS, Settings
from mac.control import Control
from mac.link import Airtime, SlotRecord
from mac.planning import Planning

ROUNDING_S = 1e-9


class Air:
    """The link's clock starts with its first beacon, which goes as late as delays nothing."""

    def __init__(
        self, network: Network, node_count: int, settings: Settings, accounts: Accounts
    ) -> None:
        self.network, self.accounts = network, accounts
        self.control = Control(network, range(1, node_count + 1))
        self.backend = Backend(settings)
        self.link = self.backend.open_link(self.control)
        self.timeline = Timeline(accounts, not RADIOS.load(settings.radio).get("open_medium"))
        self.planning: Planning | None = None
        self.slots: list[SlotRecord] = []  # the first ones
        self.slot_count = 0
        self.shuffle_airtime = Airtime()  # which leaves sharing out
        self.slots_s = self.listening_s = 0.0  # of its first attempts; times their listeners
        self._is_up = False
        self._slots_seen = 0
        self._counted = Airtime()
        self._earlier_energy = accounts.transmit_energy
        self._sounded: Time | None = None  # the earliest that the first sounding could begin
        self._first_beacon_s: float | None = None  # on the room's clock

    def ask_all(self, method: str, *arguments: object) -> dict[int, Any]:
        """Give every live node one command, free of airtime, and drop those that stay silent."""
        replies = self.network.ask(method, dict.fromkeys(self.control.alive, arguments))
        self.control.alive &= replies.keys()
        return replies

    def ask_radios(self, method: str, *arguments: object) -> dict[int, Any]:
        return self.ask_all("call_radio", method, *arguments)

    def bring_up(self) -> None:
        """Make the radios ready, which like opening them is no part of the job's time."""
        if not self._is_up:
            self._is_up = True
            self.backend.bring_up(self.ask_radios)
            self.timeline.start_wall_clock()

    def sound(self, for_a_plan: bool) -> None:
        """Synchronise and sound for the first time. A plan also needs to know how fast it ages."""
        if self._sounded is None:
            self.bring_up()
            self._sounded, start_s = self.timeline.now, self.timeline.wall_s()
            with self._one_blas_thread():
                self.link.observe() if for_a_plan else self.link.prepare()
            if self.timeline.follows_wall:
                self.timeline.enter(COORDINATOR, "sounding", start_s, self.timeline.wall_s())

    def link_s(self, moment: Time) -> float:
        """Give a moment on the link's clock. With real radios it passes by itself."""
        if self.timeline.follows_wall or self._first_beacon_s is None:
            return self.link.now_s
        return moment.room_s - self._first_beacon_s

    @contextmanager
    def holding(self, kind: str, ready: Time) -> Iterator[float]:
        """Enter the link's use from `ready` on in the timeline. Give that moment on its clock."""
        timeline, link = self.timeline, self.link
        ready_s, job_s = self.link_s(ready), max(ready.job_s, timeline.now.job_s)
        if self._first_beacon_s is None:
            sounded = self._sounded or ready
            planned_s = self.planning.ready_s if self.planning else 0.0
            ready_s = max(min(ready.room_s - sounded.room_s, planned_s), link.now_s)
            self._first_beacon_s = max(ready.room_s - ready_s, sounded.room_s)
            job_s = max(job_s, sounded.job_s + ready_s)
        start_s, wall_s = max(ready_s, link.now_s), timeline.wall_s()
        with self._one_blas_thread():
            yield ready_s
        self._weigh_slots(kind)
        if timeline.follows_wall:
            timeline.enter(COORDINATOR, kind, wall_s, timeline.wall_s())
            timeline.reach(Time(timeline.wall_s()))
        else:
            timeline.reach(Time(job_s + link.now_s - start_s, self._first_beacon_s + link.now_s))
        self._take_intervals(kind, start_s, job_s - start_s)
        self.count(kind)

    def count(self, kind: str) -> None:
        """Add the airtime and energy since the last call to the accounts."""
        account = self.accounts.stage(self.timeline.stage)
        before, self._counted = self._counted, self.link.airtime
        pairs = zip(astuple(self._counted), astuple(before), strict=True)
        spent = Airtime(*(now - then for now, then in pairs))
        account.airtime_parts_s = total_airtime(account.airtime_parts_s, spent)
        if kind == "shuffle":
            self.shuffle_airtime = total_airtime(self.shuffle_airtime, spent)
        self.accounts.transmit_energy = self._earlier_energy + self.link.transmit_energy()
        if self.planning and self.planning.scheme.beamforms:  # others have no nulls to give up
            self.accounts.coherent &= self.link.coherent

    def _weigh_slots(self, kind: str) -> None:
        for record in self.link.timeline[self._slots_seen :]:
            if kind == "shuffle" and not record.attempt:
                self.slots_s += record.duration_s
                self.listening_s += record.duration_s * sum(len(s.wanted_by) for s in record.shape)
        self._slots_seen = len(self.link.timeline)

    def end_stage(self) -> None:
        """Empty the link's list of slots, which it may do only while none is in flight."""
        self.slots += self.link.timeline[: MAX_LISTED - len(self.slots)]
        self.slot_count += len(self.link.timeline)
        self.link.timeline.clear()
        self._slots_seen = 0

    def _take_intervals(self, kind: str, start_s: float, offset_s: float) -> None:
        """Enter the link's intervals, joined where they touch, and those of planning."""
        joined: list[tuple[str, float, float]] = []
        for _, first_s, last_s in self.link.take_log():
            name = kind if last_s > start_s + ROUNDING_S else "sounding"
            if joined and joined[-1][0] == name and first_s < joined[-1][2] + ROUNDING_S:
                first_s = joined.pop()[1]
            joined.append((name, first_s, last_s))
        while self.planning and self.planning.intervals_s:
            first_s, last_s = self.planning.intervals_s.pop(0)
            self.accounts.stage(self.timeline.stage).plan_s += last_s - first_s
            joined.append(("plan", first_s, last_s))
        for name, first_s, last_s in () if self.timeline.follows_wall else joined:
            self.timeline.enter(COORDINATOR, name, first_s + offset_s, last_s + offset_s)

    def _one_blas_thread(self) -> Any:
        """Between small products, more threads only spin."""
        return self._thread_pools.limit(limits=1, user_api="blas")

    @cached_property
    def _thread_pools(self) -> ThreadpoolController:
        return ThreadpoolController()
