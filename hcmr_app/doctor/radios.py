"""The stages that bring up a set of Plutos, from each unit alone to a null."""

from collections.abc import Callable, Generator
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from functools import cached_property, partial
from itertools import permutations
from pathlib import Path
from statistics import median
from typing import Any

from hcmr_app.doctor.findings import Finding, examine
from hcmr_app.doctor.rig import Rig
from hcmr_app.doctor.twin import save_twin, twin_settings
from hcmr_app.doctor.wander import measure_wander
from hcmr_app.settings import Settings
from mac.slots import SlotShape, StreamShape
from phy.errors import RunFailed
from phy.radio.pluto import advice
from phy.radio.pluto.bring_up import Statuses, check_distinct, level, trim
from phy.radio.pluto.hosted import HostedRadio
from phy.radio.pluto.settings import MIN_SAMPLE_RATE_HZ

RATE_STEP = 0.8  # between the rates at which the cables are tried
LOWEST_SNR_DB = 3.0  # the slowest MCS needs about this much
WORST_TIMING_SAMPLES = 0.5
WORST_PHASE_DEG = 10.0  # which leaves a null about 15 dB deep
SHALLOWEST_NULL_DB = 12.0
LEAST_DELIVERED = 0.5  # at the first try, while rate control is still settling
TRACKING_SLOTS = 100
TRIAL_SLOTS = 24
SHARED_REFERENCE = (
    "Use --scheme nullfree, which needs no steady phase, or feed every unit from one 40 MHz "
    "reference for zero-forcing."
)
# The least number of units for each scheme's gain, and the stages that it relies on.
SCHEME_NEEDS = {
    "mr, uncoded": (2, ()),
    "cmr": (3, ()),
    "nullfree": (3, ("two transmitters",)),
    "adaptive": (3, ("two transmitters",)),  # which uses nulls only where they hold
    "zf": (4, ("phase stability", "null")),
    "hcmr, packed": (4, ("two transmitters", "phase stability", "null")),
}


def examine_radios(settings: Settings, twin: Path | None = None) -> Generator[Finding]:
    """Close the iterator to mute the units. `twin` is where to save what was measured."""
    unit_count = len(settings.pluto.uris)
    with ThreadPoolExecutor(unit_count) as pool, ExitStack() as radios:
        bench = Bench(settings, pool, radios)
        # Each has a name, a check, the units that it needs, and whether all later ones need it.
        stages: list[tuple[str, Callable[[list[str]], None], int, bool]] = [
            ("units", bench.open_units, 1, True),
            ("cables", bench.try_rates, 1, True),
            ("carriers", bench.trim_carriers, 2, True),
            ("self-reception", bench.start_streams, 1, True),
            ("levels", bench.set_levels, 2, False),
            ("links", bench.sound_links, 2, True),
            ("timing", bench.track_timing, 2, True),
            ("phase stability", bench.track_phase, 2, False),
            ("two transmitters", bench.subtract, 4, False),
            ("null", bench.null, 4, False),
            ("schemes", bench.list_schemes, 2, False),
        ]
        if twin:
            stages.append(("twin", partial(bench.save_twin, twin), 2, False))
        blocker = None
        for stage, check, units_needed, is_foundation in stages:
            if blocker:
                yield Finding(stage, "skipped", (f"needs the stage '{blocker}'",))
            elif unit_count < units_needed:
                yield Finding(stage, "skipped", (f"needs {units_needed} units",))
            else:
                finding = examine(stage, check)
                if finding.error:
                    bench.failed.append(stage)
                    blocker = stage if is_foundation else None
                yield finding


