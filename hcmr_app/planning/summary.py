"""What `hcmr plan` says, as JSON types and as text."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache
from itertools import groupby
from math import inf
from typing import Any

from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.placement import MAX_PIECES, Placement, Schedule, count, outline
from hcmr_app.planning.planner import Costs, Estimate, best_cluster, compare, estimate

SHARES_SHOWN = 6
FRACTION_WIDTH = 13  # longer fractions are shown as decimals

Summary = dict[str, Any]


def summarise(placement: Placement, cluster: Cluster, costs: Costs | None, slots: bool) -> Summary:
    scheme = placement.scheme.plugin
    summary: Summary = {
        "scheme": scheme.name,
        "nodes": placement.nodes,
        "load": str(placement.load),
        "redundancy": str(placement.redundancy),
        "shares": list(map(str, placement.shares)),
        "reduce_shares": list(map(str, placement.reduce_shares)),
        "chunk_count": placement.chunk_count,
        "can_run": placement.outline.piece_count <= MAX_PIECES,
        "sub_phase_slots": placement.outline.sub_phase_slots,
        "comparison": {key: _row(row, costs) for key, row in compare(cluster, costs).items()},
    }
    if costs:
        best = best_cluster(scheme, cluster, costs)
        summary["costs"] = costs._asdict()
        summary["times"] = _row(estimate(scheme.name, placement, cluster), costs)
        summary["best"] = _row(estimate(scheme.name, outline(scheme, best), best), costs) | {
            "redundancy": str(best.redundancy),
            "shares": list(map(str, best.shares)),
            "options": _options(best),
        }
    if slots:
        listed = _slots(placement.even_schedule)
        summary["chunks"] = [
            {"nodes": sorted(holders), "size": str(size)} for holders, size in placement.chunks
        ]
        summary["slots"] = listed
    return summary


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


def _row(row: Estimate, costs: Costs | None) -> Summary:
    """What cannot finish is None."""
    fields: Summary = {"name": row.name, "load": None if row.load == inf else str(row.load)}
    if costs:
        times = row.times_s(costs)._asdict() | {"total_s": row.total_s(costs)}
        fields |= {key: None if time_s == inf else time_s for key, time_s in times.items()}
    return fields


def _options(cluster: Cluster) -> str:
    """Give the options that make `hcmr run` use these shares."""
    strong, shares = cluster.strong, cluster.shares
    if strong and strong[-1] == len(strong):
        first = f"--k1 {len(strong)} --gamma1 {shares[0]} --k2 {len(cluster.weak)}"
        return f"{first} --gamma2 {shares[-1]}" if cluster.weak else first
    return f"the same --speeds and --redundancy {cluster.redundancy}"


def text_lines(summary: Summary) -> Iterator[str]:
    yield f"Scheme   {summary['scheme']} on {summary['nodes']} nodes, t = {summary['redundancy']}"
    yield f"Shares   {_shares(summary['shares'])}"
    too_large = "" if summary["can_run"] else " (too large to run; try --scheme packed)"
    yield f"Chunks   {count(summary['chunk_count'])}{too_large}"
    if summary["sub_phase_slots"]:
        first, second = summary["sub_phase_slots"]
        both = f" in sub-phase 1, {count(second)} in sub-phase 2" if second else ""
        yield f"Slots    {count(first)}{both}"
    yield f"Load     {_number(summary['load'])} of T_shuf"
    yield ""

    keys = ["map_s", "shuffle_s", "reduce_s", "total_s"] if "costs" in summary else []
    yield f"{'':28}{'load':>14}" + "".join(f"{key.replace('_s', ', s'):>12}" for key in keys)
    for row in summary["comparison"].values():
        times = ("never" if row[key] is None else f"{row[key]:.4g}" for key in keys)
        yield f"{row['name']:28}{_number(row['load']):>14}" + "".join(f"{t:>12}" for t in times)
    yield ""
    if "costs" in summary:
        best = summary["best"]
        map_s, shuffle_s, reduce_s = summary["costs"].values()
        yield f"Costs    T_map {map_s:.4g} s, T_shuf {shuffle_s:.4g} s, reduce {reduce_s:.4g} s"
        if best["total_s"] is not None:
            yield f"Best     {best['total_s']:.4g} s at t = {best['redundancy']}: {best['options']}"
    else:
        yield "For times and best shares, give --job and --input, or --map-time and --shuffle-time."
    if "slots" in summary:
        yield from _schedule_lines(summary)


def _number(fraction: str | None) -> str:
    if fraction is None:
        return "never"
    return fraction if len(fraction) <= FRACTION_WIDTH else f"{float(Fraction(fraction)):.6g}"


def _shares(shares: Sequence[str]) -> str:
    parts = []
    for share, run in groupby(enumerate(shares, 1), key=lambda pair: pair[1]):
        first, *rest = (node for node, _ in run)
        nodes = f"nodes {first}-{rest[-1]} map" if rest else f"node {first} maps"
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
