"""Whole jobs, the doctor and the twin, through the real SoapySDR library and the test driver."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import tomli_w
from dask.distributed import Nanny, Scheduler, SpecCluster

import hcmr_app
from hcmr_app.doctor.radios import examine_radios
from hcmr_app.generate import write_sort_records
from hcmr_app.settings import settings_from
from mac.ofdm.link import OfdmLink
from phy.errors import BadInput
from tests.phy.radio.soapy.bench import Bench, needs_soapy
from tests.phy.radio.soapy.devices import MAKES

pytestmark = needs_soapy

THREE = {"scheme": "nullfree", "speeds": "1,1,1", "redundancy": 2}
FOUR = {"scheme": "nullfree", "speeds": "1,1,1,1", "redundancy": 2}


@pytest.fixture
def sort(tmp_path):
    """Sort so many bytes, check the result, and give the report."""

    def run(size_bytes, **settings):
        write_sort_records(records := tmp_path / "records", size_bytes, overwrite=True)
        out = tmp_path / "out"
        result = hcmr_app.run("sort", [records], out, overwrite=True, processes=1, **settings)
        lines = sorted(records.read_bytes().splitlines(keepends=True))
        assert b"".join(part.read_bytes() for part in result.parts) == b"".join(lines)
        return result.report

    return run


def kept_nulls(report):
    kept = [slot["streams"] for slot in report["timeline"] if not slot["lost_bytes"]]
    return report["coherent"] and any(stream["nulled"] for streams in kept for stream in streams)


@pytest.mark.parametrize("make", MAKES)
def test_the_papers_scheme_keeps_its_nulls_on_a_shared_reference(sort, make):
    with Bench([make] * 7) as bench:
        found = [device.state() for device in bench.devices]
        table = bench.table(clock_source=bench.devices[0].outside_clock)
        assert kept_nulls(sort(100_000, radio="soapy", soapy=table))
        assert bench.is_silent() and [device.state() for device in bench.devices] == found
    assert bench.misuses() == set()


def test_usrps_on_one_reference_and_pulse_pass_the_doctor_and_match_their_twin(sort, tmp_path):
    twin = tmp_path / "twin.toml"
    cluster = FOUR | {"scheme": "packed"}
    with Bench(["uhd"] * 4, channel={"rice_factor_db": 0}) as bench:
        table = bench.table(clock_source="external", time_source="external", sample_rate_hz=1e6)
        findings = list(examine_radios(settings_from({"radio": "soapy", "soapy": table}), 4, twin))
        assert {finding.verdict for finding in findings} == {"ok"}, findings
        assert len({device.ahead_s for device in bench.devices}) == 1
        real = sort(1_000_000, radio="soapy", soapy=table, **cluster)
    assert real["coherent"] and bench.misuses() == set()
    # A job so short idles for a lead time more or less, by whether anything is sent again.
    busy_s, predicted_s = (
        report["airtime_s"] - report["airtime_parts_s"]["idle"]
        for report in (real, sort(1_000_000, config=twin, **cluster))
    )
    assert busy_s == pytest.approx(predicted_s, rel=0.1)


@pytest.mark.parametrize("make", MAKES)
def test_free_running_devices_sort_exactly_through_every_fault(sort, monkeypatch, make):
    real = OfdmLink.send

    def send(*arguments, **options):
        monkeypatch.setattr(OfdmLink, "send", real)
        for n, kind in enumerate(("late", "late unreported", "underflow", "overflow", "unplug")):
            bench.inject(n % 4 + 1, kind, after_s=0.01 + 0.02 * n)
        return real(*arguments, **options)

    monkeypatch.setattr(OfdmLink, "send", send)
    with Bench([make] * 4) as bench:
        bench.devices[1].short_writes = 1000
        report = sort(400_000, radio="soapy", soapy=bench.table(), **FOUR)
    assert bench.misuses() == set() and not bench.pending_faults
    assert [failure["node"] for failure in report["failures"]] == [1]
    assert "addr=1 stopped answering" in report["failures"][0]["cause"]
    assert report["radio_details"]["devices"]["4"]["overflows"] == 1


def test_one_device_under_two_names_is_refused_before_anything_is_sent(sort):
    with Bench(["uhd"] * 3) as bench, pytest.raises(BadInput, match="are the same unit"):
        bench.devices[2].serial = bench.devices[0].serial
        sort(10_000, radio="soapy", soapy=bench.table(), **THREE)
    assert not any(device.samples_sent for device in bench.devices)


def test_two_dask_hosts_with_equal_addresses_pass_the_doctor_and_run_a_job(sort):
    local = {"host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"cls": Scheduler, "options": local}
    workers = {
        host: {"cls": Nanny, "options": local | {"nthreads": 1, "env": {"BENCH_HOST": host}}}
        for host in "ab"
    }
    with (
        Bench(["uhd", "lime", "bladerf"], addresses=["a1", "a2", "b1"]) as bench,
        SpecCluster(workers, scheduler) as cluster,
    ):
        devices = [f"driver=bench,addr={address}" for address in (1, 2, 1)]
        lab = {"radio": "soapy", "soapy": bench.table(devices=devices)}
        lab |= {"dask": cluster.scheduler_address, "dask_workers": [*"aab"]}
        verdicts = {f.stage: f.verdict for f in examine_radios(settings_from(lab), 3)}
        report = sort(100_000, **lab, **THREE)
    assert verdicts["timing"] == "ok" and "failed" not in verdicts.values()
    serials = [device["serial"] for device in report["radio_details"]["devices"].values()]
    assert serials == [device.serial for device in bench.devices]


def test_the_hardware_tests_pass_on_the_test_driver(tmp_path):
    with Bench(["uhd"] * 2, antennas=2) as bench:
        (file := tmp_path / "bench.toml").write_text(
            tomli_w.dumps({"radio": "soapy", "soapy": bench.table(sample_rate_hz=5e5)})
        )
        environment = os.environ | {"HCMR_BENCH": str(file)}
        environment.pop("PYTEST_XDIST_WORKER", None)
        command = [sys.executable, "-m", "pytest", "-q", Path(__file__).parents[2] / "hardware"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "4 passed, 1 skipped" in done.stdout, done.stdout