class Bench:
    """Each public method is a stage. It adds what it measures to `lines`."""

    def __init__(self, settings: Settings, pool: Executor, opened: ExitStack) -> None:
        self.settings, self._pool, self._opened = settings, pool, opened
        self.radios: dict[int, HostedRadio] = {}
        self.failed: list[str] = []  # stages

    @cached_property
    def _rig(self) -> Rig:
        return Rig(self.radios, self.settings.link, self._pool)

    def _prepare(self, step: str = "identify", *arguments: Any) -> Statuses:
        steps = [self._pool.submit(r.prepare, step, *arguments) for r in self.radios.values()]
        wait(steps)  # so that no unit is still busy when another's failure is raised
        return {node: one.result() for node, one in zip(self.radios, steps, strict=True)}

    def open_units(self, lines: list[str]) -> None:
        for node in range(1, len(self.settings.pluto.uris) + 1):
            radio = self._opened.enter_context(closing(HostedRadio(self.settings.pluto, node)))
            self.radios[node], status = radio, radio.status()
            line = "{node}: {uri}, {model}, serial {serial}, firmware {firmware}"
            lines.append(line.format(node=node, **status))
            if status["corrected"]:
                lines.append(f"   set right: {'; '.join(status['corrected'])}")
        lines.append(advice.LEFT_MUTED)
        check_distinct(self._prepare())

    def try_rates(self, lines: list[str]) -> None:
        """Find the highest rate that all units stream at once, with their transmitters off."""
        pluto = self.settings.pluto
        wanted_hz, highest_hz = round(pluto.sample_rate_hz), pluto.link_limit_sps / 2
        rates_hz = {wanted_hz, round(MIN_SAMPLE_RATE_HZ)}
        while highest_hz > MIN_SAMPLE_RATE_HZ:
            rates_hz.add(int(highest_hz // 1e5 * 1e5))
            highest_hz *= RATE_STEP
        for rate_hz in sorted((hz for hz in rates_hz if hz >= MIN_SAMPLE_RATE_HZ), reverse=True):
            statuses = self._prepare("try_rate", rate_hz)
            self._prepare("end_rate_trial")
            slow = [str(node) for node, status in statuses.items() if not status["carries_rate"]]
            verdict = f"samples lost at {', '.join(slow)}" if slow else "no samples lost"
            lines.append(f"{rate_hz / 1e6:g} MS/s both ways: {verdict}")
            if not slow:
                break
        if slow or rate_hz < wanted_hz:
            lower = "" if slow else f"Set pluto.sample_rate_hz to {rate_hz} or less. "
            raise RunFailed(
                f"The bench cannot carry {wanted_hz / 1e6:g} MS/s. {lower}It may help to raise "
                "pluto.lead_time_s, or to put fewer units on each USB controller."
            )

    def trim_carriers(self, lines: list[str]) -> None:
        for node, status in trim(self._prepare, self._prepare()).items():
            error_ppm, found = status["carrier_ppm"], f"xo_correction {status['xo_correction_hz']}"
            if error_ppm is None:
                lines.append(f"{node}: {found}; not trimmed")
            else:
                moved = f"moved by {status['trim_ppm']:+.2f} ppm"
                lines.append(f"{node}: {found}; {error_ppm:+.2f} ppm from unit 1; {moved}")

    def start_streams(self, lines: list[str]) -> None:
        for node, radio in self.radios.items():
            status = radio.prepare("start")
            how = "loudly" if status["marker_clipped"] else f"at {status['marker_snr_db']:.0f} dB"
            lines.append(f"{node}: hears itself {how}, offset {status['offset_samples']} samples")

    def set_levels(self, lines: list[str]) -> None:
        statuses = level(self._prepare)
        for node, status in statuses.items():
            line = "{node}: gain {rx_gain_db:g} dB, the others at {others_level_dbfs:.0f} dBFS"
            lines.append(line.format(node=node, **status))
        if problems := list(filter(None, map(advice.clipping, statuses.values()))):
            lines += problems[1:]
            raise RunFailed(problems[0])

    def sound_links(self, lines: list[str]) -> None:
        self._rig.link.prepare()
        measured = self._rig.link.measurements()
        lead = measured["lead"]
        offsets_hz = {lead: 0} | {clock["node"]: clock["offset_hz"] for clock in measured["clocks"]}
        lines.append("SNR in dB from " + "".join(f"{node:6}" for node in self.radios))
        for node, row in enumerate(measured["link_snr_db"], 1):
            cells = "".join(f"{'-':>6}" if snr is None else f"{snr:6.1f}" for snr in row)
            offset = f"   hears {lead} at {offsets_hz[node]:+} Hz" if node in offsets_hz else ""
            lines.append(f"{f'at {node}':>14} {cells}{offset * (node != lead)}")
        weak = [
            f"{sender}→{listener}"
            for sender, listener in permutations(self.radios, 2)
            if (measured["link_snr_db"][listener - 1][sender - 1] or 0) < LOWEST_SNR_DB
        ]
        if weak:
            raise RunFailed(
                f"These links are under {LOWEST_SNR_DB:g} dB: {', '.join(weak)}. Check the "
                "antennas or cables, move the units closer, or raise pluto.tx_gain_db."
            )

    def track_timing(self, lines: list[str]) -> None:
        pairs = list(permutations(self.radios, 2))
        shapes = [(StreamShape((sender,), (to,), ()),) for sender, to in pairs]
        delivered = self._rig.trade(shapes * -(-TRACKING_SLOTS // len(shapes)))
        errors = self._clock_errors("timing_error_samples")
        restarts = sum(radio.status()["restarts"] for radio in self.radios.values())
        late = self._rig.link.measurements()["late_rounds"]
        lines.append(f"rms error in samples: {_by_node(errors, '.3f')}")
        lines.append(f"{delivered:.0%} delivered; {late} late rounds; {restarts} stream restarts")
        worst = max(errors.values(), default=WORST_TIMING_SAMPLES)
        if delivered < LEAST_DELIVERED or worst >= WORST_TIMING_SAMPLES:
            raise RunFailed(
                "The units do not keep time. Lower pluto.sample_rate_hz, raise "
                "pluto.lead_time_s, or put fewer units on each USB controller."
            )

    def track_phase(self, lines: list[str]) -> None:
        errors = self._clock_errors("phase_error_deg")
        lines.append(f"rms error in degrees: {_by_node(errors, '.1f')}")
        if max(errors.values()) > WORST_PHASE_DEG:
            raise RunFailed(f"The carriers' phases cannot be predicted. {SHARED_REFERENCE}")

    def subtract(self, lines: list[str]) -> None:
        shapes = [
            (StreamShape((a,), (c,), ()), StreamShape((b,), (d,), ()))
            for a, b, c, d in self._quartets()
        ]
        delivered, _ = self._try(shapes, "cancellation_depth_db", "subtraction", lines)
        if delivered < LEAST_DELIVERED:
            raise RunFailed(
                "A listener cannot subtract the stream that it knows. Space the units evenly, "
                "and lower pluto.tx_gain_db if they are close."
            )

    def null(self, lines: list[str]) -> None:
        shapes = [
            (StreamShape((a, b), (c,), (d,)), StreamShape((a, b), (d,), (c,)))
            for a, b, c, d in self._quartets()
        ]
        delivered, depth_db = self._try(shapes, "null_depth_db", "null", lines)
        if not self._rig.link.coherent or depth_db < SHALLOWEST_NULL_DB:
            raise RunFailed(f"Two senders cannot hold a null. {SHARED_REFERENCE}")
        if delivered < LEAST_DELIVERED:
            raise RunFailed("Slots with nulls lose data. Keep the room still, and raise the SNR.")

    def list_schemes(self, lines: list[str]) -> None:
        for names, (units_needed, stages) in SCHEME_NEEDS.items():
            failed = [f"'{stage}'" for stage in stages if stage in self.failed]
            if len(self.radios) < units_needed:
                lines.append(f"{names}: no gain with under {units_needed} units")
            else:
                lines.append(
                    f"{names}: " + (f"needs {', '.join(failed)}" if failed else "supported")
                )

    def save_twin(self, path: Path, lines: list[str]) -> None:
        measured = self._rig.link.measurements()
        wander = measure_wander(self.radios, measured["lead"], self._pool)
        distortion = median(r.prepare("hear_self")["distortion"] for r in self.radios.values())
        twin = twin_settings(self.radios[1].info, measured["channel"], wander, distortion)
        save_twin(path, twin)
        line = (
            "jitter {jitter_deg:.2f}°, phase walk {phase_walk_deg:.2f}° in 1 ms, frequency walk "
            "{frequency_walk_hz:.2f} Hz in 25 ms, distortion {transmit_evm_db:.0f} dB"
        )
        lines += [line.format(**twin["channel"]), f"saved as {path}"]

    def _clock_errors(self, name: str) -> dict[int, float]:
        return {clock["node"]: clock[name] for clock in self._rig.link.measurements()["clocks"]}

    def _quartets(self) -> list[list[int]]:
        """Two senders and two listeners, with every unit taking each part in turn."""
        count = len(self.radios)
        return [[(first + k) % count + 1 for k in range(4)] for first in range(TRIAL_SLOTS)]

    def _try(
        self, shapes: list[tuple[StreamShape, StreamShape]], name: str, label: str, lines: list[str]
    ) -> tuple[float, float]:
        """Send the slots that the MAC expects to work. Give the share delivered, and a depth."""
        rates = self._rig.link.rates(shapes)
        usable: list[SlotShape] = [s for s, rate in zip(shapes, rates, strict=True) if rate.all()]
        delivered = self._rig.trade(usable) if usable else 0.0
        depth = self._rig.link.measurements()[name]
        measure = f"; {label} {depth['median']:.1f} dB deep (median)" if depth else ""
        lines.append(f"{delivered:.0%} of {len(usable)} slots delivered{measure}")
        return delivered, depth["median"] if depth else 0.0


def _by_node(values: dict[int, float], style: str) -> str:
    return ", ".join(f"{node}: {value:{style}}" for node, value in values.items())
