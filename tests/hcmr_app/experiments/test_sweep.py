from fractions import Fraction

import pytest
from scipy import stats

import hcmr_app
from hcmr_app.experiments.points import Outcome
from hcmr_app.experiments.store import claimed
from hcmr_app.experiments.sweep import load, run_sweep
from hcmr_app.experiments.table import Table
from hcmr_app.generate import write_sort_records
from phy.errors import BadInput

WIRED = """
    seeds = {seeds}
    [settings]
    radio = "wired"
    job = "wordcount"
    input = "words.txt"
    [grid]
    scheme = ["uncoded", "hcmr"]
"""


@pytest.fixture(autouse=True)
def words(tmp_path):
    (tmp_path / "words.txt").write_text("".join(f"w{n % 97} x{n}\n" for n in range(300)))
    return tmp_path / "words.txt"


def test_rows_are_plain_runs_and_gains_pair_up_seeds(sweep, tmp_path, read_csv):
    sweep(
        'seeds = 3\n[settings]\nmegabytes = 0.02\nsnr = 20\n[grid]\nscheme = ["uncoded", "packed"]'
    )
    records = write_sort_records(tmp_path / "records.txt", 20_000)
    gains = []
    for row in read_csv(tmp_path / "out/results.csv")[3:]:
        uncoded_s, packed_s = (
            hcmr_app.run("sort", records, scheme=scheme, snr=20, seed=row["seed"]).report[
                "airtime_s"
            ]
            for scheme in ("uncoded", "packed")
        )
        gains.append(uncoded_s / packed_s)
        assert float(row["airtime_s"]) == pytest.approx(packed_s)
        assert float(row["gain"]) == pytest.approx(gains[-1])

    summary = {(r["scheme"], r["metric"]): r for r in read_csv(tmp_path / "out/summary.csv")}
    gain = summary["packed", "gain"]
    expected = stats.ttest_1samp(gains, 0).confidence_interval()
    assert [float(gain["ci_low"]), float(gain["ci_high"])] == pytest.approx(expected)
    assert len(set(gains)) == int(gain["seeds"]) == 3


def test_failed_points_are_rows_and_the_rest_go_on(sweep, tmp_path, read_csv):
    table = sweep(WIRED.format(seeds=1) + 'gamma2 = ["3/4", "1/2"]')
    rows = read_csv(tmp_path / "out/results.csv")
    assert [row["status"] for row in rows] == ["failed", "ok", "failed", "ok"]
    assert "exceeds --gamma1" in rows[0]["error"]
    assert (rows[0]["airtime_s"], table.failed) == ("", 2)
    failures = {r["gamma2"]: r["failed"] for r in read_csv(tmp_path / "out/summary.csv")}
    assert failures == {"0.75": "1", "0.5": "0"}


def test_a_rerun_measures_only_what_is_missing(sweep, tmp_path):
    sweep(WIRED.format(seeds=3), out="whole")
    sweep(WIRED.format(seeds=2))
    journal = tmp_path / "out/points.jsonl"
    torn = journal.read_bytes()[:-20]
    journal.write_bytes(torn)
    sweep(WIRED.format(seeds=3))
    assert journal.read_bytes().startswith(torn)
    assert len(journal.read_bytes().splitlines()) == 7  # six points and the torn line
    assert len({(tmp_path / out / "results.csv").read_bytes() for out in ("out", "whole")}) == 1


@pytest.mark.parametrize("change", ["seeds", "setting", "input"])
def test_earlier_results_are_dropped_only_when_asked(sweep, tmp_path, words, change):
    sweep(WIRED.format(seeds=2))
    before = (tmp_path / "out/results.csv").read_bytes()
    text = WIRED.format(seeds=1 if change == "seeds" else 2)
    text += "functions = 8" if change == "setting" else ""
    if change == "input":
        words.write_text("other words\n")
    with pytest.raises(BadInput, match="--overwrite"):
        sweep(text)
    assert (tmp_path / "out/results.csv").read_bytes() == before
    sweep(text, overwrite=True)
    assert (tmp_path / "out/results.csv").read_bytes() != before


def test_a_folder_in_other_use_is_left_alone(sweep, tmp_path):
    with claimed(tmp_path / "out"), pytest.raises(BadInput, match="Another command"):
        sweep(WIRED.format(seeds=1))


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("name", ["results.csv", "sweep.json", "points.jsonl", "report.html"])
def test_a_file_that_hcmr_did_not_write_is_never_replaced(sweep, write, name, overwrite):
    theirs = write(f"out/{name}", '{"format": 1}')
    with pytest.raises(BadInput, match=f"{name} exists, and nothing shows"):
        sweep(WIRED.format(seeds=1), overwrite=overwrite)
    assert theirs.read_text() == '{"format": 1}'


