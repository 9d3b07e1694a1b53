"""Tests for real radios. They transmit, and run only when given a bench's settings:

HCMR_BENCH=bench.toml pytest tests/hardware

The file names the `radio`, and has its `[pluto]` or `[soapy]` table for this host's units.
For Plutos, HCMR_PLUTO_URIS and HCMR_PLUTO_FREQUENCY do as well, with any further settings in the
file HCMR_PLUTO_CONFIG.
"""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import hcmr_app
from hcmr_app.doctor.radios import examine_radios
from hcmr_app.doctor.rig import Rig
from hcmr_app.runtime.backend import Backend
from hcmr_app.runtime.nodes.start import started_nodes
from hcmr_app.settings import RADIOS, settings_from
from phy.radio.devices.probes import find_marker, make_marker
from phy.radio.interface import SamplesLost
from phy.radio.pluto.settings import MUTED_GAIN_DB
from phy.radio.pluto.tones import TONES, find_tones
from phy.radio.pluto.unit import Unit

CONFIG = os.environ.get("HCMR_BENCH") or os.environ.get("HCMR_PLUTO_CONFIG")
GIVEN = {}
if uris := os.environ.get("HCMR_PLUTO_URIS", "").split():
    GIVEN = {"radio": "pluto", "uri": uris, "frequency": os.environ.get("HCMR_PLUTO_FREQUENCY")}

pytestmark = pytest.mark.skipif(not (CONFIG or GIVEN), reason="HCMR_BENCH names no radios")


@pytest.fixture
def settings():
    assert "PYTEST_XDIST_WORKER" not in os.environ, "radios cannot be shared: run without -n"
    return settings_from(GIVEN, CONFIG)


@pytest.fixture
def count(settings):
    return RADIOS.load(settings.radio).call("count_units", settings)


@pytest.fixture
def radios(settings, count):
    backend = Backend(settings)
    backend.check(count)
    with started_nodes(settings, count, None) as network:
        backend.bring_up(Rig(network, count, backend).ask)
        yield [worker.radio for worker in network.workers.values()]


def on_first_antenna(radio, samples):
    rows = np.zeros(radio.info.shape(len(samples)), np.complex64)
    np.atleast_2d(rows)[0] = samples
    return rows


def test_each_radio_hears_its_sends_on_time_through_seconds_of_streaming(radios):
    marker = make_marker("hardware")
    for radio in radios:
        with suppress(SamplesLost):  # it may have lost samples while it waited for its turn
            radio.collect(radio.now())
        for turn in range(4):
            antenna = turn % radio.info.antennas
            sent = np.roll(on_first_antenna(radio, marker), antenna, axis=0)
            start = radio.now() + round(radio.info.sample_rate_hz / 4)
            assert radio.send(start, sent)
            assert radio.capture(start - 100, len(marker) + 200)
            (capture,) = radio.collect(start + len(marker) + 100)
            assert abs(find_marker(marker, np.atleast_2d(capture.samples)[antenna])[0] - 100) <= 1
        assert not radio.send(radio.now() - 1, sent)


def test_closing_mutes_each_pluto(settings, request):
    if settings.radio != "pluto":
        pytest.skip("only a Pluto's state outlives its program")
    for radio in request.getfixturevalue("radios"):
        radio.close()
        unit = Unit(radio.name, settings.pluto)
        for antenna in range(settings.pluto.antennas):
            assert getattr(unit.sdr, f"tx_hardwaregain_chan{antenna}") == MUTED_GAIN_DB
        assert unit.sdr._get_iio_attr("altvoltage1", "powerdown", True) == 1
        unit.disconnect()


def test_a_closed_radio_is_not_heard(radios):
    if len(radios) < 2:
        pytest.skip("it takes a second radio to listen")
    (sender, listener, *_), heard = radios, []
    lead = sender.info.lead_samples
    for is_closed in (False, True):
        assert sender.send(
            sender.now() + 2 * lead, on_first_antenna(sender, np.resize(TONES, 3 * lead))
        )
        start = listener.now() + 3 * lead
        assert listener.capture(start, lead)
        if is_closed:
            sender.close()
        (capture,) = listener.collect(start + 3 * lead)
        heard.append(find_tones(np.atleast_2d(capture.samples)[0]) is not None)
    assert heard == [True, False]


def test_the_doctor_passes_all_that_needs_no_shared_reference(settings, count):
    findings = examine_radios(settings, count)
    wrong = {f.stage: f.lines for f in findings if f.verdict in ("failed", "warning")}
    assert wrong.keys() <= {"phase stability", "null"}, wrong


def test_a_word_count_is_exact(count):
    if count < 2:
        pytest.skip("a shuffle needs two radios")
    text = Path(os.__file__)
    cluster = {"speeds": [1] * count, "redundancy": min(2, count - 1), "scheme": "packed"}
    result = hcmr_app.run("wordcount", [text], config=CONFIG, **cluster, **GIVEN)
    assert dict(result.pairs()) == Counter(text.read_text(encoding="utf-8").split())
