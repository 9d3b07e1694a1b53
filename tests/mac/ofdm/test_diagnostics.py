import re

import pytest

import hcmr_app
from benchmarks.diagnostics import ROOMS, examine
from hcmr_app.generate import write_sort_records
from hcmr_app.settings import Settings
from mac.ofdm.diagnostics.burst_log import _Sample
from mac.settings import LinkSettings
from phy.radio.pluto.settings import PlutoSettings
from phy.radio.settings import ChannelSettings

TABLES = {"link": LinkSettings, "channel": ChannelSettings, "pluto": PlutoSettings, "": Settings}


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return write_sort_records(tmp_path_factory.mktemp("sort") / "records.txt", 1_000_000)


@pytest.mark.parametrize("room", ["still", "20 dB", "3 Hz", "150 ns", "EVM -20 dB", "jitter"])
def test_null_depth_is_the_simulators_and_the_cause_is_named(records, room):
    channel, causes = ROOMS[room]
    reported_db, true_db, diagnosis = examine(records, channel, seed=4)
    assert reported_db == pytest.approx(true_db, abs=1.5)
    assert (diagnosis and diagnosis["cause"]) in causes
    if diagnosis:
        named = re.findall(r"\b(?:(link|channel|pluto)\.|(?=\w+=))(\w+)", diagnosis["advice"])
        assert named and all(name in TABLES[table].__struct_fields__ for table, name in named)


@pytest.mark.parametrize("seed", [0, 4])
def test_a_tiny_job_in_the_default_room_blames_nothing(tmp_path, seed):
    (path := tmp_path / "words.txt").write_text("ada soup\nben dish\nada bread\n" * 3)
    assert hcmr_app.run("wordcount", [path], seed=seed).report["measurements"]["diagnosis"] is None


def test_a_sample_of_bursts_is_bounded_and_in_step_with_no_cycle():
    sample = _Sample(64)
    for number in range(6000):
        sample.seen += 1
        if sample.takes(number):
            sample.keep({"number": number})
    numbers = [burst["number"] for burst in sample.kept.values()]
    assert len(numbers) < 64 and len(numbers) * sample.weight == pytest.approx(6000, rel=0.1)
    assert {number % 4 for number in numbers} == {0, 1, 2, 3}
    assert min(numbers) < 400 and max(numbers) > 5600
