"""Can a host keep up with its Pluto? Measured against `hcmr emulate`, whose own work is left out.

The first table gives one node's CPU time for each second of streaming at 2 MS/s, in its busiest
parts. The second runs a job on two units against the wall clock, at 1 MS/s.
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import hcmr_app
from hcmr_app.doctor.rig import Rig
from hcmr_app.generate import write_sort_records
from mac.control import Command, Reply
from mac.settings import LinkSettings
from mac.slots import SlotShape, StreamShape
from phy.radio.pluto.bring_up import bring_up
from phy.radio.pluto.hosted import HostedRadio
from phy.radio.pluto.settings import PlutoSettings

FREQUENCY_HZ = 915e6
STREAM_BYTES = 2_000_000
REALTIME_INPUT_BYTES = 2_000_000
REALTIME_LEADS_S = (0.025, 0.025, 0.1)
SLOTS: dict[str, SlotShape] = {
    "one link": (StreamShape((1,), (3,), ()),),
    "two transmitters": (StreamShape((1,), (3,), ()), StreamShape((2,), (4,), ())),
    "zero-forcing": (StreamShape((1, 2), (3,), (4,)), StreamShape((1, 2), (4,), (3,))),
}


class TimedRig(Rig):
    cpu_s: Counter[int]

    def run(self, node: int, command: Command[Reply]) -> Reply:
        before_s = time.thread_time()
        reply = super().run(node, command)
        self.cpu_s[node] += time.thread_time() - before_s
        return reply


@contextmanager
def emulated(units: int, *options: str) -> Iterator[tuple[str, ...]]:
    command = [sys.executable, "-m", "hcmr_app", "emulate", f"--nodes={units}", "--seed=1"]
    with subprocess.Popen(
        [*command, *options], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as emulator:
        try:
            yield tuple(emulator.stdout.readline().strip() for _ in range(units))
        finally:
            emulator.terminate()


def measure_load() -> None:
    print(f"{'share of a core at 2 MS/s':30}{'streams':>9}{'modem':>9}{'total':>9}")
    with emulated(4) as uris, ThreadPoolExecutor(4) as pool, ExitStack() as stack:
        settings = PlutoSettings(uris=uris, frequency_hz=FREQUENCY_HZ, sample_rate_hz=2e6)
        radios = {n: stack.enter_context(closing(HostedRadio(settings, n))) for n in (1, 2, 3, 4)}
        bring_up(lambda *step: {node: radio.prepare(*step) for node, radio in radios.items()})
        rig = TimedRig(radios, LinkSettings(), pool)
        rig.cpu_s = Counter()
        rig.trade(list(SLOTS.values()), 50_000)  # loads the compiled code
        for name, shape in SLOTS.items():
            rig.cpu_s.clear()
            before_s = {node: radio.status()["cpu_s"] for node, radio in radios.items()}
            start = radios[1].now()
            rig.trade([shape], STREAM_BYTES)
            streamed_s = (radios[1].now() - start) / settings.sample_rate_hz
            for node, part in ((1, "sender"), (3, "listener")):
                streams = (radios[node].status()["cpu_s"] - before_s[node]) / streamed_s
                modem = rig.cpu_s[node] / streamed_s
                print(f"{name + ', ' + part:30}{streams:9.1%}{modem:9.1%}{streams + modem:9.1%}")


def measure_realtime() -> None:
    columns = ("exact", "airtime", "idle", "wall", "late", "restarts")
    print(f"\n{'real time, 2 units, 1 MS/s':30}" + "".join(f"{name:>9}" for name in columns))
    with emulated(2, "--realtime") as uris, tempfile.TemporaryDirectory() as folder:
        records = Path(folder, "records")
        write_sort_records(records, REALTIME_INPUT_BYTES)
        for lead_time_s in REALTIME_LEADS_S:
            pluto = {"uris": uris, "frequency_hz": FREQUENCY_HZ, "sample_rate_hz": 1e6}
            try:
                row = sort_in_real_time(records, pluto | {"lead_time_s": lead_time_s})
            except hcmr_app.RunFailed as error:
                row = f"   failed: {error}"
            print(f"{f'lead time {1e3 * lead_time_s:g} ms':30}{row}")


def sort_in_real_time(records: Path, pluto: dict[str, object]) -> str:
    out = records.with_name("sorted")
    cluster = {"scheme": "mr", "speeds": "1,1", "redundancy": 1}
    result = hcmr_app.run(
        "sort", [records], out=out, overwrite=True, radio="pluto", pluto=pluto, **cluster
    )
    expected = b"".join(sorted(records.read_bytes().splitlines(keepends=True)))
    exact = b"".join(Path(part).read_bytes() for part in result.parts) == expected
    report = result.report
    times_s = (report["airtime_s"], report["airtime_parts_s"]["idle"], report["wall_s"]["shuffle"])
    restarts = sum(unit["restarts"] for unit in report["plutos"].values())
    return (
        f"{exact!s:>9}"
        + "".join(f"{time_s:7.2f} s" for time_s in times_s)
        + f"{report['measurements']['late_rounds']:9}{restarts:9}"
    )


if __name__ == "__main__":
    measure_load()
    measure_realtime()
