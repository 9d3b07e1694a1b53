"""A sweep's plots: what goes where, and the files that `--figures` writes."""

import re
from itertools import combinations
from xml.etree import ElementTree

import pytest

import hcmr_app
from hcmr_app.experiments.figures.curves import draw_all
from hcmr_app.experiments.reports.folder import write_report
from hcmr_app.experiments.reports.sweep import build_section
from hcmr_app.experiments.table import Table
from hcmr_app.inputs.files import find_files
from phy.errors import BadInput

RING = """
from fractions import Fraction

def place(shares, width: int = 2):
    for first in range(7):
        yield {(first + step) % 7 + 1 for step in range(width)}, Fraction(1, 7)
"""
STUDY = """
    settings = { radio = "wired", megabytes = 0.02 }
    [grid]
    scheme = ["uncoded", "zf", "ring.py"]
    scheme_params.width = [2, 3, 5]
"""
IN_TWO_GRIDS = """
    settings = { radio = "wired", megabytes = 0.02 }
    [[grid]]
    scheme = ["uncoded", "zf"]
    [[grid]]
    scheme = "ring.py"
    scheme_params.width = [2, 3, 5]
"""
RATES = """
    settings = { radio = "wired", megabytes = 0.01 }
    grid = { link.wired_rate_bps = [1e6, 5e6], scheme = ["uncoded", "hcmr"] }
"""


@pytest.fixture(autouse=True)
def ring(write):
    write("ring.py", RING)


def drawn(drawing, source="measured"):
    curves = {}
    for _, row in drawing.rows:
        if row["source"] == source:
            curves.setdefault(row["series"], {})[row["x"]] = row["y"]
    return curves


@pytest.mark.parametrize("text", [STUDY, IN_TWO_GRIDS])
def test_baselines_run_once_and_are_level_beside_a_schemes_parameter(sweep, text):
    table = sweep(f"plot.y = 'gain'\n{text}")
    assert table.succeeded == 5
    (drawing,) = draw_all(table)
    curves = drawn(drawing)
    assert curves["uncoded"] == {2: 1, 5: 1} and len(set(curves["zf"].values())) == 1
    assert curves["ring.py"][2] < curves["ring.py"][3] < curves["ring.py"][5]
    assert len({pen.marker for pen in drawing.keys.values()}) == 3  # so it reads in grey


def test_each_scheme_has_its_own_theory_which_needs_none_of_its_code(sweep, tmp_path):
    table = sweep(f"plot = {{ y = 'gain', theory = true }}\n{STUDY}")
    (tmp_path / "ring.py").unlink()
    (drawing,) = draw_all(table)
    ratios = {c["scheme_params.width"]: 3 / 7 / c.mean("load") for c in table.cells[2:]}
    assert drawn(drawing, "theory")["ring.py"] == pytest.approx(ratios)
    assert drawn(drawing, "theory")["zf"][2] == pytest.approx(3)


def test_plots_are_files_a_column_wide_with_the_users_labels_as_text(sweep, tmp_path):
    labels = r"""
    [plot]
    y = ["total_time_s", "gain"]
    x_label = 'Cost in $ and $\bad{'
    y_label = "$x^2$ <b>"
    labels = { ring.py = "_Ours, $5 or $6", uncoded = "TDMA" }
    """
    sweep(STUDY + labels)
    _, first, second = write_report(tmp_path / "out", "svg")
    assert (first.name, second.name) == ("plot-total_time_s.svg", "plot-gain.svg")
    texts = [{"".join(e.itertext()) for e in ElementTree.parse(f).iter()} for f in (first, second)]
    assert {"Cost in $ and $\\bad{", "$x^2$ <b>", "_Ours, $5 or $6", "TDMA", "zf"} <= texts[0]
    assert "Airtime gain over TDMA" in texts[1]
    pdf = write_report(tmp_path / "out", "pdf")[1].read_bytes()
    assert re.search(rb"MediaBox \[ 0 0 252 ", pdf) and b"/Type3" not in pdf


def test_plots_are_known_as_our_own_and_never_replace_a_users_file(sweep, write, tmp_path):
    sweep(f"plot.y = 'gain'\n{RATES}")
    for ending in ("pdf", "pdf", "svg", "png"):
        write_report(tmp_path / "out", ending)
    assert {path.name for path in find_files([tmp_path])} == {"ring.py", "sweep.toml"}
    write("out/plot-gain.svg", "mine")
    with pytest.raises(BadInput, match=r"plot-gain\.svg exists"):
        write_report(tmp_path / "out", "svg")
    sweep(RATES, overwrite=True)
    assert [path.name for path in tmp_path.glob("out/plot-*")] == ["plot-gain.svg"]


def test_a_label_that_names_no_curve_is_noted(sweep):
    notes = build_section(sweep(f"plot.labels = {{ hcmr = 'A', hmcr = 'B' }}\n{RATES}")).notes
    assert notes == ["[plot] labels has hmcr, but the curves are uncoded; hcmr."]


def test_y_is_obeyed_beside_a_figure(sweep, tmp_path, read_csv):
    text = """
        figure = "goodput"
        settings.megabytes = 0.003
        grid = { channel.doppler_hz = [0, 3], scheme = "uncoded" }
        plot.y = "airtime_s"
    """
    build_section(sweep(text), tmp_path)
    axes = {(row["x_axis"], row["y_axis"]) for row in read_csv(tmp_path / "goodput.csv")}
    assert axes == {("Doppler (Hz)", "Airtime (s)")}


