"""What a run's page says in words: where the time went, and why its gain is less than theory's."""

import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from hcmr_app.experiments.cases import Model
from hcmr_app.experiments.points import mcs_times_s
from hcmr_app.experiments.reports.page import FLATTERY, NOTABLE_SHARE, duration
from hcmr_app.storage.report import Report
from mac.schemes import packed
from phy.coding.mcs import MCS_TABLE

BITS = {mcs.name: float(mcs.bits_per_symbol * mcs.code_rate) for mcs in MCS_TABLE}  # a cell
ADVICE = {
    "padding": "A slot lasts as long as its longest stream; adaptive sizes streams by their rates.",
    "training": "Beacons, sounding and each burst's training weigh less in a larger job.",
    "control": "Schedules, feedback and acknowledgements weigh less in a larger job, or with "
    "fewer slots.",
    "retransmission": "A higher link.rate_margin_db trades rate for fewer lost blocks.",
    "idle": "The air waited for the radios' lead time, or for feedback.",
}
COMBINER = "the combiner, which merges less in this scheme's many chunks than in uncoded's few"
RATES = "its streams' rates, which are lower than a lone sender's"
LISTENERS = "its slots, which served fewer listeners than planned"


def findings(report: Report) -> Iterator[str]:
    """Say where the time went, most first."""
    total_s, air = report["airtime_s"], report["measurements"]
    if not total_s or not report["delivered_bytes"]:
        yield "No intermediate bytes had to be sent."
        return
    if diagnosis := air.get("diagnosis"):
        yield f"The link was slowed by {diagnosis['cause']}: {diagnosis['advice']}"
    if not report["coherent"]:
        yield "The senders could not hold their phases, so zero-forcing was given up."
    for part, time_s in sorted(report["airtime_parts_s"].items(), key=lambda pair: -pair[1]):
        if part in ADVICE and time_s > NOTABLE_SHARE * total_s:
            yield f"{part.title()} took {time_s / total_s:.0%} of the airtime. {ADVICE[part]}"
    if air.get("blocks_sent"):
        rates = mcs_times_s(report["timeline"])
        most = sorted(rates, key=rates.__getitem__, reverse=True)[:3]
        used = ", ".join(f"{rate} ({rates[rate] / sum(rates.values()):.0%})" for rate in most)
        yield (
            f"Streams spent most time at {used}. "
            f"Of {air['blocks_sent']:,} blocks, {air['blocks_lost']:,} had to be sent again."
        )
    if rescheduled := report["rescheduled_bytes"]:
        share = rescheduled / report["delivered_bytes"]
        yield f"{share:.1%} of the bytes left the scheme's own slots for hcmr's simpler ones."
    for event in report["failures"]:
        fate = "was left behind" if event["kind"] == "straggler" else "went silent"
        cause = f": {event['cause'].rstrip('.')}" if "cause" in event else ""
        yield f"Node {event['node']} {fate} during {event['phase']}{cause}."
    yield from report.get("notes", ())
    load, uncoded = Fraction(report["load"]), _uncoded_load(report)
    if 0 < load < uncoded:
        yield (
            f"In theory the load is {load}, against {uncoded} for uncoded on the same chunks: a "
            f"gain of {float(uncoded / load):.3g}. Run uncoded and zf on the same seed to "
            f"measure it. {FLATTERY}"
        )
        cause, factor = max(shortfalls(report).items(), key=lambda pair: pair[1])
        if factor > 1 + NOTABLE_SHARE:
            yield f"The run falls short of that most through {cause}: about {factor:.1f} times."
    if total_s < (report["total_time_s"]["total"] or 0) / 2:
        yield f"Mapping, planning and reducing took longer than the shuffle's {duration(total_s)}."


def _uncoded_load(report: Report) -> Fraction:
    """The share of values that must travel. A scheme may place other shares than it is asked to."""
    lacking = [1 - Fraction(share) for share in report["shares"]]
    reduced = report.get("reduce_shares") or [f"1/{report['nodes']}"] * report["nodes"]
    return sum((Fraction(w) * part for w, part in zip(reduced, lacking, strict=True)), Fraction())


def shortfalls(report: Report) -> dict[str, float]:
    """Estimate the factor by which each cause lengthens the airtime."""
    parts_s = report["airtime_parts_s"]
    factors = {
        part.replace("idle", "idle time"): 1 / (1 - parts_s[part] / report["airtime_s"])
        for part in ADVICE
    }
    if report["measured_load"] and parts_s["payload"]:
        filled = parts_s["payload"] / (parts_s["payload"] + parts_s["padding"])
        factors[LISTENERS] = report["measured_load"] * filled / float(Fraction(report["load"]))
    times_s = mcs_times_s(report["timeline"])
    if report["measurements"].get("link_snr_db") and times_s and times_s.keys() <= BITS.keys():
        streams_s = sum(slot["duration_s"] * len(slot["streams"]) for slot in report["timeline"])
        bits = sum(BITS[mcs] * time_s for mcs, time_s in times_s.items()) / streams_s
        factors[RATES] = _lone_senders_bits(report) / bits
    return factors | {COMBINER: _combiner_factor(report)}


def _lone_senders_bits(report: Report) -> float:
    """A link of L layers carries about L·log2(1 + SNR/(L·gap)) bits a cell. Give their mean."""
    snrs = 10 ** ((np.array(report["measurements"]["link_snr_db"], float) - Model().gap_db) / 10)
    antennas = np.resize((report["channel"] or {}).get("antennas", 1), len(snrs))
    layers = np.minimum.outer(antennas, antennas)
    return float(np.nanmean(layers * np.minimum(np.log2(1 + snrs / layers), max(BITS.values()))))


def _combiner_factor(report: Report) -> float:
    """Combined values grow as a power of the chunks, from the output's size in one chunk."""
    fewest = len(list(packed.place(tuple(map(Fraction, report["shares"])))))
    if report["chunk_count"] <= fewest:
        return 1
    waves = report.get("waves", 1)
    chunks = waves * report["chunk_count"]
    power = 1 - math.log(waves * fewest) / math.log(chunks)
    sizes = [(stage["intermediate_bytes"], stage) for stage in report["stages"]]
    in_few_bytes = sum(
        size * min(max(stage["output_bytes"] / size, 1 / chunks), 1) ** power
        if size and stage.get("combined")
        else size
        for size, stage in sizes
    )
    return sum(size for size, _ in sizes) / (in_few_bytes or 1)
