"""What `hcmr plan` says, as JSON types and as text."""

import shlex
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache
from itertools import groupby
from math import inf
from typing import Any

from hcmr_app.planning.cluster import Cluster, as_weights
from hcmr_app.planning.placement import MAX_PIECES, Placement, Schedule, count
from hcmr_app.planning.planner import Costs, Times, Way, compare

SHARES_SHOWN = 6
WAYS_SHOWN = 6
FRACTION_WIDTH = 13  # longer fractions are shown as decimals

type Summary = dict[str, Any]


def summarise(placement: Placement, cluster: Cluster, slots: bool) -> Summary:
    summary: Summary = {
        "scheme": placement.scheme.name,
        "nodes": placement.nodes,
        "antennas": cluster.antennas or [1] * placement.nodes,
        "load": str(placement.load),
        "redundancy": str(placement.redundancy),
        "shares": list(map(str, placement.shares)),
        "reduce_shares": list(map(str, placement.reduce_shares)),
        "chunk_count": placement.chunk_count,
        "can_run": placement.outline.piece_count <= MAX_PIECES,
        "sub_phase_slots": placement.outline.sub_phase_slots,
        "comparison": _comparison(cluster, None),
    }
    if slots:
        listed = _slots(placement.even_schedule)
        summary["chunks"] = [
            {"nodes": sorted(holders), "size": str(size)} for holders, size in placement.chunks
        ]
        summary["slots"] = listed
    return summary


def summarise_times(planned: Way, ranked: Sequence[Way], costs: Costs) -> Summary:
    """Give what `summarise` leaves out. The first of the ranked ways is the best."""
    ways = list(map(_way, ranked))
    return {
        "comparison": _comparison(planned.cluster, costs),
        "costs": costs._asdict(),
        "times": _way(planned),
        "best": ways[0],
        "alternatives": ways[1:],
    }


def _slots(schedule: Schedule) -> list[Summary]:
    fraction = cache(lambda size: str(Fraction(size, schedule.unit)))
    return [
        {
            "length": fraction(slot.size),
            "streams": [
                {
                    "senders": stream.senders,
                    "pieces": [
                        {
                            "to": piece.to,
                            "chunk": schedule.values[piece.value].chunk,
                            "size": fraction(piece.size),
                        }
                        for piece in stream.pieces
                    ],
                    "nulled": stream.nulled,
                }
                for stream in slot.streams
            ],
        }
        for slot in schedule.slots
    ]


def _comparison(cluster: Cluster, costs: Costs | None) -> Summary:
    return {
        key: _row(row.name, row.load, costs and row.times_s(costs))
        for key, row in compare(cluster, costs).items()
    }


def _row(name: str, load: Fraction | float, times: Times | None) -> Summary:
    """What cannot finish is None."""
    times_s = times._asdict() | {"total_s": times.total_s} if times else {}
    finite = {key: None if time_s == inf else time_s for key, time_s in times_s.items()}
    return {"name": name, "load": None if load == inf else str(load), **finite}


def _way(way: Way) -> Summary:
    placement, cluster = way.placement, way.cluster
    return _row(placement.scheme.name, placement.load, way.times) | {
        "scheme": placement.scheme.name,
        "redundancy": str(cluster.redundancy),
        "shares": list(map(str, cluster.shares)),
        "reduce_shares": list(map(str, placement.reduce_shares)),
        "waves": way.waves,
        "options": shlex.join(_options(way)),
    }


def _options(way: Way) -> Iterator[str]:
    """Give the options that make `hcmr run` go this way."""
    placement, cluster = way.placement, way.cluster
    yield from ("--scheme", placement.scheme.name)
    strong, shares = cluster.strong, cluster.shares
    if strong and strong[-1] == len(strong) and cluster.speeds[-1] == shares[-1] / shares[0]:
        yield from f"--k1 {len(strong)} --gamma1 {shares[0]} --k2 {len(cluster.weak)}".split()
        yield from ("--gamma2", str(shares[-1])) if cluster.weak else ()
    else:
        yield from ("--speeds", as_weights(cluster.speeds), "--redundancy", str(cluster.redundancy))
    if not placement.scheme.setup.even:
        best = cluster.reduce_shares == "best"
        yield from ("--reduce-shares", "best" if best else as_weights(placement.reduce_shares))
    if way.waves > 1:
        yield from ("--waves", str(way.waves))


