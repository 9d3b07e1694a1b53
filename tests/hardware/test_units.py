"""Tests for real Plutos. They transmit, and run only when given units and a frequency:

HCMR_PLUTO_URIS="ip:192.168.2.1 ip:192.168.3.1" HCMR_PLUTO_FREQUENCY=915e6 pytest tests/hardware

HCMR_PLUTO_CONFIG may name a settings file, for gains, the sample rate and the lead time.
"""

import os
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import pytest

import hcmr_app
from hcmr_app.doctor.radios import examine_radios
from hcmr_app.settings import settings_from
from phy.radio.interface import SamplesLost
from phy.radio.pluto.bring_up import bring_up
from phy.radio.pluto.hosted import HostedRadio
from phy.radio.pluto.probes import find_marker, make_marker
from phy.radio.pluto.settings import MUTED_GAIN_DB
from phy.radio.pluto.unit import Unit

URIS = os.environ.get("HCMR_PLUTO_URIS", "").split()
CONFIG = os.environ.get("HCMR_PLUTO_CONFIG")
GIVEN = {"uri": URIS, "frequency": os.environ.get("HCMR_PLUTO_FREQUENCY")}

pytestmark = pytest.mark.skipif(not URIS, reason="HCMR_PLUTO_URIS names no units")


@pytest.fixture
def settings():
    assert "PYTEST_XDIST_WORKER" not in os.environ, "units cannot be shared: run without -n"
    return settings_from(GIVEN, CONFIG)


@pytest.fixture
def radios(settings):
    with ExitStack() as stack:
        opened = {
            node: stack.enter_context(closing(HostedRadio(settings.pluto, node)))
            for node in range(1, len(URIS) + 1)
        }
        bring_up(lambda *step: {node: radio.prepare(*step) for node, radio in opened.items()})
        yield list(opened.values())


def test_each_unit_keeps_its_offset_through_seconds_of_streaming(radios):
    marker = make_marker("hardware")
    for radio in radios:
        with suppress(SamplesLost):  # it may have lost samples while it waited for its turn
            radio.collect(radio.now())
        for _ in range(5):
            start = radio.now() + round(radio.info.sample_rate_hz / 2)
            assert radio.send(start, marker)
            assert radio.capture(start - 100, len(marker) + 200)
            (capture,) = radio.collect(start + len(marker) + 100)
            assert abs(find_marker(marker, capture.samples)[0] - 100) <= 1


def test_closing_mutes_each_unit(radios, settings):
    for radio in radios:
        radio.close()
        unit = Unit(radio.uri, settings.pluto)
        assert unit.sdr.tx_hardwaregain_chan0 == MUTED_GAIN_DB
        assert unit.sdr._get_iio_attr("altvoltage1", "powerdown", True) == 1
        unit.disconnect()


def test_the_doctor_passes_all_that_needs_no_shared_reference(settings):
    failed = {f.stage: f.lines for f in examine_radios(settings) if f.verdict == "failed"}
    assert failed.keys() <= {"phase stability", "null"}, failed


@pytest.mark.skipif(len(URIS) < 2, reason="a shuffle needs two units")
def test_a_word_count_is_exact():
    text = Path(os.__file__)
    cluster = {"speeds": [1] * len(URIS), "redundancy": min(2, len(URIS) - 1), "scheme": "packed"}
    result = hcmr_app.run("wordcount", [text], config=CONFIG, radio="pluto", **cluster, **GIVEN)
    assert dict(result.pairs()) == Counter(text.read_text(encoding="utf-8").split())
