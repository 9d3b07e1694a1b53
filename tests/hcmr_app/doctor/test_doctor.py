import json
import socket
from collections import Counter
from contextlib import closing
from importlib.metadata import requires
from pathlib import Path

import numpy as np
import pytest
from dask.distributed import LocalCluster
from typer.testing import CliRunner

import hcmr_app
from hcmr_app.cli import build_app
from hcmr_app.doctor.installation import LIBRARIES
from hcmr_app.doctor.radios import examine_radios
from hcmr_app.settings import settings_from
from phy.errors import BadInput
from phy.radio.pluto.emulator.hardware import Hardware
from phy.radio.pluto.emulator.lab import Lab

EXAMPLE = Path(__file__).parents[3] / "docs/examples/radio.py"
FLAT = {"fading": "none", "delay_spread_s": 0.0}
STAGES = [
    "units",
    "cables",
    "carriers",
    "self-reception",
    "levels",
    "links",
    "timing",
    "phase stability",
    "two transmitters",
    "null",
    "schemes",
    "notes",
]


def doctor(*arguments):
    return CliRunner().invoke(build_app(), ["doctor", *arguments])


def settings_for(lab, **pluto):
    pluto = {"uris": lab.uris, "frequency_hz": 915e6, "link_limit_sps": 2e6} | pluto
    return settings_from({"radio": "pluto", "pluto": pluto})


def examine(lab, **pluto):
    findings = {f.stage: f for f in examine_radios(settings_for(lab, **pluto), len(lab.uris))}
    assert list(findings) == STAGES
    assert all(lab.muted())
    return findings


def stages_that(findings, verdict="failed"):
    return [stage for stage, finding in findings.items() if finding.verdict == verdict]


def rows_of(result):
    assert result.exit_code == 0, result.exception
    return {row["stage"]: row for row in json.loads(result.stdout)["stages"]}


def on(lab):
    units = [f"--uri={uri}" for uri in lab.uris]
    return "--json", "--frequency=915e6", "--set=pluto.link_limit_sps=2e6", *units


def test_a_good_set_up_over_two_dask_workers_passes_every_stage_and_runs_a_job(prose):
    options = {"n_workers": 2, "host": "127.0.0.1", "dashboard_address": None}
    with Lab(4, seed=1) as lab, LocalCluster(**options) as cluster:
        rows = rows_of(doctor(*on(lab), f"--dask={cluster.scheduler_address}"))
        units = {"radio": "pluto", "uri": lab.uris, "frequency": 915e6}
        cluster_of_four = {"speeds": "1,1,1,1", "redundancy": 2, "scheme": "packed"}
        result = hcmr_app.run(
            "wordcount", [prose], dask=cluster.scheduler_address, **units, **cluster_of_four
        )
        assert all(lab.muted())
    assert dict(result.pairs()) == Counter(prose.read_text("utf-8-sig").split())
    assert [unit["uri"] for unit in result.report["plutos"].values()] == lab.uris
    assert list(rows)[:4] == ["libraries", "Numba", "GNU Radio", "libiio"]
    assert list(rows)[-len(STAGES) :] == STAGES
    assert {rows[stage]["verdict"] for stage in STAGES} == {"ok"}


def test_free_running_units_get_a_warning_and_their_carriers_are_measured():
    with Lab(4, "pluto-free", seed=1, channel=FLAT) as lab:
        ppm = lab.clock.air.scenario.clock_ppm  # as yet untrimmed
        rows = rows_of(doctor(*on(lab)))
    assert [stage for stage in STAGES if rows[stage]["verdict"] != "ok"] == STAGES[7:10:2]
    assert rows["phase stability"]["verdict"] == rows["null"]["verdict"] == "warning"
    assert "Use --scheme nullfree" in rows["phase stability"]["lines"][-1]
    assert {"nullfree: supported", "adaptive: supported"} <= set(rows["schemes"]["lines"])
    assert "zf: needs 'phase stability', 'null'" in rows["schemes"]["lines"]
    measured_ppm = [float(line.split()[3]) for line in rows["carriers"]["lines"]]
    assert measured_ppm == pytest.approx([ppm(n) - ppm(1) for n in (1, 2, 3, 4)], abs=0.1)


def test_three_of_a_users_radios_are_checked_but_for_subtraction():
    rows = rows_of(doctor("--json", f"--radio={EXAMPLE}", "--nodes=3"))
    assert rows["timing"]["verdict"] == "ok" and rows["two transmitters"]["verdict"] == "skipped"
    assert (
        "nullfree: subtraction is untested, since that needs four units" in rows["schemes"]["lines"]
    )


