"""A room of emulated Plutos, served from one background thread."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any, Self

from phy.errors import BadInput
from phy.radio.pluto.emulator.air import Air
from phy.radio.pluto.emulator.clock import Clock
from phy.radio.pluto.emulator.description import ADC, DAC, RX, RX_LO, TONES, TX_LO
from phy.radio.pluto.emulator.device import Device
from phy.radio.pluto.emulator.faults import Fault, check_fault
from phy.radio.pluto.emulator.hardware import USUAL, Hardware
from phy.radio.pluto.emulator.session import Session
from phy.radio.settings import ChannelSettings, channel_settings

HOST = "127.0.0.1"
MAX_UNITS = 32
TEND_INTERVAL_S = 0.05
STALL_S = 6.0  # just over libiio's usual time-out


class Lab:
    """Use it in a `with` block. Units are numbered from 1, and `uris` lists them in order."""

    def __init__(
        self,
        units: int,
        preset: str = "pluto-shared",
        seed: int = 0,
        realtime: bool = False,
        channel: Mapping[str, Any] | None = None,
        first_port: int | None = None,
        stall_s: float = STALL_S,
        hardware: Hardware = USUAL,
    ) -> None:
        if not 1 <= units <= MAX_UNITS:
            raise BadInput(f"The emulator serves 1 to {MAX_UNITS} units, not {units}.")
        if seed < 0:
            raise BadInput(f"The seed must not be negative, but is {seed}.")
        settings = channel_settings(preset, channel)
        if not (isinstance(settings.antennas, int) and settings.antennas <= 2):
            raise BadInput(f"Emulated Plutos all have 1 antenna or 2, not {settings.antennas}.")
        hardware = hardware._replace(antennas=max(hardware.antennas, settings.antennas))
        self.devices = [Device(node, seed, hardware) for node in range(1, units + 1)]
        self.clock = Clock(self.devices, settings, seed, realtime)
        self.clock.after_step = self._after_step
        self.uris: list[str] = []
        self._first_port, self._stall_s = first_port, stall_s
        self.pending_faults: list[Fault] = []
        self._sessions: set[Session] = set()
        self._servers: list[asyncio.Server] = []
        self._listening: Future[None] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)
        _compile_medium(settings, units)

    def __enter__(self) -> Self:
        self._thread.start()
        self._listening.result()
        return self

    def __exit__(self, *_: object) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()

    def wait(self) -> None:
        """Block while the lab is being served."""
        self._thread.join()

    def inject(self, unit: int, kind: str, after_s: float = 0.0) -> None:
        """Make a unit suffer a fault, once this much more emulated time has been streamed."""
        fault = Fault(unit, kind, self.clock.elapsed_s + after_s)
        check_fault(fault, len(self.devices))
        self._ask(lambda: self.pending_faults.append(fault))

    def muted(self) -> list[bool]:
        """For each unit: no transmit buffer, the lowest gain, and the oscillator off."""
        return self._ask(lambda: [device.is_muted for device in self.devices])

    def _ask[Result](self, question: Callable[[], Result]) -> Result:
        async def answer() -> Result:
            await asyncio.sleep(0.001)  # so that connections already closed are seen to be
            return question()

        return asyncio.run_coroutine_threadsafe(answer(), self._loop).result()

    async def _serve(self) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            await self._listen()
            self._task = asyncio.gather(self.clock.run(), self._tend())
            self._listening.set_result(None)
            await self._task
        except BadInput as error:
            if self._listening.done():
                raise
            self._listening.set_exception(error)
        except asyncio.CancelledError:
            pass
        finally:
            for index in range(len(self._servers)):
                self._unplug(index)
            await asyncio.sleep(0)

    async def _listen(self) -> None:
        for index, device in enumerate(self.devices):
            port = 0 if self._first_port is None else self._first_port + index
            try:
                server = await self._loop.create_server(
                    partial(Session, device, self.clock, self._sessions), HOST, port
                )
            except OSError, OverflowError:
                raise BadInput(f"Port {port} is not free. Choose another --port.") from None
            self._servers.append(server)
            self.uris.append(f"ip:{HOST}:{server.sockets[0].getsockname()[1]}")

    async def _tend(self) -> None:
        while True:
            await asyncio.sleep(TEND_INTERVAL_S)
            for session in self._sessions:
                session.tend()

    def _after_step(self) -> None:
        for fault in [fault for fault in self.pending_faults if fault.at_s <= self.clock.elapsed_s]:
            self.pending_faults.remove(fault)
            self._suffer(fault)
        for session in self._sessions:
            session.work()

    def _suffer(self, fault: Fault) -> None:
        device = self.devices[fault.unit - 1]
        if fault.kind == "unplug":
            self._unplug(fault.unit - 1)
            device.chip.write(TX_LO, "powerdown", "1")  # the cable carried its power too
        elif fault.kind == "stall":
            device.is_stalled = True
            self._loop.call_later(self._stall_s, self._wake, device)
        else:
            device.lose_samples(ADC if fault.kind == "overflow" else DAC)

    def _wake(self, device: Device) -> None:
        device.is_stalled = False
        self._after_step()
        self.clock.poke()

    def _unplug(self, index: int) -> None:
        self._servers[index].close()
        for session in self._sessions:
            if session.device is self.devices[index]:
                session.transport.abort()


def _compile_medium(settings: ChannelSettings, units: int) -> None:
    """Run the medium once, so that no client has to wait for the compiler."""
    devices = [Device(node, 0, USUAL) for node in range(1, units + 1)]
    air = Air(devices, settings, 0)
    attributes = devices[0].chip.attributes
    attributes[RX]["sampling_frequency"] = str(air.rate_hz)
    attributes[RX_LO]["frequency"] = attributes[TX_LO]["frequency"] = str(air.carrier_hz)
    attributes[TONES[0]]["scale"] = "0.5"
    devices[0].open(ADC, 2, cyclic=False)
    air.advance(1024)
