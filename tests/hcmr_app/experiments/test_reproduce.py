"""Every figure, from sweep files cut down as a user might change them."""

import re

import pytest

from hcmr_app.experiments import FIGURES, SHIPPED
from hcmr_app.experiments.points import Outcome
from hcmr_app.experiments.reports.folder import write_report
from hcmr_app.experiments.reports.reproduce import reproduce
from hcmr_app.experiments.reports.sweep import build_section
from hcmr_app.experiments.sweep import load
from hcmr_app.experiments.table import Table
from phy.errors import BadInput

PAIR = 'scheme = ["uncoded", "hcmr"]'
THREE = 'scheme = ["uncoded", "zf", "hcmr"]'
TINY = {
    "headline": 'megabytes = 0.05}\ngrid = { scheme = ["zf", "auto"] }',
    "rooms": f"megabytes = 0.05}}\ngrid = {{ room = [{{ snr = 30 }}, {{ snr = 20 }}], {THREE} }}",
    "goodput": f"megabytes = 0.02}}\ngrid = {{ channel.delay_spread_s = [0, 1e-7], {PAIR} }}",
    "load": f'megabytes = 0.5}}\ngrid = {{ gamma2 = ["1/4", "1/2"], {PAIR} }}',
    "total-time": f"megabytes = 0.02}}\ngrid = {{ redundancy = [1, 3], {PAIR} }}",
    "gain-snr": f"""megabytes = 0.02}}\ngrid = {{ snr = [25, 35], {THREE}, room = [
        {{}}, {{ link.power = "total" }}], kind = ["run", "model"] }}""",
    "job-size": f"snr = 30}}\ngrid = {{ megabytes = [0.003, 0.4], {PAIR} }}",
    "impairments": f"megabytes = 0.02}}\ngrid = {{ link.feedback_bits = [4, 8], {PAIR} }}",
    "frame-loss": 'max_frames = 5}\ngrid = { mcs = "qpsk-1/2", snr = [-1, 0.5, 9] }',
    "loss": f"megabytes = 0.05, columns = 50, params.iterations = 2}}\ngrid = {{ {PAIR} }}",
    "complexity": 'megabytes = 0.3}\ngrid = { k1 = [3, 6], k2 = 3, scheme = ["hcmr", "packed"] }',
}
METRICS = {
    "headline": ["total_time_s"],
    "load": ["measured_load"],
    "total-time": ["total_time_s"],
    "gain-snr": ["bits_per_sample", "gain", "gain_over_zf"],
    "impairments": ["bits_per_sample"],
    "goodput": ["bits_per_sample"],
    "frame-loss": ["frame_loss"],
    "complexity": ["chunk_count", "slot_count"],
}


def words(page):
    return re.sub("<[^>]*>", "", page.read_text("utf-8"))


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    (folder / "sweeps").mkdir()
    for name, tiny in TINY.items():
        full = (SHIPPED / f"{name}.toml").read_text("utf-8").partition("\n[quick]")[0]
        text = f"{full}\n[quick]\nseeds = 1\nsettings = {{{tiny}\n"
        (folder / f"sweeps/{name}.toml").write_text(text, "utf-8")
    sections = reproduce(folder, workers=1, quick=True)
    assert {name: section.notes for name, section in sections.items()} == {n: [] for n in FIGURES}
    return folder


def test_each_figure_is_a_png_and_a_vector_pdf_on_one_page(out):
    for name in FIGURES:
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        pdf = (out / f"{name}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF") and b"/Subtype /Image" not in pdf and b"/Type3" not in pdf
    page = (out / "report.html").read_text("utf-8")
    assert page.count("<img") == len(FIGURES)
    assert page.count("things flatter a gain") == 1 and "is no measurement" in page


def test_every_measured_point_is_a_run(out, read_csv):
    for name, metrics in METRICS.items():
        runs = [
            r for r in read_csv(out / "sweeps" / name / "results.csv") if r.get("kind") != "model"
        ]
        drawn = read_csv(out / f"{name}.csv")
        measured = {row["y"] for row in drawn if row["source"] == "measured"}
        assert measured and measured <= {run[metric] for run in runs for metric in metrics}