def test_a_users_own_stages_come_first_and_their_mistakes_are_told(tmp_path):
    own = """
def check_radios(ask, settings):
    return {"clocks": lambda: [ask("now")], "warmth": lambda: degrees}
"""
    (radio := tmp_path / "radio.py").write_text(EXAMPLE.read_text() + own)
    findings = {f.stage: f for f in examine_radios(settings_from({"radio": radio}), 2)}
    assert findings["clocks"].lines == ("{1: 0, 2: 0}",)
    assert stages_that(findings) == ["warmth"] and "NameError" in str(findings["warmth"].error)


def test_a_unit_that_is_unplugged_midway_fails_its_stage():
    with Lab(2) as lab, closing(examine_radios(settings_for(lab), 2)) as findings:
        next(finding for finding in findings if finding.stage == "levels")
        lab.inject(2, "unplug")
        finding = next(findings)
    assert finding.verdict == "failed" and "stopped answering" in str(finding.error)


def test_a_second_antenna_that_is_not_connected_is_named(tmp_path):
    gains = np.random.default_rng(0).normal(size=(3, 3, 2, 2, 1))
    gains[1, :, 1] *= 1e-3  # what node 2's second antenna sends
    np.savez(room := tmp_path / "room.npz", gains=gains, delays_s=[0])
    findings = list(examine_radios(settings_from({"channel.measured_channel": room}), 3))
    (failed,) = (finding for finding in findings if finding.verdict == "failed")
    assert str(failed.error).startswith("Antenna 2 of unit 2 sends next to nothing. Check")


def test_a_dead_link_is_named_and_stops_the_later_stages():
    with Lab(2, channel={"path_loss_db": [[0, 60], [60, 0]]}) as lab:
        findings = examine(lab)
    assert stages_that(findings) == ["links"]
    assert stages_that(findings, "skipped") == STAGES[STAGES.index("links") + 1 : -1]
    assert "1→2, 2→1" in str(findings["links"].error)


def test_one_unit_is_checked_as_far_as_one_can_be_and_its_cable_is_measured():
    with Lab(1) as lab:  # whose cable carries 2.35 MS/s each way
        findings = examine(lab, link_limit_sps=5e6)
    assert stages_that(findings, "ok") == [*STAGES[: STAGES.index("links")], "notes"]
    assert findings["cables"].lines == (
        "2.5 MS/s both ways: samples lost at 1",
        "2 MS/s both ways: no samples lost",
    )
    assert findings["null"].lines == ("needs 4 units",)


def test_a_rate_that_the_cables_cannot_carry_fails_with_one_that_they_can():
    with Lab(1, hardware=Hardware(cable_sps=1.7e6)) as lab:
        findings = examine(lab)
    assert stages_that(findings) == ["cables"]
    assert "Set pluto.sample_rate_hz to 800000" in str(findings["cables"].error)


@pytest.mark.parametrize(
    ("pluto", "loss_db", "cure"),
    [({"rx_gain_db": 52}, 0, "Lower pluto.rx_gain_db"), ({}, -55, "Lower pluto.tx_gain_db")],
)
def test_a_receiver_that_clips_fails_with_the_cure(pluto, loss_db, cure):
    channel = FLAT | {"path_loss_db": [[0, loss_db], [loss_db, 0]]}
    with Lab(2, channel=channel, hardware=Hardware(coupling_db=-loss_db)) as lab:
        with closing(examine_radios(settings_for(lab, **pluto), 2)) as findings:
            failure = next(finding for finding in findings if finding.verdict == "failed")
        assert all(lab.muted())
    assert failure.stage == "levels"
    assert cure in str(failure.error)


def test_a_missing_optional_part_is_not_a_failure_but_a_missing_unit_is(tmp_path):
    no_gnuradio = f"--set=gnuradio_python={tmp_path / 'python'}"
    result = doctor(no_gnuradio)
    assert result.exit_code == 0
    assert "GNU Radio         absent" in result.stdout
    with socket.create_server(("127.0.0.1", 0)) as server:
        uri = f"ip:127.0.0.1:{server.getsockname()[1]}"
    result = doctor(no_gnuradio, "--uri", uri, "--frequency", "915e6")
    assert isinstance(result.exception, BadInput)
    assert f"The stage 'units' failed. No Pluto answers at {uri}" in str(result.exception)


def test_only_the_packages_own_dependencies_are_asked_for():
    needed = [line for line in requires("hcmr") if "extra ==" not in line]
    assert all(any(line.startswith(name) for line in needed) for name in LIBRARIES)
