"""Figures for emulated Plutos. --tables chooses among:

load      one node's CPU time for each second of streaming at 2 MS/s, without the emulator's
realtime  a job on two units against the wall clock, at 1 MS/s
waves     total time on three units against the wall clock, with a map as long as the shuffle
coupling  measured SNR and airtime with filters and a loud own signal, and without
twin      goodput on the doctor's twin, and on the units themselves
gain      `nullfree` over `uncoded` on seven free-running units
channels  `nullfree` on seven units with one channel and two, at one rate and at one load on USB
preset    `nullfree`'s goodput on the simulated `pluto-free` preset
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from msgspec.structs import replace

import hcmr_app
from hcmr_app import ByteStage, JobInput
from hcmr_app.doctor.rig import Rig
from hcmr_app.generate import write_sort_records
from hcmr_app.jobs import sort as sort_job
from hcmr_app.runtime.backend import Backend
from hcmr_app.runtime.nodes import local
from hcmr_app.runtime.nodes.start import started_nodes
from hcmr_app.settings import settings_from
from mac.control import Command
from mac.slots import SlotShape, StreamShape
from phy.radio.pluto.settings import PlutoSettings
from phy.radio.scenario import draw_scenario
from phy.radio.settings import PRESETS

HCMR = (sys.executable, "-m", "hcmr_app")
FREE = "--preset=pluto-free"
FREQUENCY_HZ = 915e6
STREAM_BYTES = 2_000_000
CLUSTERS = {
    2: {"scheme": "mr", "speeds": "1,1", "redundancy": 1},
    3: {"scheme": "nullfree", "speeds": "1,1,1", "redundancy": 2},
    7: {"scheme": "nullfree"},
}
WAVES = 6
REALTIME_LEADS_S = (0.025, 0.025, 0.1)
SLOTS: dict[str, SlotShape] = {
    "one link": (StreamShape((1,), (3,), ()),),
    "two transmitters": (StreamShape((1,), (3,), ()), StreamShape((2,), (4,), ())),
    "zero-forcing": (StreamShape((1, 2), (3,), (4,)), StreamShape((1, 2), (4,), (3,))),
}


class ReadCpuTime(Command[float], frozen=True):
    """Each node has a thread of its own."""

    def run(self, station: Any) -> float:
        return time.thread_time()


@contextmanager
def emulated(units: int, seed: int, *options: str) -> Iterator[tuple[str, ...]]:
    command = [*HCMR, "emulate", f"--nodes={units}", f"--seed={seed}"]
    with subprocess.Popen(
        [*command, *options], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as emulator:
        try:
            yield tuple(emulator.stdout.readline().strip() for _ in range(units))
        finally:
            emulator.terminate()


def measure_load(seed: int) -> None:
    print(f"{'share of a core at 2 MS/s':30}{'streams':>9}{'modem':>9}{'total':>9}")
    with emulated(4, seed) as uris:
        pluto = {"uris": uris, "frequency_hz": FREQUENCY_HZ, "sample_rate_hz": 2e6}
        backend = Backend(settings_from({"radio": "pluto", "pluto": pluto}))
        with started_nodes(backend.settings, 4, None) as network:
            rig = Rig(network, 4, backend)
            backend.bring_up(rig.ask)
            rig.trade(list(SLOTS.values()), 50_000)  # loads the compiled code
            for name, shape in SLOTS.items():
                start, before_s = rig.ask("now")[1], cpu_times_s(rig)
                rig.trade([shape], STREAM_BYTES)
                shares = (cpu_times_s(rig) - before_s) * 2e6 / (rig.ask("now")[1] - start)
                for node, part in ((1, "sender"), (3, "listener")):
                    cells = (
                        f"{share:9.1%}" for share in (*shares[node - 1], shares[node - 1].sum())
                    )
                    print(f"{name + ', ' + part:30}{''.join(cells)}")


def cpu_times_s(rig: Rig) -> np.ndarray:
    """[node, (streams, modem)]"""
    statuses, modems_s = rig.ask("status"), rig.call(dict.fromkeys(rig.nodes, ReadCpuTime()))
    return np.array([(statuses[node]["cpu_s"], modems_s[node]) for node in rig.nodes])


def sort(size_bytes: int, job: Any = "sort", **settings: Any) -> dict[str, Any]:
    """Sort so many bytes, check the result, and give the report."""
    with tempfile.TemporaryDirectory() as folder:
        records = Path(folder, "records")
        write_sort_records(records, size_bytes)
        result = hcmr_app.run(job, [records], Path(folder, "out"), **{"processes": 1} | settings)
        expected = b"".join(sorted(records.read_bytes().splitlines(keepends=True)))
        assert b"".join(Path(part).read_bytes() for part in result.parts) == expected
        return dict(result.report)


def sort_on(uris: tuple[str, ...], size_bytes: int, **settings: Any) -> dict[str, Any]:
    units = {"radio": "pluto", "uri": uris, "frequency": FREQUENCY_HZ}
    return sort(size_bytes, **units | CLUSTERS[len(uris)] | settings)


def describe(report: dict[str, Any]) -> str:
    idle = report["airtime_parts_s"]["idle"] / report["airtime_s"]
    return f"{report['bits_per_sample']:.2f} bits a sample, {idle:.0%} idle"


def measure_realtime(seed: int) -> None:
    with emulated(2, seed, "--realtime") as uris:
        for lead_time_s in REALTIME_LEADS_S:
            try:
                report = sort_on(uris, 2_000_000, pluto={"lead_time_s": lead_time_s})
                restarts = sum(unit["restarts"] for unit in report["plutos"].values())
                row = (
                    f"{describe(report)}; {report['wall_s']['shuffle']:.2f} s of wall time, "
                    f"{report['measurements']['late_rounds']} late rounds, {restarts} restarts"
                )
            except hcmr_app.RunFailed as error:
                row = f"failed: {error}"
            print(f"real time, lead time {1e3 * lead_time_s:g} ms: {row}")


def slow_sort(data: JobInput, map_s_per_byte: float) -> Iterator[ByteStage]:
    """Its map sleeps, as if each node had a core of its own beside the emulator's."""
    (stage,) = sort_job.stages(data)

    def split(lines: list[bytes]) -> list[bytes]:
        time.sleep(map_s_per_byte * sum(map(len, lines)))
        return stage.split(lines)

    yield ByteStage(split, stage.merge)


