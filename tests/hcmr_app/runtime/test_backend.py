"""Users' radios, written as docs/radios.md says."""

import re
from pathlib import Path

import pytest

import hcmr_app
from hcmr_app import BadInput
from hcmr_app.cli.summary import summarise
from hcmr_app.runtime.backend import Backend
from hcmr_app.settings import settings_from
from phy.radio.interface import RadioGone
from phy.radio.medium import MediumRadio
from phy.radio.scenario import draw_scenario
from phy.radio.settings import channel_settings
from phy.radio.sim.medium import SimMedium

DOCS = Path(__file__).parents[3] / "docs"


@pytest.fixture
def halved(write):
    return write(
        "halved.py",
        re.search(r"```python\n(.*?)```", (DOCS / "radios.md").read_text("utf-8"), re.S)[1],
    )


def mean_snr_db(report):
    snrs_db = [snr for row in report["measurements"]["link_snr_db"] for snr in row if snr]
    return sum(snrs_db) / len(snrs_db)


def test_a_medium_from_a_file_carries_the_samples_and_is_recorded(halved, prose, counts):
    ours, theirs = (hcmr_app.run("wordcount", prose, radio=r, snr=20) for r in ("sim", halved))
    assert theirs.pairs() == counts
    assert mean_snr_db(ours.report) - mean_snr_db(theirs.report) == pytest.approx(3, abs=0.5)
    assert theirs.report["radio"] == theirs.report["settings"]["radio"] == str(halved)
    assert len(theirs.report["parts"]["radio"]["digest"]) == 64
    assert ours.report["parts"]["radio"] == {"name": "sim", "digest": ""}


def test_a_medium_from_a_file_may_mix_antennas_and_is_held_to_their_shape(halved, prose, counts):
    result = hcmr_app.run("wordcount", prose, radio=halved, antennas=[2, 1, 3], **THREE)
    links = result.report["measurements"]["channel"]["links"]
    assert result.pairs() == counts and len(links) == 2 * (2 * 1 + 2 * 3 + 1 * 3)
    first_only = """
    def collect(self, node, until):
        return [c._replace(samples=c.samples[0]) for c in super().collect(node, until)]

    def send("""
    halved.write_text(halved.read_text().replace("\n    def send(", first_only))
    with pytest.raises(BadInput, match=r"complex array \[2 antennas, sample\]"):
        hcmr_app.run("wordcount", prose, radio=halved, antennas=2, **THREE)


def test_a_mistake_in_a_method_is_told_with_its_line(halved, prose, tmp_path):
    halved.write_text(halved.read_text().replace("0.5**0.5", "half"))
    with pytest.raises(BadInput, match=r"NameError.*halved\.py, line 10, in send"):
        hcmr_app.run("wordcount", prose, tmp_path / "out", radio=halved)
    assert not list(tmp_path.glob("out/part-*"))


class Bench:
    """A radio for each node. Node 5's is unplugged after it has been brought up."""

    blocks = False

    def __init__(self):
        self.medium = SimMedium(draw_scenario(channel_settings(), 7, 0))

    def open_radio(self, node, settings):
        return Unit(self.medium, node)

    def bring_up(self, ask):
        self.woken = ask("wake", 5)

    def describe(self, medium, ask):
        return {"notes": ["all is well"], "versions": {"bench": "2"}, "woken": len(self.woken)}


class Unit(MediumRadio):
    def __init__(self, medium, node):
        super().__init__(medium, node)
        self.node = node

    def wake(self, doomed):
        self.gone = self.node == doomed

    def collect(self, until):
        if self.gone:
            raise RadioGone("its cable is out")
        return super().collect(until)


def test_an_object_is_brought_up_described_and_may_lose_a_unit(prose, counts, tmp_path):
    result = hcmr_app.run("wordcount", prose, radio=Bench())
    report = result.report
    assert result.pairs() == counts
    assert (report["radio"], report["channel"], report["versions"]["bench"]) == ("Bench", None, "2")
    assert report["radio_details"] == {"woken": 7}
    summary = summarise(report, tmp_path)
    assert re.search(r"node 5 went silent during \w+: its cable is out", summary)
    assert "all is well" in summary


def test_another_radios_setting_is_refused_not_ignored(prose, write):
    with pytest.raises(BadInput, match="gnuradio_transmit needs --radio gnuradio"):
        hcmr_app.run("wordcount", prose, gnuradio_transmit=write("chain.py", ""))


def changed_example(write, old, new):
    text = (DOCS / "examples/radio.py").read_text("utf-8")
    assert text.count(old) == 1
    return write("changed.py", text.replace(old, new))