def text_lines(summary: Summary) -> Iterator[str]:
    yield f"Scheme   {summary['scheme']} on {summary['nodes']} nodes, t = {summary['redundancy']}"
    yield f"Shares   {_shares(summary['shares'], 'map')}"
    if uneven := len(set(summary["reduce_shares"])) > 1:
        yield f"         {_shares(summary['reduce_shares'], 'reduce')}"
    if max(summary["antennas"]) > 1:
        yield f"Antennas {_nodes(summary['antennas'])}, which shorten T_shuf and not the load"
    too_large = "" if summary["can_run"] else " (too large to run; try --scheme packed)"
    yield f"Chunks   {count(summary['chunk_count'])}{too_large}"
    if summary["sub_phase_slots"]:
        first, second = summary["sub_phase_slots"]
        both = f" in sub-phase 1, {count(second)} in sub-phase 2" if second else ""
        yield f"Slots    {count(first)}{both}"
    yield f"Load     {_number(summary['load'])} of T_shuf"
    yield ""

    keys = ["map_s", "shuffle_s", "reduce_s", "total_s"] if "costs" in summary else []
    title = "With even reduce shares" if uneven else "In the paper's model"
    yield from _table(title, {row["name"]: row for row in summary["comparison"].values()}, keys)
    if "costs" in summary:
        best = summary["best"]
        map_s, shuffle_s, reduce_s = summary["costs"].values()
        yield f"Costs    T_map {map_s:.4g} s, T_shuf {shuffle_s:.4g} s, reduce {reduce_s:.4g} s"
        yield ""
        others = [best, *summary["alternatives"]][:WAYS_SHOWN]
        rows = {"this plan": summary["times"]} | {_label(row): row for row in others}
        yield from _table("Predicted", rows, [keys[0], "plan_s", *keys[1:3], "overlap_s", keys[3]])
        if best["total_s"] is not None:
            yield f"Best     {best['total_s']:.4g} s at t = {best['redundancy']}: {best['options']}"
    else:
        yield "For times and best shares, give --job and --input, or --map-time and --shuffle-time."
    if "slots" in summary:
        yield from _schedule_lines(summary)


def _table(title: str, rows: Summary, keys: Sequence[str]) -> Iterator[str]:
    yield f"{title:36}{'load':>14}" + "".join(f"{key.replace('_s', ', s'):>11}" for key in keys)
    for name, row in rows.items():
        times = ("never" if row[key] is None else f"{row[key]:.4g}" for key in keys)
        yield f"{name:36}{_number(row['load']):>14}" + "".join(f"{time:>11}" for time in times)
    yield ""


def _label(way: Summary) -> str:
    waves = f", {way['waves']} waves" * (way["waves"] > 1)
    uneven = ", uneven" * (len(set(way["reduce_shares"])) > 1)
    return f"{way['scheme']}, t = {way['redundancy']}{waves}{uneven}"


def _number(fraction: str | None) -> str:
    if fraction is None:
        return "never"
    return fraction if len(fraction) <= FRACTION_WIDTH else f"{float(Fraction(fraction)):.6g}"


def _shares(shares: Sequence[str], verb: str) -> str:
    parts = []
    for share, run in groupby(enumerate(shares, 1), key=lambda pair: pair[1]):
        first, *rest = (node for node, _ in run)
        nodes = f"nodes {first}-{rest[-1]} {verb}" if rest else f"node {first} {verb}s"
        parts.append(f"{nodes} {_number(share)}")
    return ", ".join(parts[:SHARES_SHOWN]) + (", ..." if len(parts) > SHARES_SHOWN else "")


def _schedule_lines(summary: Summary) -> Iterator[str]:
    yield "\nChunk  size        mapped by"
    for index, chunk in enumerate(summary["chunks"]):
        yield f"{index:5}  {_number(chunk['size']):10}  {_nodes(chunk['nodes'])}"
    yield "\n Slot  length      streams, as senders -> receiver:chunk, with ^ for XOR"
    for index, slot in enumerate(summary["slots"]):
        streams = (
            f"{_nodes(stream['senders'])} -> "
            + " ^ ".join(f"{piece['to']}:{piece['chunk']}" for piece in stream["pieces"])
            + (f" (null at {_nodes(stream['nulled'])})" if stream["nulled"] else "")
            for stream in slot["streams"]
        )
        yield f"{index:5}  {_number(slot['length']):10}  {' | '.join(streams)}"


def _nodes(nodes: Sequence[int]) -> str:
    return ",".join(map(str, nodes))