def test_error_rate_points_stop_at_their_target(sweep, tmp_path, read_csv):
    sweep("""
        seeds = 2
        settings = { kind = "link", awgn = true, target_errors = 4, max_frames = 15 }
        grid.snr = [0, 30]
    """)
    rows = read_csv(tmp_path / "out/results.csv")
    assert [(r["frames"], r["frame_errors"]) for r in rows] == [("4", "4")] * 2 + [("15", "0")] * 2
    assert [float(r["evm_db"]) for r in rows[2:]] == pytest.approx([-30.3] * 2, abs=1.5)
    assert float(rows[0]["raw_ber"]) == pytest.approx(float(rows[0]["textbook_ber"]), rel=0.15)
    clean = read_csv(tmp_path / "out/summary.csv")[-1]
    expected = stats.binomtest(0, 30).proportion_ci(method="exact")
    assert (clean["metric"], float(clean["ci_high"])) == (
        "frame_loss",
        pytest.approx(expected.high),
    )


def test_text_that_a_spreadsheet_would_run_stays_text(sweep, tmp_path, read_csv):
    sweep("""
        settings = { job = "grep", input = "words.txt", radio = "wired" }
        grid = { params.pattern = ["=1+1", "@a", "-b", "x,\\"y\\"\\nz"], snr = -3 }
    """)
    rows = read_csv(tmp_path / "out/results.csv")
    assert [row["params.pattern"] for row in rows] == ["'=1+1", "'@a", "'-b", 'x,"y"\nz']
    assert rows[0]["snr"] == "-3"


@pytest.mark.parametrize(("fixed", "axis"), [("snr", "channel.snr_db"), ("channel.snr_db", "snr")])
def test_the_grid_overrides_a_setting_under_either_of_its_names(sweep, fixed, axis):
    table = sweep(f"[settings]\nmegabytes = 0.05\n{fixed} = 20\n[grid]\n{axis} = [10, 30]\n")
    weak_s, strong_s = (cell.samples("payload_s")[0] for cell in table.cells)
    assert weak_s > 1.5 * strong_s


def test_a_grid_cannot_vary_the_snr_under_both_names(sweep):
    with pytest.raises(BadInput, match=r"both snr and channel\.snr_db"):
        sweep("[settings]\nmegabytes = 0.05\n[grid]\nsnr = [5, 9]\nchannel.snr_db = [10, 30]\n")


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ({"channel.moving_share": [0.1, 0.5]}, "moving_share changes nothing, since doppler_hz"),
        ({"snr": [10, 20], "radio": "wired"}, "snr changes nothing, since the wired link"),
    ],
)
def test_an_axis_that_would_give_equal_rows_is_refused(grid, cause, tmp_path):
    with pytest.raises(BadInput, match=cause):
        run_sweep({"settings": {"megabytes": 0.01}, "grid": grid}, tmp_path, workers=1)


def test_an_axis_may_be_idle_in_part_of_its_grid():
    grid = {"channel.moving_share": [0.1, 0.5], "channel.doppler_hz": [0, 3, 0.0]}
    assert len(load({"settings": {"megabytes": 0.01}, "grid": grid}, quick=False).cases) == 4


def test_a_dict_is_a_sweep_and_may_hold_objects(tmp_path, read_csv):
    class Halves:
        def place(self, shares):
            yield from (({1, 2}, Fraction(1, 2)), ({3, 4}, Fraction(1, 2)))

    settings = {"megabytes": 0.02, "radio": "wired", "speeds": (1, 1, 1, 1), "redundancy": 2}
    grid = {"scheme": ["uncoded", Halves(), Halves()], "functions": range(4, 6)}
    for seeds in (1, 2):  # the second call recognises the first one's objects
        table = run_sweep({"seeds": seeds, "settings": settings, "grid": grid}, tmp_path, workers=1)
    assert (table.succeeded, table.failed) == (12, 0)
    rows = read_csv(tmp_path / "results.csv")
    assert {row["scheme"] for row in rows} == {"uncoded", "Halves", "Halves 2"}
    assert {row["chunk_count"] for row in rows if row["scheme"] != "uncoded"} == {"2"}
    assert Table.read(tmp_path).succeeded == 12


def test_total_time_has_gains_and_is_a_result_once_speeds_are_given(sweep, tmp_path, read_csv):
    speeds = "map_bytes_per_s = 1e6\nreduce_bytes_per_s = 1e7\n"
    for out, given in (("timed", ""), ("stated", speeds)):
        sweep(WIRED.format(seeds=1) + given, out=out)
        uncoded_s, coded_s = (
            float(r["total_time_s"]) for r in read_csv(tmp_path / out / "timings.csv")
        )
        means = {r["metric"]: float(r["mean"]) for r in read_csv(tmp_path / out / "summary.csv")}
        assert (means["total_time_s"], means["total_time_gain"]) == pytest.approx(
            (coded_s, uncoded_s / coded_s)
        )
        assert ("total_time_s" in read_csv(tmp_path / out / "results.csv")[0]) == bool(given)