CAPTURE = "Capture(start, heard.astype(np.complex64))"
COLLECTED = "[self.hear(node, start, stop) for start, stop in queued if stop <= until]"
THREE = {"scheme": "nullfree", "speeds": "1,1,1", "redundancy": 2, "processes": 1}


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        (CAPTURE, "Capture(start, heard * np.nan)", "finite samples"),
        (CAPTURE, "Capture(start, heard * 1e30)", "on a scale from"),
        (CAPTURE, "Capture(start, heard * 0)", "nothing but zeros"),
        (CAPTURE, "Capture(start, heard[:-5])", "start and count as queued"),
        (CAPTURE, "Capture(start + 1, heard)", "start and count as queued"),
        (CAPTURE, "Capture(start, heard.real)", "float64.*complex array"),
        (CAPTURE, "Capture(start, heard[None])", "one-dimensional"),
        (CAPTURE, "Capture(start, list(heard))", "complex array"),
        (CAPTURE, "Capture(heard, start)", "a whole start"),
        (CAPTURE, "(start, heard)", r"Capture\(start, samples\)"),
        (CAPTURE, "None", r"Capture\(start, samples\)"),
        (COLLECTED, "None", "a list of Capture"),
        (COLLECTED, "[]", "every window that has ended"),
        (COLLECTED, f"2 * {COLLECTED}", "each window once"),
        ("carrier_hz=2.4e9", "carrier_hz=0", "info.carrier_hz gave 0"),
        ("sample_rate_hz=20e6", "sample_rate_hz='20e6'", "info.sample_rate_hz"),
        ("lead_samples=1000", "lead_samples=np.nan", "info.lead_samples"),
        ("lead_samples=1000", "lead_samples=1000, antennas=5", "info.antennas gave 5"),
        ("return RadioInfo(", "return dict(", "a RadioInfo"),
        ("return self.time\n", "return self.time + 0.5\n", r"now\(\) gave 0.5"),
        ("samples.copy()))\n        return on_time", "samples))", r"send\(\) gave None"),
        ("def close", "def shut", r"the method close\(\)"),
        ("return FlatAir(", "FlatAir(", "open_medium gave None"),
    ],
)
def test_a_wrong_answer_names_the_radio_and_the_rule(prose, write, old, new, rule):
    with pytest.raises(BadInput, match=rf"radio \S*changed\.py, .*{rule}") as refusal:
        hcmr_app.run("wordcount", prose, radio=changed_example(write, old, new), **THREE)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (CAPTURE, "Capture(float(start), 1e9 * np.repeat(heard, 2)[::2])"),
        (CAPTURE, "Capture(np.int32(start), 1e-9 * heard)"),
        ("0.02 * self.draw", "0 * self.draw"),
        ("lead_samples=1000", "lead_samples=0.07 * 1e4"),
        ("lead_samples=1000", "lead_samples=0"),
    ],
)
def test_answers_that_can_mean_only_one_thing_are_taken(prose, counts, write, old, new):
    radio = changed_example(write, old, new)
    assert hcmr_app.run("wordcount", prose, radio=radio, **THREE).pairs() == counts


def test_radios_that_are_tuned_apart_are_refused(prose):
    class Apart(Bench):
        def open_radio(self, node, settings):
            unit = super().open_radio(node, settings)
            unit.info = unit.info._replace(sample_rate_hz=node * 1e6)
            return unit

    with pytest.raises(BadInput, match="one sample rate and one carrier"):
        hcmr_app.run("wordcount", prose, radio=Apart())


@pytest.mark.parametrize(
    ("given", "details", "note"),
    [
        ("{'gains': medium.gains[:1, :1] * 0 + 2j}", {"gains": [[[0, 2]]]}, None),
        ("{'notes': 'all is well', 'versions': {'mine': 2}}", {}, "all is well"),
        ("{'it': medium, 3: np.nan}", {"3": None}, "was not kept whole: 'it'"),
        ("{'notes': 7, 'versions': 'new', 'odd': '\\udcff'}", {}, "was not kept whole: 'notes'"),
        ("['fine']", {}, "it must give a dict"),
        ("1 / 0", {}, "ZeroDivisionError"),
    ],
)
def test_what_describe_gives_never_loses_a_run(
    prose, counts, write, tmp_path, given, details, note
):
    describe = f"def describe(medium, ask):\n    return {given}\n\n\ndef open_medium"
    radio = changed_example(write, "def open_medium", describe)
    result = hcmr_app.run("wordcount", prose, tmp_path / "out", radio=radio, **THREE)
    assert result.pairs() == counts and result.report["radio_details"] == details
    assert note is None or note in summarise(result.report, tmp_path)


@pytest.mark.parametrize(
    ("radio", "table"),
    [
        ("pluto", {"uris": ["ip:127.0.0.1:5001", " ip:127.0.0.1:05001"]}),
        ("soapy", {"devices": ["driver=bench,addr=1", "addr = 1, driver = bench"]}),
    ],
)
def test_an_address_may_be_given_twice_only_where_hosts_differ(radio, table):
    given = {"radio": radio, radio: table | {"frequency_hz": 915e6}}
    with pytest.raises(BadInput, match="is given twice"):
        Backend(settings_from(given)).check(2)
    Backend(settings_from(given | {"dask": "tcp://127.0.0.1:8786"})).check(2)
