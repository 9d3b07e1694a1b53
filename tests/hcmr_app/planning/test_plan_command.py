import json
import subprocess
import sys
from fractions import Fraction

import pytest
from typer.testing import CliRunner

from hcmr_app.cli import build_app
from hcmr_app.generate import write_sort_records
from mac.schemes import SCHEME_NAMES
from phy.errors import BadInput

LARGE = "--k1 32 --gamma1 1/4 --k2 32 --gamma2 1/8"


def plan(options):
    return (
        CliRunner().invoke(build_app(), ["plan", *options.split()], catch_exceptions=False).stdout
    )


def test_json_follows_the_interface():
    summary = json.loads(plan("--json --slots"))
    assert (summary["scheme"], summary["nodes"], summary["load"]) == ("hcmr", 7, "3/28")
    assert summary["chunks"][0] == {"nodes": [1, 2, 4, 5], "size": "1/18"}
    assert summary["slots"][0]["length"] == "1/72"
    assert summary["slots"][0]["streams"][0]["senders"] == [1]
    assert summary["slots"][0]["streams"][0]["pieces"] == [
        {"to": 2, "chunk": 9, "size": "1/72"},
        {"to": 3, "chunk": 3, "size": "1/72"},
    ]


@pytest.mark.parametrize("name", SCHEME_NAMES)
def test_slot_lengths_add_up_to_k_times_the_load(name):
    summary = json.loads(plan(f"--json --slots --scheme {name} --gamma1 0.7"))
    lengths = [Fraction(slot["length"]) for slot in summary["slots"]]
    assert sum(lengths) == 7 * Fraction(summary["load"])


def test_text_shows_the_schedule_and_the_yardsticks():
    text = plan("--slots --gamma2 0 --map-time 1 --shuffle-time 2")
    for wanted in "Eq. 1", "Eq. 2", "Eq. 4", "Remark 2", "one-shot bound", "never", "null at":
        assert wanted in text


def test_any_size_is_answered_but_its_slots_are_refused():
    summary = json.loads(plan(f"--json {LARGE}"))
    assert (summary["load"], summary["can_run"]) == ("13/192", False)
    assert not {"chunks", "slots"} & summary.keys()
    with pytest.raises(BadInput, match="--scheme packed"):
        plan(f"--slots {LARGE}")


def test_costs_choose_the_shares_unless_they_are_given():
    costs = "--json --speeds 4,4,4,3,3,3,3 --map-time 1 --shuffle-time 2.5 --reduce-time 0.1"
    chosen, given = json.loads(plan(costs)), json.loads(plan(f"{costs} --redundancy 2"))
    assert chosen["shares"] == ["2/3"] * 3 + ["1/2"] * 4
    assert chosen["times"]["total_s"] == pytest.approx(2 / 3 + 2.5 * 3 / 28 + 0.1)
    assert (given["redundancy"], given["best"]) == ("2", chosen["best"])
    assert json.loads(plan(f"--json {chosen['best']['options']}"))["shares"] == chosen["shares"]


@pytest.mark.parametrize(
    "options", ["--map-time 1", "--job sort", "--map-time -1 --shuffle-time 1"]
)
def test_incomplete_or_impossible_costs_are_refused(options):
    with pytest.raises(BadInput, match="--map-time"):
        plan(options)


def test_planning_loads_no_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "hcmr_app", "plan", "--slots"]
    assert "numpy" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_costs_are_measured_on_a_sample_of_the_job(tmp_path):
    write_sort_records(tmp_path / "records.txt", 200_000)
    options = f"--json --job sort --input {tmp_path / 'records.txt'} --link-rate 8e6"
    costs = json.loads(plan(options))["costs"]
    assert costs["shuffle_s"] == pytest.approx(0.2, rel=0.1)
    assert json.loads(plan(f"{options} --map-time 7"))["costs"]["map_s"] == 7
