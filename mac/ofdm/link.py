"""The coordinator's end of the OFDM link."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mac.control import Control
from mac.link import Airtime, SlotRecord
from mac.ofdm.air import Air
from mac.ofdm.channels import ChannelTable
from mac.ofdm.dispatch import Dispatch
from mac.ofdm.findings import findings
from mac.ofdm.rates import BYTES_PER_CELL, RateControl, fastest_mcs
from mac.ofdm.sounding import Sounding
from mac.settings import LinkSettings
from mac.slots import Piece, Slot, SlotShape, StreamShape
from phy.arrays import Floats
from phy.errors import RunFailed
from phy.ofdm.waveform import Waveform
from phy.receiver.rehearsal import rehearse

SET_UP_TRIES = 12
TYPICAL_SLOT_SYMBOLS = 4.5  # training, and half a symbol of rounding
TYPICAL_SLOT_CONTROL_BYTES = 90


class OfdmLink:
    steady_s = float("inf")

    def __init__(self, control: Control, settings: LinkSettings) -> None:
        self.control, self.settings = control, settings
        self.waveform = Waveform(settings.fft_size, settings.prefix_samples)
        rehearse(self.waveform)
        self._node_count = max(control.alive)
        self.timeline: list[SlotRecord] = []
        unsounded = ChannelTable(self.waveform, settings)
        self._rate_control = RateControl(unsounded, settings)
        self._sounding: Sounding | None = None
        self._lead_moved = False  # for the sake of a weak follower; that happens once at most

    @cached_property
    def _air(self) -> Air:
        return Air(self.control, self._node_count, self.waveform, self.settings)

    @property
    def airtime(self) -> Airtime:
        return self._air.airtime

    @property
    def sample_rate_hz(self) -> float:
        return self._air.info.sample_rate_hz

    @property
    def coherent(self) -> bool:
        return self._rate_control.coherent

    @property
    def slot_overhead_s(self) -> float:
        control_s = self.settings.control_s(TYPICAL_SLOT_CONTROL_BYTES)
        return TYPICAL_SLOT_SYMBOLS * self._air.symbol_s + control_s

    def rates(self, shapes: Sequence[SlotShape]) -> list[Floats]:
        cells_per_s = len(self.waveform.data_columns) / self._air.symbol_s
        rates: list[Floats] = []
        for shape in shapes:
            headroom_db = self._rate_control.headroom_db(shape, attempt=0)
            if headroom_db is None:
                rates.append(np.zeros(len(shape)))
            else:
                mcs = fastest_mcs(headroom_db)
                # Between equal rates, the one with more in hand loses fewer blocks.
                preference = 1 + 1e-6 * headroom_db[np.arange(len(shape)), mcs]
                rates.append(BYTES_PER_CELL[mcs] * cells_per_s * preference)
        return rates

    def dead_links(self) -> list[tuple[int, int]]:
        nodes = sorted(self.control.alive)
        pairs = [(sender, listener) for sender in nodes for listener in nodes if sender != listener]
        rates = self.rates([(StreamShape((sender,), (to,), ()),) for sender, to in pairs])
        return [pair for pair, rate in zip(pairs, rates, strict=True) if rate[0] == 0]

    def transmit_energy(self) -> float:
        return self._air.energy_symbols * self._air.symbol_s

    def measurements(self) -> dict[str, Any]:
        return findings(self._air, self._sounding) if self._sounding else {}

    def prepare(self) -> None:
        self._ready()

    def sound_again(self) -> None:
        self._sounding = None

    def send(
        self,
        slots: Sequence[Slot],
        on_delivered: Callable[[Piece], None],
        attempt: int = 0,
        is_stale: Callable[[Sequence[Slot]], bool] | None = None,
    ) -> list[Slot]:
        air, rate_control = self._air, self._rate_control
        alive_count, was_coherent = len(self.control.alive), self.coherent

        def must_stop() -> bool:
            return len(self.control.alive) < alive_count or self.coherent != was_coherent

        dispatch = Dispatch(air, rate_control, self.timeline, slots, on_delivered, attempt)
        more = True
        while more and (sounding := self._ready()) and not must_stop():
            if is_stale and is_stale(dispatch.waiting):
                break
            air.catch_up()
            while more and not (air.broken or sounding.is_due or must_stop()):
                more = dispatch.play_round(sounding)
            dispatch.settle(sounding)
            more &= not must_stop()
        return [*dispatch.passed_over, *dispatch.waiting]

    def _ready(self) -> Sounding | None:
        """Synchronise and sound as far as is needed. None if no node is left."""
        air = self._air
        for _ in range(SET_UP_TRIES):
            if not self.control.alive:
                return None
            if air.broken or air.lead not in self.control.alive:
                self._sounding = None
                air.synchronise()
            elif self._sounding is None or self._sounding.is_due:
                self._sounding = Sounding(air)
                self._rate_control.restart(self._sounding.channels, self._sounding.beacon_error_deg)
            elif not self._lead_moved and (lead := self._sounding.better_lead(air.lead)):
                self._lead_moved, self._sounding = True, None
                air.synchronise(lead)
            else:
                return self._sounding
        raise RunFailed(
            f"the radios lost samples or ran late in {SET_UP_TRIES} tries to synchronise; "
            "lower the sample rate, or run `hcmr doctor`"
        )