def test_a_baseline_that_never_made_the_same_choices_is_taken_at_its_quickest(sweep):
    table = sweep("""
        [settings]
        radio = "wired"
        megabytes = 0.1
        speeds = [1, 1, 1, 1]
        map_bytes_per_s = 1e5
        [[grid]]
        scheme = "uncoded"
        redundancy = [3, 1, 4]
        [[grid]]
        scheme = "packed"
        redundancy = [2, 3]
    """)
    at_3, at_1, _, coded_2, coded_3 = table.cells
    for cell, baseline in ((coded_2, at_1), (coded_3, at_3)):
        assert cell.mean("total_time_gain") == baseline.mean("total_time_s") / cell.mean(
            "total_time_s"
        )


def test_each_job_keeps_the_speeds_that_its_first_point_measured(sweep, tmp_path, read_csv):
    text = """
        seeds = {seeds}
        settings = {{ radio = "wired", input = "words.txt", speeds = [2, 2, 1, 1] }}
        [grid]
        job = ["wordcount", "sort"]
        way = [{{ scheme = "uncoded", redundancy = 1 }}, {{ scheme = "auto" }}]
    """
    speeds = []
    for seeds in (1, 2):
        assert sweep(text.format(seeds=seeds)).succeeded == 4 * seeds
        rows = read_csv(tmp_path / "out/timings.csv")
        speeds.append({(r["job"], r["map_bytes_per_s"], r["reduce_bytes_per_s"]) for r in rows})
    assert speeds[0] == speeds[1] and len(speeds[0]) == len({s[1] for s in speeds[0]}) == 2

    row, timing = read_csv(tmp_path / "out/results.csv")[-1], rows[-1]
    kept = {name: float(timing[name]) for name in ("map_bytes_per_s", "reduce_bytes_per_s")}
    options = {"radio": "wired", "speeds": [2, 2, 1, 1], "scheme": "auto", "seed": 1}
    report = hcmr_app.run("sort", tmp_path / "words.txt", **options, **kept).report
    assert float(timing["total_time_s"]) == pytest.approx(report["total_time_s"]["total"])
    assert (row["chosen.scheme"], int(row["chosen.waves"])) == (
        report["chosen"]["scheme"],
        report["chosen"]["waves"],
    )


def test_a_case_that_was_begun_without_speeds_never_gets_them(sweep, tmp_path, read_csv):
    sweep(WIRED.format(seeds=1) + "waves = 1")
    sweep(WIRED.format(seeds=2) + "waves = [1, 2]")
    rows = read_csv(tmp_path / "out/timings.csv")
    assert {(r["waves"], bool(r["map_bytes_per_s"])) for r in rows} == {("1", False), ("2", True)}


def test_a_tuned_scheme_is_quicker_than_any_t_in_one_wave(sweep):
    *searched, tuned = sweep("""
        [settings]
        radio = "wired"
        megabytes = 0.3
        speeds = [1, 1, 1, 1]
        scheme = "packed"
        map_bytes_per_s = 3e6
        reduce_bytes_per_s = 1e8
        [[grid]]
        redundancy = [1, 2, 3]
        [[grid]]
        tune = true
    """).cells
    assert tuned.mean("total_time_s") < 0.9 * min(c.mean("total_time_s") for c in searched)
    assert tuned.mean("chosen.waves") > 1


def test_antennas_are_an_axis_of_runs_and_their_layers_count_singly(sweep):
    one, two = sweep("""
        settings = { megabytes = 0.1, scheme = "mr", speeds = [1, 1], redundancy = 1, snr = 40 }
        grid = { channel.antennas = [1, 2], link.top_mcs = "qpsk-1/2" }
    """).cells
    assert one.mean("payload_s") == pytest.approx(2 * two.mean("payload_s"), rel=0.05)
    assert one.mean("top_mcs_share") == two.mean("top_mcs_share") == 1


def test_antennas_are_an_axis_of_links(sweep):
    one, two = sweep("""
        settings = { kind = "link", snr = 14, max_frames = 10, payload_bytes = 200 }
        grid.channel.antennas = [1, [1, 2]]
    """).cells
    assert two.mean("raw_ber") < one.mean("raw_ber") / 2
    assert two.mean("textbook_ber") < one.mean("textbook_ber") / 2


def test_a_tuned_case_meets_the_quickest_baseline_unless_its_t_is_given():
    grids = [{"scheme": ["zf", "hcmr"], "redundancy": ["none", 2, 3]}]
    settings = {"megabytes": 1, "speeds": [1, 1, 1], "tune": True}
    sweep = load({"settings": settings, "grid": grids}, quick=False)
    outcomes = {
        (case.key, 0): Outcome(case.key, 0, {"total_time_s": time_s})
        for case, time_s in zip(sweep.cases, [5, 4, 6, 1, 1, 1], strict=True)
    }
    coded = Table(sweep, outcomes).cells[3:]
    assert [cell.mean("total_time_gain_over_zf") for cell in coded] == [4, 4, 6]
