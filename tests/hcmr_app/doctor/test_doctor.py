import json
import socket
import subprocess
import sys

import pytest

from hcmr_app.doctor.radios import examine_radios
from hcmr_app.settings import settings_from
from phy.radio.pluto.emulator.lab import Lab

FLAT = {"fading": "none", "delay_spread_s": 0.0}
STAGES = [
    "units",
    "self-reception",
    "links",
    "timing",
    "phase stability",
    "two transmitters",
    "null",
]


def doctor(*arguments):
    command = [sys.executable, "-m", "hcmr_app", "doctor", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def examine(lab, **values):
    settings = settings_from({"uri": lab.uris, "frequency": 915e6, **values})
    findings = {finding.stage: finding for finding in examine_radios(settings)}
    assert list(findings) == STAGES
    assert all(lab.muted())
    return findings


def verdicts(findings):
    return " ".join(finding.verdict for finding in findings.values())


def test_a_good_set_up_passes_every_stage():
    with Lab(4, seed=1) as lab:
        result = doctor("--json", "--frequency", "915e6", *(f"--uri={uri}" for uri in lab.uris))
        assert all(lab.muted())
    assert result.returncode == 0, result.stderr
    stages = json.loads(result.stdout)["stages"]
    assert [row["stage"] for row in stages] == [
        "libraries",
        "Numba",
        "GNU Radio",
        "libiio",
        *STAGES,
    ]
    assert {row["verdict"] for row in stages if row["stage"] != "GNU Radio"} == {"ok"}


def test_free_running_units_are_told_to_share_a_reference_and_their_offset_is_right():
    with Lab(4, "pluto-free", seed=1, channel=FLAT) as lab:
        findings = examine(lab)
        ppm = lab.clock.air.scenario.clock_ppm
    assert verdicts(findings) == "ok ok ok ok failed ok failed"
    assert "40 MHz reference" in str(findings["phase stability"].error)
    words = [line for line in findings["links"].lines if "hears" in line][-1].split()
    node, lead, offset_hz = int(words[1]), int(words[-4]), int(words[-2])
    assert offset_hz == pytest.approx((ppm(lead) - ppm(node)) * 915, abs=150)
    assert float(words[2].replace("-", "") or words[3]) == pytest.approx(30, abs=2)


def test_a_dead_link_is_named_and_stops_the_later_stages():
    with Lab(2, channel={"path_loss_db": [[0, 60], [60, 0]]}) as lab:
        findings = examine(lab)
    assert verdicts(findings) == "ok ok failed skipped skipped skipped skipped"
    assert "1→2, 2→1" in str(findings["links"].error)


def test_one_unit_is_checked_as_far_as_one_can_be():
    with Lab(1) as lab:
        findings = examine(lab)
    assert verdicts(findings) == "ok ok skipped skipped skipped skipped skipped"
    assert findings["null"].lines == ("needs 4 units",)


def test_a_missing_optional_part_is_not_a_failure_but_a_missing_unit_is(tmp_path):
    no_gnuradio = f"--set=gnuradio_python={tmp_path / 'python'}"
    result = doctor(no_gnuradio)
    assert result.returncode == 0
    assert "GNU Radio         absent" in result.stdout
    with socket.create_server(("127.0.0.1", 0)) as server:
        uri = f"ip:127.0.0.1:{server.getsockname()[1]}"
    result = doctor(no_gnuradio, "--uri", uri, "--frequency", "915e6")
    assert result.returncode == 2
    assert f"The stage 'units' failed. No Pluto answers at {uri}" in result.stderr
    assert "Traceback" not in result.stderr
