import ast
import json
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import pytest

import hcmr_app
from mac.schemes import SCHEME_NAMES
from phy.errors import BadInput
from tests.hcmr_app.planning.test_plan_command import plan

ROOT = Path(__file__).parents[3]

RING = """\
def place(shares):
    for first in range(7):
        yield [(first + step) % 7 + 1 for step in range(3)], 1 / 7
"""
UNICAST = """\
from mac.slots import Piece, Slot, Stream

def schedule(values, link):
    for number, value in values.items():
        sender, stop = min(value.holders), value.size
        {change}
        yield Slot((Stream((sender,), (Piece(number, value.to, ((0, stop),)),)),))
"""
PLAIN = UNICAST.format(change="")
ON_REAL_VALUES = "if link.slot_overhead_s: "  # so the plan for even values finds no fault


@pytest.mark.parametrize("radio", ["wired", "sim"])
@pytest.mark.parametrize(("source", "load"), [(RING, None), (PLAIN, "3/7"), (RING + PLAIN, "4/7")])
def test_a_placement_a_schedule_or_both_run_exactly(write, prose, counts, source, load, radio):
    result = hcmr_app.run(
        "wordcount", prose, scheme=write("s.py", source), radio=radio, processes=1
    )
    assert result.pairs() == counts
    assert result.report["chunk_count"] == (7 if "place" in source else 4)
    widths = {len(slot["streams"]) for slot in result.report["timeline"] if not slot["attempt"]}
    assert (result.report["load"], widths) == (load, {1}) if load else max(widths) > 1


def test_an_object_serves_and_survives_a_failure(wired, prose, counts):
    names = {}
    exec(RING + PLAIN, names)
    scheme = SimpleNamespace(place=names["place"], schedule=names["schedule"])
    assert wired("wordcount", prose, scheme=scheme, fail=["2@shuffle"]).pairs() == counts


@pytest.mark.parametrize("when", ["", ON_REAL_VALUES])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("sender = value.to", "both sends and listens"),
        ("sender = 9", "sender 9 does not hold"),
        ("stop -= 1", "never sent"),
        ("stop += 1", "do not exist"),
        ("stop /= 2", "whole numbers"),
        ("yield 'slot'", "no Slot of Streams"),
        ("stop = 1 // 0", r"(?s)ZeroDivisionError.*s\.py, line 6"),
    ],
)
def test_a_bad_schedule_is_refused_and_publishes_nothing(
    wired, write, prose, tmp_path, when, change, reason
):
    scheme = write("s.py", UNICAST.format(change=when + change))
    with pytest.raises(BadInput, match=reason):
        wired("wordcount", prose, tmp_path / "out", scheme=scheme)
    assert not [*tmp_path.glob("out/part-*"), *tmp_path.glob("out/report.json")]
    assert wired("wordcount", prose, tmp_path / "out", scheme=write("s.py", PLAIN)).parts


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("yield {0, 1}, 1", "holders from 1 to 7"),
        ("yield set(), 1", "holders from 1 to 7"),
        ("yield {1}, 0.9", "add up to 9/10"),
        ("yield 1, {1}", "is not like"),
        ("pass", "must return a list or yield"),
        ("yield shares[7]", r"(?s)IndexError.*line 2"),
        ("yield {1} 1", "line 2"),
    ],
)
def test_a_bad_placement_is_refused(write, body, reason):
    with pytest.raises(BadInput, match=reason):
        plan(f"--scheme {write('s.py', 'def place(shares):' + chr(10) + '    ' + body)}")


@pytest.mark.parametrize("scheme", [*SCHEME_NAMES, RING, PLAIN])
def test_the_plan_has_one_form(write, scheme):
    scheme = scheme if scheme in SCHEME_NAMES else write("s.py", scheme)
    summary = json.loads(plan(f"--json --slots --scheme {scheme}"))
    assert summary.keys() == json.loads(plan("--json --slots")).keys()
    chunks, slots = summary["chunks"], summary["slots"]
    assert sum(Fraction(slot["length"]) for slot in slots) == 7 * Fraction(summary["load"])
    lacking = {
        (number, to): Fraction(chunk["size"])
        for number, chunk in enumerate(chunks)
        for to in set(range(1, 8)).difference(chunk["nodes"])
    }
    for stream in (stream for slot in slots for stream in slot["streams"]):
        assert stream.keys() == {"senders", "pieces", "nulled"}
        for piece in stream["pieces"]:
            lacking[piece["chunk"], piece["to"]] -= Fraction(piece["size"])
    assert not any(lacking.values())


def test_no_code_tests_a_schemes_name():
    for path in (
        path for package in ("hcmr_app", "mac") for path in ROOT.glob(f"{package}/**/*.py")
    ):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Compare | ast.MatchValue):
                constants = {part.value for part in ast.walk(node) if type(part) is ast.Constant}
                assert constants.isdisjoint(SCHEME_NAMES), f"{path}, line {node.lineno}"