def test_a_figure_never_averages_over_a_setting_that_it_has_no_axis_for(sweep):
    text = """
        figure = "load"
        settings = { radio = "wired", megabytes = 0.01 }
        grid = { functions = [7, 14], gamma2 = ["1/4", "1/2"] }
    """
    (drawing,) = draw_all(sweep(text))
    assert {name: list(points) for name, points in drawn(drawing).items()} == {
        f"Functions = {count}": [0.375, 0.75] for count in (7, 14)
    }


def test_intervals_do_not_overprint(sweep):
    text = """
        settings = { kind = "link", max_frames = 2, payload_bytes = 10 }
        grid = { snr = [-20, -19, -18], mcs = ["bpsk-1/2", "qpsk-1/2", "16qam-1/2"] }
    """
    (drawing,) = draw_all(sweep(text))
    drawing.render("png")
    bars = drawing.panels[0].axes.collections
    places = [bar.get_transform().transform(bar.get_segments()[0])[0, 0] for bar in bars]
    point = drawing.figure.dpi / 72
    assert len(places) == 3 and all(abs(a - b) > 2 * point for a, b in combinations(places, 2))


def test_rooms_are_named_by_what_they_set_and_share_one_axis(sweep):
    rooms = """
        settings = { kind = "link", max_frames = 2, snr = -30 }
        [grid]
        room = [{ preset = "office" }, { channel.delay_spread_s = 1e-7 }, {}]
    """
    names = ["office", "Delay spread 100 ns", "default"]
    (drawing,) = draw_all(sweep(rooms))
    assert [tick.get_text() for tick in drawing.panels[0].axes.get_yticklabels()] == names
    (drawing,) = draw_all(sweep(f"{rooms}    payload_bytes = [10, 20]", out="more"))
    assert list(drawing.keys) == names


HALVING = """
from hcmr_app import Stage

def start(key, line):
    yield line[:2], 1

def count(key, ones):
    yield key, sum(ones)

def stages(data):
    for step in range(4):
        yield Stage(map=start, reduce=count, source=data, share=True)
        data.record(loss=0.5**step)
"""


def test_a_jobs_number_is_a_column_and_a_curve_against_total_time(sweep, write, tmp_path, read_csv):
    write("halving.py", HALVING)
    table = sweep("""
        settings = { job = "halving.py", radio = "wired", megabytes = 0.01 }
        grid.scheme = ["mr", "packed"]
        plot = { x = "total_time_s", y = "job.loss" }
    """)
    assert [row["job.loss"] for row in read_csv(tmp_path / "out/results.csv")] == ["0.125"] * 2
    (drawing,) = draw_all(Table.read(tmp_path / "out"))
    for cell, curve in zip(table.cells, drawn(drawing).values(), strict=True):
        assert list(curve.values()) == [1, 0.5, 0.25, 0.125]
        assert max(curve) == pytest.approx(cell.mean("total_time_s"))


def test_a_runs_page_has_the_jobs_numbers_and_what_was_shared(write, tmp_path):
    job, text = write("halving.py", HALVING), write("a.txt", "red\nfox\n" * 9)
    report = hcmr_app.run(job, text, tmp_path / "out", radio="wired").report
    page, *plots = write_report(tmp_path / "out", "svg")
    assert f"by air</dt><dd>{report['shared_bytes']}<" in page.read_text("utf-8")
    assert [plot.name for plot in plots] == ["plot-timeline.svg", "plot-job.svg"]
    assert ">share<" in plots[0].read_text("utf-8") and ">loss<" in plots[1].read_text("utf-8")


def test_a_parameter_that_is_no_number_names_its_schemes_bars(sweep):
    (drawing,) = draw_all(sweep("plot.y = 'load'\n" + STUDY.replace("[2, 3, 5]", "['2', '3']")))
    ticks = [tick.get_text() for tick in drawing.panels[0].axes.get_yticklabels()]
    assert ticks == ["uncoded", "zf", "ring.py, width = 2", "ring.py, width = 3"]


def test_two_schemes_never_share_a_curve_along_the_nodes(sweep):
    text = """
        settings = { radio = "wired", megabytes = 0.01 }
        grid.both = [{ scheme = "zf", k1 = 3 }, { scheme = "packed", k1 = 6 }]
        plot = { x = "nodes", y = "slot_count" }
    """
    (drawing,) = draw_all(sweep(text))
    assert {name: [*at] for name, at in drawn(drawing).items()} == {"zf": [7], "packed": [10]}


def test_the_model_is_drawn_and_keyed_only_where_it_compares_with_runs(sweep):
    table = sweep("""
        settings = { megabytes = 0.002, speeds = [1, 1], redundancy = 1, scheme = "uncoded" }
        grid = { snr = [20, 30], kind = ["run", "model"] }
        plot.y = ["gain", "airtime_s", "bits_per_sample"]
    """)
    for drawing in draw_all(table):
        drawn = any(row["source"] == "model" for _, row in drawing.rows)
        assert drawn == ("no markers: rate model" in drawing.keys) == (drawing.name == "gain")
