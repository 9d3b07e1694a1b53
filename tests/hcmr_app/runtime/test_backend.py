"""Users' radios, written as docs/radios.md says."""

import re
from pathlib import Path

import pytest

import hcmr_app
from hcmr_app import BadInput
from hcmr_app.cli.summary import summarise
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
    assert "node 5 went silent during shuffle: its cable is out" in summary
    assert "all is well" in summary


def test_another_radios_setting_is_refused_not_ignored(prose, write):
    with pytest.raises(BadInput, match="gnuradio_transmit needs --radio gnuradio"):
        hcmr_app.run("wordcount", prose, gnuradio_transmit=write("chain.py", ""))
