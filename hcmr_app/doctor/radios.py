"""The stages that bring up a set of radios of any make, from each unit alone to a null."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Any

import msgspec

from hcmr_app.doctor.findings import Check, Finding, Verdict, examine
from hcmr_app.doctor.flaws import measure_flaws
from hcmr_app.doctor.rig import Rig
from hcmr_app.doctor.twin import save_twin, twin_settings
from hcmr_app.runtime.backend import Backend
from hcmr_app.runtime.nodes.start import started_nodes
from hcmr_app.settings import Settings
from mac.slots import SlotShape, StreamShape
from phy.errors import RunFailed
from phy.radio.interface import RadioInfo
from phy.radio.measured import MeasuredChannel

LOWEST_SNR_DB = 3.0  # the slowest MCS needs about this much
WEAKEST_ANTENNA_DB = 20.0  # under the unit's other; fading seldom does that to all its links
WORST_TIMING_SAMPLES = 0.5
WORST_PHASE_DEG = 10.0  # which leaves a null about 15 dB deep
SHALLOWEST_NULL_DB = 12.0
LEAST_DELIVERED = 0.5  # at the first try, while rate control is still settling
TRACKING_SLOTS = 100
TRIAL_SLOTS = 24
SHARED_REFERENCE = (
    "Use --scheme nullfree, which needs no steady phase, or feed every unit from one reference "
    "clock for zero-forcing."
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


def examine_radios(settings: Settings, count: int, twin: Path | None = None) -> Generator[Finding]:
    """Close the iterator to mute the units. `twin` is where to save what was measured."""
    with ExitStack() as opened:
        bench = Bench(Backend(settings), count, opened)
        # Each has a name, a check, the units that it needs, and its verdict if it goes wrong.
        stages: list[tuple[str, Check, int, Verdict]] = [
            ("units", bench.open_units, 1, "failed"),
            *((name, check, 1, "failed") for name, check in bench.own_checks.items()),
            ("links", bench.sound_links, 2, "failed"),
            ("timing", bench.track_timing, 2, "failed"),
            ("phase stability", bench.track_phase, 2, "warning"),
            ("two transmitters", bench.subtract, 4, "warning"),
            ("null", bench.null, 4, "warning"),
            ("schemes", bench.list_schemes, 2, "failed"),
        ]
        if twin:
            stages.append(("twin", partial(bench.save_twin, twin), 2, "failed"))
        blocker = None
        for stage, check, units_needed, otherwise in stages:
            if blocker or count < units_needed:
                needed = f"the stage '{blocker}'" if blocker else f"{units_needed} units"
                finding = Finding(stage, "skipped", (f"needs {needed}",))
            else:
                finding = examine(stage, check, otherwise)
                if otherwise == "warning" and bench.rig.network.last_words:
                    finding = finding._replace(verdict="failed")
            bench.verdicts[stage] = finding.verdict
            blocker = stage if finding.verdict == "failed" else blocker
            yield finding
        if bench.verdicts["units"] == "ok" and (notes := bench.notes()):
            yield Finding("notes", "ok", tuple(notes))


class Bench:
    """Its checks are the stages that any radio has."""

    rig: Rig

    def __init__(self, backend: Backend, count: int, opened: ExitStack) -> None:
        self._backend, self._opened, self.nodes = backend, opened, range(1, count + 1)
        self.own_checks = backend.radio_checks(lambda *call: self.rig.ask(*call))
        self._check_units = self.own_checks.pop("units", None)
        self.verdicts: dict[str, Verdict] = {}

    def open_units(self) -> Iterator[str]:
        backend, count = self._backend, len(self.nodes)
        self._medium = self._opened.enter_context(backend.open_medium(count))
        network = self._opened.enter_context(started_nodes(backend.settings, count, self._medium))
        self.rig = Rig(network, count, backend)
        self._infos: dict[int, RadioInfo] = self.rig.ask("__getattribute__", "info")
        rate_hz, carrier_hz, *_ = self._infos[1]
        yield f"{count} of {backend.plugin}, at {rate_hz / 1e6:g} MS/s on {carrier_hz / 1e6:g} MHz"
        self._antennas = {node: info.antennas for node, info in self._infos.items()}
        if max(self._antennas.values()) > 1:
            yield f"antennas: {_listed(self._antennas, 'd')}"
        yield from self._check_units() if self._check_units else ()

    def notes(self) -> list[str]:
        return self._backend.describe(self._medium, self.rig.ask)["notes"]

    def sound_links(self) -> Iterator[str]:
        self.rig.link.prepare()
        self.rig.ask("now")
        measured = self.rig.link.measurements()
        lead, snrs_db = measured["lead"], measured["link_snr_db"]
        offsets_hz = self._by_clock("offset_hz")
        yield "SNR in dB from " + "".join(f"{node:6}" for node in self.nodes)
        for node, row in enumerate(snrs_db, 1):
            cells = "".join(f"{'-':>6}" if snr is None else f"{snr:6.1f}" for snr in row)
            offset = f"   hears {lead} at {offsets_hz[node]:+} Hz" if node in offsets_hz else ""
            yield f"{f'at {node}':>14} {cells}{offset}"
        weak = [
            f"{sender}→{listener}"
            for sender, listener in permutations(self.nodes, 2)
            if (snrs_db[listener - 1][sender - 1] or 0) < LOWEST_SNR_DB
        ]
        if loose := [*loose_antennas(measured.get("channel"), self._antennas)]:
            raise RunFailed(
                f"{'; '.join(loose)}. Check the leads, which on a Pluto are inside the case."
            )
        if weak:
            raise RunFailed(
                f"These links are under {LOWEST_SNR_DB:g} dB: {', '.join(weak)}. Check the "
                "antennas or cables, move the units closer, or raise the transmit gain."
            )

    def track_timing(self) -> Iterator[str]:
        shapes = [
            (StreamShape((sender,), (to,), ()),) for sender, to in permutations(self.nodes, 2)
        ]
        delivered = self.rig.trade(shapes * -(-TRACKING_SLOTS // len(shapes)))
        errors = self._by_clock("timing_error_samples")
        yield f"rms error in samples: {_listed(errors, '.3f')}"
        line = "{late_rounds} late rounds; synchronisations: {synchronisations}"
        yield f"{delivered:.0%} delivered; {line.format(**self.rig.link.measurements())}"
        worst = max(errors.values(), default=WORST_TIMING_SAMPLES)
        if delivered < LEAST_DELIVERED or worst >= WORST_TIMING_SAMPLES:
            raise RunFailed(
                "The units do not keep time. Lower the sample rate, raise the lead time, or put "
                "fewer units on each host."
            )

    def track_phase(self) -> Iterator[str]:
        errors = self._by_clock("phase_error_deg")
        yield f"rms error in degrees: {_listed(errors, '.1f')}"
        if max(errors.values()) > WORST_PHASE_DEG:
            raise RunFailed(f"The carriers' phases cannot be predicted. {SHARED_REFERENCE}")

    def subtract(self) -> Iterator[str]:
        shapes = [
            (StreamShape((a,), (c,), ()), StreamShape((b,), (d,), ()))
            for a, b, c, d in self._quartets()
        ]
        delivered, _ = yield from self._try(shapes, "cancellation_depth_db", "subtraction")
        if delivered < LEAST_DELIVERED:
            raise RunFailed(
                "A listener cannot subtract the stream that it knows. Space the units evenly, "
                "and lower the transmit gain if they are close."
            )

    def null(self) -> Iterator[str]:
        shapes = [
            (StreamShape((a, b), (c,), (d,)), StreamShape((a, b), (d,), (c,)))
            for a, b, c, d in self._quartets()
        ]
        delivered, depth_db = yield from self._try(shapes, "null_depth_db", "null")
        if not self.rig.link.coherent or depth_db < SHALLOWEST_NULL_DB:
            raise RunFailed(f"Two senders cannot hold a null. {SHARED_REFERENCE}")
        if delivered < LEAST_DELIVERED:
            raise RunFailed("Slots with nulls lose data. Keep the room still, and raise the SNR.")

    def list_schemes(self) -> Iterator[str]:
        for names, (units_needed, stages) in SCHEME_NEEDS.items():
            verdicts = {stage: self.verdicts[stage] for stage in stages}
            if len(self.nodes) < units_needed:
                yield f"{names}: no gain with under {units_needed} units"
            elif failed := [repr(stage) for stage in stages if verdicts[stage] == "warning"]:
                yield f"{names}: needs {', '.join(failed)}"
            elif "skipped" in verdicts.values():
                yield f"{names}: subtraction is untested, since that needs four units"
            else:
                yield f"{names}: supported"

    def save_twin(self, path: Path) -> Iterator[str]:
        measured = self.rig.link.measurements()
        info = max(self._infos.values(), key=lambda info: info.lead_samples)
        flaws = measure_flaws(self.rig, measured["lead"], info)
        twin = twin_settings(info, measured["channel"], *flaws)
        save_twin(path, twin)
        yield (
            "jitter {jitter_deg:.2f}°, phase walk {phase_walk_deg:.2f}° in 1 ms, frequency walk "
            "{frequency_walk_hz:.2f} Hz in 25 ms, distortion {transmit_evm_db:.0f} dB"
        ).format(**twin["channel"])
        yield f"saved as {path}"

    def _by_clock(self, name: str) -> dict[int, float]:
        return {clock["node"]: clock[name] for clock in self.rig.link.measurements()["clocks"]}

    def _quartets(self) -> list[list[int]]:
        """Two senders and two listeners, with every unit taking each part in turn."""
        count = len(self.nodes)
        return [[(first + k) % count + 1 for k in range(4)] for first in range(TRIAL_SLOTS)]

    def _try(
        self, shapes: list[tuple[StreamShape, StreamShape]], name: str, label: str
    ) -> Generator[str, None, tuple[float, float]]:
        """Send the slots that the MAC expects to work. Return the share delivered, and a depth."""
        rates = self.rig.link.rates(shapes)
        usable: list[SlotShape] = [s for s, rate in zip(shapes, rates, strict=True) if rate.all()]
        delivered = self.rig.trade(usable) if usable else 0.0
        depth = self.rig.link.measurements()[name]
        measure = f"; {label} {depth['median']:.1f} dB deep (median)" if depth else ""
        yield f"{delivered:.0%} of {len(usable)} slots delivered{measure}"
        return delivered, depth["median"] if depth else 0.0


def loose_antennas(channel: dict[str, Any] | None, counts: dict[int, int]) -> Iterator[str]:
    """Name each antenna that sends or hears far less than its unit's best, over all its links."""
    links = msgspec.convert(channel, MeasuredChannel).links if channel else []
    for end, verb in (("sender", "sends"), ("listener", "hears")):
        powers = {node: [0.0] * count for node, count in counts.items()}
        for link in links:
            powers[getattr(link, end)][getattr(link, f"{end}_antenna") - 1] += link.snr
        for node, own in powers.items():
            for antenna, power in enumerate(own, 1):
                if power < max(own) * 10 ** (-WEAKEST_ANTENNA_DB / 10):
                    yield f"Antenna {antenna} of unit {node} {verb} next to nothing"


def _listed(values: Mapping[int, float], style: str) -> str:
    return ", ".join(f"{node}: {value:{style}}" for node, value in values.items())