def measure_waves(seed: int) -> None:
    size_bytes, pluto = 8_000_000, {"lead_time_s": 0.05, "sample_rate_hz": 6e5}
    local.POOL_INPUT_BYTES = 0  # so that the nodes map side by side with one wave too
    job = SimpleNamespace(stages=slow_sort, input_format="bytes")
    with emulated(3, seed, FREE, "--realtime") as uris:

        def total_time_s(waves: int, map_s: float) -> dict[str, float]:
            params = {"map_s_per_byte": map_s / (size_bytes * 2 / 3)}
            options = {"waves": waves, "params": params, "pluto": pluto, "processes": 3}
            report = sort_on(uris, size_bytes, job=job, **options)
            restarts = sum(unit["restarts"] for unit in report["plutos"].values())
            terms = ", ".join(f"{name} {s:.2f}" for name, s in report["total_time_s"].items())
            late = report["measurements"]["late_rounds"]
            print(f"  waves = {waves}: {terms} s; {late} late rounds, {restarts} restarts")
            return report["total_time_s"]

        shuffle_s = total_time_s(1, 0)["shuffle"]  # this run also loads the compiled code
        one, many = (total_time_s(waves, shuffle_s)["total"] for waves in (1, WAVES))
    print(f"seed {seed}: {WAVES} waves shorten the job by {1 - many / one:.0%}")


def measure_coupling(seed: int) -> None:
    # A faded link's power depends on the band, so the truth is taken at the units' rate.
    room = replace(PRESETS["pluto-free"], sample_rate_hz=PlutoSettings().sample_rate_hz)
    for units, size_bytes in ((2, 600_000), (7, 4_000_000)):
        links = draw_scenario(room, units, seed).links
        for name, options in (("plain", ("--coupling=0", "--no-filters")), ("hard", ())):
            with emulated(units, seed, FREE, *options) as uris:
                report = sort_on(uris, size_bytes)
            errors_db = [
                measured_db - room.snr_db - 10 * math.log10(links[m, k].power)
                for k, row in enumerate(report["measurements"]["link_snr_db"], 1)
                for m, measured_db in enumerate(row, 1)
                if m != k
            ]
            print(
                f"{units} {name} units, seed {seed}: SNR {min(errors_db):+.1f} to "
                f"{max(errors_db):+.1f} dB from the truth, airtime {report['airtime_s']:.3f} s"
            )


def measure_twin(seed: int) -> None:
    for units, size_bytes in ((3, 2_000_000), (7, 4_000_000)):
        with emulated(units, seed, FREE) as uris, tempfile.TemporaryDirectory() as folder:
            twin = Path(folder, "lab.toml")
            options = [f"--frequency={FREQUENCY_HZ}", *(f"--uri={uri}" for uri in uris)]
            subprocess.run([*HCMR, "doctor", f"--save={twin}", *options], capture_output=True)
            real = sort_on(uris, size_bytes)["bits_per_sample"]
            predicted = sort(size_bytes, config=twin, **CLUSTERS[units])["bits_per_sample"]
        print(
            f"{units} units, seed {seed}: {real:.2f} bits a sample; "
            f"the twin predicts {predicted:.2f} ({predicted / real - 1:+.1%})"
        )


def measure_gain(seed: int) -> None:
    with emulated(7, seed, FREE) as uris:
        run = partial(sort_on, uris, 20_000_000)
        coded, uncoded = run(scheme="nullfree"), run(scheme="uncoded")
    print(
        f"seed {seed}: gain {uncoded['airtime_s'] / coded['airtime_s']:.2f}; "
        f"nullfree {describe(coded)}; uncoded {describe(uncoded)}"
    )


def measure_channels(seed: int) -> None:
    bits = {}
    for antennas, rate_hz in ((1, 1e6), (2, 1e6), (1, 2e6)):
        with emulated(7, seed, FREE, f"--antennas={antennas}") as uris:
            pluto = {"antennas": antennas, "sample_rate_hz": rate_hz}
            report = sort_on(uris, 8_000_000, pluto=pluto)
        bits[antennas, rate_hz] = report["bits_per_sample"]
        print(
            f"  {antennas} at {rate_hz / 1e6:g} MS/s: {describe(report)}, "
            f"{report['bits_per_sample'] * rate_hz / 1e6:.1f} Mbit/s"
        )
    print(
        f"seed {seed}: two channels carry {bits[2, 1e6] / bits[1, 1e6]:.2f} times the bits a "
        f"sample, and {bits[2, 1e6] / 2 / bits[1, 2e6]:.2f} times the bits a second at equal load"
    )


def measure_preset(seed: int) -> None:
    report = sort(20_000_000, scheme="nullfree", preset="pluto-free", seed=seed)
    print(f"pluto-free, seed {seed}: {describe(report)}, {report['waveform']}")


if __name__ == "__main__":
    tables = {n.removeprefix("measure_"): f for n, f in vars().items() if n.startswith("measure_")}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--tables", nargs="+", choices=tables, default=["load", "realtime"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    arguments = parser.parse_args()
    for table in arguments.tables:
        for seed in arguments.seeds:
            tables[table](seed)