def test_the_table_of_rooms_gives_goodput_and_both_gains(out, read_csv):
    runs = {(r["snr"], r["scheme"]): r for r in read_csv(out / "sweeps/rooms/results.csv")}
    heading, *rows = build_section(Table.read(out / "sweeps/rooms")).rows
    assert heading == ["snr", "scheme", "seeds", "bits_per_sample", "gain", "gain_over_zf"]
    assert [tuple(row[:2]) for row in rows] == list(runs)
    for room, scheme, _, goodput, *gains in rows:
        airtime_s, sent_bytes = (
            float(runs[room, scheme][n]) for n in ("airtime_s", "delivered_bytes")
        )
        ratios = [float(runs[room, over]["airtime_s"]) / airtime_s for over in ("uncoded", "zf")]
        expected = [8 * sent_bytes / (20e6 * airtime_s), *ratios]
        assert [float(goodput), *map(float, gains)] == pytest.approx(expected, rel=1e-3)


def test_only_an_interval_over_the_strongest_baseline_makes_a_win_or_a_loss():
    """Every mean here differs from zf's, but one interval holds 1."""
    grid = {"snr": [10, 20, 30], "scheme": ["uncoded", "zf", "hcmr"]}
    sweep = load({"seeds": 3, "settings": {"megabytes": 1}, "grid": grid}, quick=False)
    airtimes_s = {
        ("zf", 10): [0.80, 0.81, 0.82],
        ("zf", 20): [0.90, 0.95, 1.02],
        ("uncoded", 30): [1.02, 1.03, 1.025],
        **{("hcmr", snr): [1, 1, 1] for snr in grid["snr"]},
    }
    outcomes = {
        (case.key, seed): Outcome(case.key, seed, {"airtime_s": time_s})
        for case in sweep.cases
        for seed, time_s in enumerate(
            airtimes_s.get((case.values["scheme"], case.values["snr"]), [3] * 3)
        )
    }
    assert build_section(Table(sweep, outcomes)).verdict == [
        "In airtime, against zf, hcmr loses (SNR 10 dB) and is level (SNR 20 dB).",
        "In airtime, against uncoded, hcmr wins (SNR 30 dB).",
    ]


def test_equal_total_power_has_its_own_panel_of_runs_and_model(out, read_csv):
    runs = read_csv(out / "sweeps/gain-snr/results.csv")
    gains = {r["gain"] for r in runs if r["link.power"] == "total" and r["scheme"] == "hcmr"}
    drawn = {(r["panel"], r["source"]) for r in read_csv(out / "gain-snr.csv") if r["y"] in gains}
    assert drawn == {("d", "measured"), ("d", "model")}


def test_an_axis_has_the_unit_that_suits_its_values(out, read_csv):
    drawn = {(row["x_axis"], row["x"]) for row in read_csv(out / "goodput.csv")}
    assert drawn == {("Delay spread (ns)", "0"), ("Delay spread (ns)", "100")}


def test_the_figures_hold_the_papers_example(out, read_csv):
    def value(name, series, source, x, panel="a"):
        wanted = {"series": series, "source": source, "x": x, "panel": panel}.items()
        (row,) = (row for row in read_csv(out / f"{name}.csv") if row.items() >= wanted)
        return float(row["y"])

    assert value("load", "hcmr", "theory", "0.75") == pytest.approx(3 / 28)
    assert value("load", "isolated groups (Remark 2)", "theory", "0.75") == pytest.approx(1 / 7)
    assert value("load", "hcmr", "measured", "0.75") == pytest.approx(3 / 28, rel=0.25)
    assert value("complexity", "hcmr", "measured", "9") == 15 * 3
    assert value("complexity", "hcmr", "theory", "9", "b") == value(
        "complexity", "hcmr", "measured", "9", "b"
    )
    assert value("job-size", "hcmr", "theory", "0.4") == pytest.approx(4)
    assert (
        value("job-size", "hcmr", "measured", "0.003")
        < 1
        < value("job-size", "hcmr", "measured", "0.4")
    )


def test_a_rerun_keeps_results_and_the_full_version_does_not_replace_them(out):
    journal, page = out / "sweeps/load/points.jsonl", out / "report.html"
    before = journal.read_bytes(), words(page)
    with pytest.raises(BadInput, match="holds the quick version"):
        reproduce(out, workers=1)
    page.write_text("mine")
    with pytest.raises(BadInput, match=r"report\.html exists"):
        write_report(out)
    page.unlink()
    write_report(out)
    assert (journal.read_bytes(), words(page)) == before


@pytest.mark.parametrize("name", ["report.html", "reproduce.json", "load.png"])
def test_a_users_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(BadInput, match=f"{name} exists, and nothing shows"):
        reproduce(tmp_path, ["load"], workers=1, quick=True, overwrite=True)
    assert (tmp_path / name).read_text() == "{}"
