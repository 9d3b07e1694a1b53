"""Decides when emulated time passes.

The real-time clock follows the wall, whatever the hosts do. The virtual clock runs only while a
host waits for samples, and only once every host has done all it can, so a slow computer loses
nothing. A host that keeps it waiting too long is left behind, and does lose samples.
"""

import asyncio
import time
from collections.abc import Callable

from msgspec.structs import replace

from phy.radio.pluto.emulator.air import Air
from phy.radio.pluto.emulator.device import Device
from phy.radio.pluto.emulator.queues import ReceiveQueue, TransmitQueue
from phy.radio.settings import ChannelSettings

TICK_S = 0.002
CATCH_UP_RATE = 1.25
PATIENCE_S = 3.0
MAX_STEP_SAMPLES = 16_384
CLOCK_SLIP_SAMPLES = 8  # that a unit's clock may gain or lose in a step


class Clock:
    def __init__(
        self, devices: list[Device], channel: ChannelSettings, seed: int, realtime: bool
    ) -> None:
        self.devices, self.channel, self.seed, self.realtime = devices, channel, seed, realtime
        self.air = Air(devices, channel, seed)
        self.elapsed_s = 0.0  # while any stream was open
        self.after_step: Callable[[], None] = lambda: None
        self._changed = asyncio.Event()

    def poke(self) -> None:
        """Note that a host did something."""
        self._changed.set()

    def tune(self) -> None:
        """The air takes a rate and a carrier once all open streams agree on them.

        Trims take effect while only one is open, as at the start of a run.
        """
        tunings = {
            device.synthesiser(sending)[:2]
            for device in self.devices
            for sending, queue in ((True, device.tx), (False, device.rx))
            if queue
        }
        air, trims = self.air, [device.trim for device in self.devices]
        is_trimmed = len(self._queues()) == 1 and air.trims != trims
        if len(tunings) == 1 and (is_trimmed or tunings != {(air.carrier_hz, air.rate_hz)}):
            ((carrier_hz, rate_hz),) = tunings
            channel = replace(self.channel, sample_rate_hz=rate_hz, carrier_hz=carrier_hz)
            self.air = Air(self.devices, channel, self.seed)

    async def run(self) -> None:
        await (self._follow_wall() if self.realtime else self._follow_hosts())

    def _queues(self) -> list[TransmitQueue | ReceiveQueue]:
        return [queue for device in self.devices for queue in device.queues]

    def _step(self, samples: float) -> None:
        self.air.advance(samples)
        self.elapsed_s += samples / self.air.rate_hz
        self.after_step()

    async def _follow_wall(self) -> None:
        reached_s = stepped_at_s = time.monotonic()
        while True:
            if not self._queues():
                await self._wait_for_change(None)
                reached_s = stepped_at_s = time.monotonic()
                continue
            # A delay of our own is made up gently, and hosts are always served between steps.
            now_s = time.monotonic()
            longest_s = CATCH_UP_RATE * min(now_s - stepped_at_s, 1.5 * TICK_S)
            step_s = min(now_s - reached_s, longest_s)
            self._step(step_s * self.air.rate_hz)
            reached_s, stepped_at_s = reached_s + step_s, now_s
            await asyncio.sleep(max(now_s + TICK_S - time.monotonic(), TICK_S / 2))

    async def _follow_hosts(self) -> None:
        deadline_s = None
        while True:
            live = [q for device in self.devices if not device.is_stalled for q in device.queues]
            for queue in live:
                queue.paced |= queue.is_ready and queue.host_waits
            # A transmitter waits whenever it is ahead, so it counts only if nobody receives.
            drivers = [queue for queue in live if isinstance(queue, ReceiveQueue)] or live
            waits = [queue.wait for queue in drivers if queue.host_waits]
            paced = [queue for queue in live if queue.paced]
            behind = [queue for queue in paced if not queue.is_ready]
            if not waits:
                deadline_s = None
                await self._wait_for_change(None)
            elif behind:
                deadline_s = deadline_s or time.monotonic() + PATIENCE_S
                if time.monotonic() < deadline_s:
                    await self._wait_for_change(deadline_s - time.monotonic())
                else:
                    for queue in behind:
                        queue.paced = False
            else:
                deadline_s = None
                limits = [queue.slack - CLOCK_SLIP_SAMPLES for queue in paced]
                self._step(max(min([max(waits) + 1, MAX_STEP_SAMPLES, *limits]), 1))
                await asyncio.sleep(0)

    async def _wait_for_change(self, limit_s: float | None) -> None:
        self._changed.clear()
        timer = limit_s is not None and asyncio.get_running_loop().call_later(limit_s, self.poke)
        await self._changed.wait()
        if timer:
            timer.cancel()
