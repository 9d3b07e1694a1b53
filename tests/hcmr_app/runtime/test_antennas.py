"""Schemes that spend antennas on more listeners."""

from types import SimpleNamespace

import pytest

import hcmr_app
from hcmr_app import BadInput
from hcmr_app.generate import write_sort_records
from mac.schemes.layout import Backlog, lay_out

ONE_HOLDER = {"speeds": [1] * 4, "redundancy": 1, "processes": 1}


def test_adaptive_serves_more_listeners_than_a_chunk_has_holders(tmp_path):
    records = write_sort_records(tmp_path / "records.txt", 600_000)
    given = {"antennas": [1, 1, 2, 2], "map_bytes_per_s": 1e6, **ONE_HOLDER}
    ours, plain = (hcmr_app.run("sort", records, scheme=s, **given) for s in ("adaptive", "zf"))
    assert ours.pairs() == plain.pairs()
    assert max(len(slot["streams"]) for slot in ours.report["timeline"]) == 2
    assert ours.report["airtime_s"] < 0.92 * plain.report["airtime_s"]


def in_pairs(values, link):
    """Nodes 1 and 2 send to 3 and 4 at once, and everything else goes alone."""
    backlog = Backlog.of(values)
    pair = [d for d in backlog.bytes if (min(d.holders), d.to) in ((1, 3), (2, 4))]
    for demands in [pair, *([d] for d in backlog.bytes if d not in pair)]:
        yield from backlog.serve(lay_out(demands), {d: backlog.bytes[d] for d in demands})


PAIRS = SimpleNamespace(schedule=in_pairs)


def test_a_users_slots_may_count_on_antennas_that_exist(prose, counts):
    result = hcmr_app.run("wordcount", prose, scheme=PAIRS, antennas=2, **ONE_HOLDER)
    assert result.pairs() == counts
    assert result.report["rescheduled_bytes"] == 0
    with pytest.raises(BadInput, match="1 nulls need 2 senders or antennas, not 1"):
        hcmr_app.run("wordcount", prose, scheme=PAIRS, **ONE_HOLDER)
