"""Serves the test driver's calls, and joins its devices through the Pluto emulator's air.

Time is virtual. It passes only while some read has a long time-out, which shows that a caller
waits, and once every device's host has dealt with all the samples so far.

SoapySDR must never see a real driver here, since those search the network. So use it only within
`only_our_driver`.
"""

import atexit
import math
import os
import shutil
import socketserver
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from phy.radio.pluto.emulator.air import Air
from phy.radio.settings import channel_settings
from tests.phy.radio.soapy.devices import MAKES, RX, TX

STEP_S = 0.001995  # under a block, so that one read takes it all
LONG_TIMEOUT_S = 0.1
FREQUENCY_HZ = 915.003e6  # between the steps of a USRP's synthesiser
ROOM = {"clock_error_ppm": 2.0, "frequency_walk_hz": 5.0, "start_spread_s": 0.0}
LIST_MODULES = """
import ctypes, ctypes.util
library, count = ctypes.CDLL(ctypes.util.find_library("SoapySDR")), ctypes.c_size_t()
library.SoapySDR_listModules.restype = ctypes.POINTER(ctypes.c_char_p)
for name in library.SoapySDR_listModules(ctypes.byref(count))[: count.value]:
    print(name.decode())
"""

_HAS_TOOLS = shutil.which("g++") and Path("/usr/include/SoapySDR").is_dir()
needs_soapy = pytest.mark.skipif(
    not (_HAS_TOOLS or os.environ.get("CI")), reason="needs g++ and libsoapysdr-dev"
)


@cache
def _driver_environment():
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    (root := folder / "empty").mkdir()
    (modules := folder / "modules").mkdir()
    module, source = modules / "bench.so", Path(__file__).with_name("driver.cpp")
    build = ["g++", "-std=c++17", "-shared", "-fPIC", source, "-o", module, "-lSoapySDR"]
    subprocess.run(build, check=True)
    environment = {"SOAPY_SDR_ROOT": str(root), "SOAPY_SDR_PLUGIN_PATH": str(modules)}
    listing = [sys.executable, "-c", LIST_MODULES]  # which loads no module
    listed = subprocess.check_output(listing, env=os.environ | environment, text=True)
    assert listed.splitlines() == [str(module)]
    return environment | {"BENCH_SOCKET": str(folder / "socket")}


@contextmanager
def only_our_driver():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in _driver_environment().items():
            patch.setenv(name, value)
        yield


class Bench:
    """Use it in a `with` block. Device n has the address n, unless `addresses` says otherwise."""

    def __init__(self, makes, seed=0, channel=None, addresses=None, antennas=1):
        self.antennas = antennas
        self.idle_s, self.has_reference, self.has_pulses = Fraction(0), True, True
        self.devices = [MAKES[make](node, self) for node, make in enumerate(makes, 1)]
        self.by_address = {str(device.node): device for device in self.devices}
        if addresses:
            self.by_address = dict(zip(addresses, self.devices, strict=True))
        self.seed, self.channel, self.air = seed, ROOM | (channel or {}), None
        self.changed, self.waiting = threading.Condition(), set()
        self.elapsed_s, self.pending_faults = 0.0, []

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(only_our_driver())
            path = os.environ["BENCH_SOCKET"]
            server = stack.enter_context(socketserver.ThreadingUnixStreamServer(path, Session))
            server.bench, server.daemon_threads = self, True
            stack.callback(os.unlink, path)
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def table(self, **changes):
        """The `[soapy]` table."""
        devices = [f"driver=bench,addr={device.node}" for device in self.devices]
        return {
            "devices": devices,
            "frequency_hz": FREQUENCY_HZ,
            "antennas": self.antennas,
        } | changes

    def misuses(self):
        return {misuse for device in self.devices for misuse in device.misuses}

    def is_silent(self):
        with self.changed:
            return self.changed.wait_for(lambda: not any(d.is_open for d in self.devices), 60)

    def inject(self, node, kind, after_s=0.0):
        with self.changed:
            self.pending_faults.append((self.elapsed_s + after_s, self.devices[node - 1], kind))

    def switch_on(self, device):
        """The first stream gives the air its rate, and shows whether the clocks are shared."""
        if not any(other.active for other in self.devices):
            tuning = {"sample_rate_hz": device.rate_hz, "carrier_hz": device.rf_hz[TX]}
            tuning["shared_reference"] = all(other.is_locked for other in self.devices)
            room = channel_settings("pluto-shared", self.channel | tuning)
            self.air = Air(self.devices, room, self.seed)

    def idle(self, duration_s):
        """Let time pass before the streams start."""
        pulse_s, self.idle_s = math.floor(self.idle_s) + 1, self.idle_s + duration_s
        for device in self.devices if self.idle_s >= pulse_s else ():
            if device.at_next_pulse_s is not None:
                device.ahead_s, device.at_next_pulse_s = device.at_next_pulse_s - pulse_s, None

    def wait_for_samples(self, device, timeout_s):
        is_awaited = timeout_s > LONG_TIMEOUT_S
        device.is_settled = not device.heard
        while not device.heard and RX in device.active:
            if is_awaited and not device.is_stalled:
                self.waiting.add(device)
            live = [one for one in self.devices if one.is_receiving and not one.is_stalled]
            if self.waiting & {*live} and all(one.is_settled for one in live):
                self._step()
                device.is_settled = not device.heard
            elif not self.changed.wait(timeout_s) and (device.is_stalled or not is_awaited):
                break
            else:
                device.is_settled = not device.heard
        return bool(device.heard)

    def _step(self):
        for fault in [one for one in self.pending_faults if one[0] <= self.elapsed_s]:
            self.pending_faults.remove(fault)
            _, device, kind = fault
            if kind == "unplug":
                device.is_unplugged, device.active = True, set()
            elif kind == "stall":
                device.is_stalled = True
            elif kind == "restart":
                device.restart_counter()
            else:
                device.faults.add(kind)
        self.air.advance(STEP_S * self.air.rate_hz)
        self.elapsed_s += STEP_S
        self.waiting.clear()
        for device in self.devices:
            device.is_settled = False
        self.changed.notify_all()


class Session(socketserver.StreamRequestHandler):
    def handle(self):
        bench, self.device, owns = self.server.bench, None, False
        with suppress(OSError):
            for line in self.rfile:
                count, method, *fields = line.decode().rstrip("\n").split("\t")
                arguments = [*map(_parsed, fields)]
                if int(count):
                    arguments.append(np.frombuffer(self.rfile.read(8 * int(count)), np.complex64))
                try:
                    with bench.changed:
                        self.wfile.write(_reply("ok", self._answer(bench, method, arguments)))
                    owns |= method == "make"
                except RuntimeError as error:
                    self.wfile.write(_reply("error", str(error)))
        if owns:
            with bench.changed:
                self.device.release()
                bench.changed.notify_all()

    def _answer(self, bench, method, arguments):
        if method == "attach":
            self.device = bench.by_address.get(str(arguments[0]))
        if self.device is None or self.device.is_unplugged:
            raise RuntimeError("no such device")
        if method == "deactivateStream":
            bench.changed.notify_all()
        return None if method == "attach" else getattr(self.device, method)(*arguments)


def _parsed(field):
    for kind in (int, float):
        with suppress(ValueError):
            return kind(field)
    return field


def _reply(status, result):
    fields = [] if result is None else list(result) if isinstance(result, tuple) else [result]
    samples = fields.pop().tobytes() if fields and isinstance(fields[-1], np.ndarray) else b""
    words = [str(int(field) if isinstance(field, bool) else field) for field in fields]
    return "\t".join([status, *words]).encode() + b"\n" + samples
