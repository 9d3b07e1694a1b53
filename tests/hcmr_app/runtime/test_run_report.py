from pathlib import Path

import msgspec
import pytest

import hcmr_app
from hcmr_app.cli.summary import summarise
from hcmr_app.generate import write_sort_records
from hcmr_app.storage.report import Report


def test_the_report_has_its_declared_type_and_no_other_field(prose):
    report = hcmr_app.run("wordcount", prose, fail="2@shuffle").report
    assert msgspec.convert(report, Report) == report


def test_declared_speeds_replace_the_hosts_in_the_total_time(wired, tmp_path):
    records = write_sort_records(tmp_path / "records.txt", 700_000)
    report = wired("sort", records, map_bytes_per_s=1e6, reduce_bytes_per_s=2e6).report
    times_s = report["total_time_s"]
    # A strong node maps 2/3 at full speed. A weak one reduces 1/7 at 3/4 of it.
    assert times_s["map"] == pytest.approx(0.7 * 2 / 3)
    assert times_s["reduce"] == pytest.approx(0.7 / 7 / (2 * 3 / 4), rel=0.1)
    assert times_s["plan"] > 0
    parts_s = sum(times_s[name] for name in ("map", "plan", "shuffle", "reduce"))
    assert times_s["total"] == pytest.approx(parts_s - times_s["overlap"])
    assert times_s["overlap"] <= times_s["plan"]


def test_each_change_from_the_preset_is_named(prose):
    report = hcmr_app.run("wordcount", prose, snr=25, channel={"doppler_hz": 3}).report
    assert report["channel_changes"] == {"snr_db": 25, "doppler_hz": 3}
    assert "(indoor with doppler_hz=3, 25 dB)" in summarise(report, Path("out"))
