import pytest

from hcmr_app.experiments import FIGURES, SHIPPED
from hcmr_app.experiments.sweep import load
from phy.errors import BadInput

SORT = "[settings]\nmegabytes = 0.01\n"


def values(sweep, *names):
    return [tuple(case.values.get(name) for name in names) for case in sweep.cases]


def test_a_grid_is_the_product_of_its_lists(sweep_file):
    file = sweep_file(f'seeds = [4, 2]\n{SORT}[grid]\nsnr = [10, 20]\nscheme = ["mr", "hcmr"]')
    sweep = load(file, quick=False)
    assert values(sweep, "snr", "scheme") == [(10, "mr"), (10, "hcmr"), (20, "mr"), (20, "hcmr")]
    assert sweep.seeds == [4, 2]


@pytest.mark.parametrize(
    "grid",
    [
        "channel.phase_walk_deg = [0.1, 0.2, 0.3]",
        '"channel.phase_walk_deg" = [0.1, 0.2, 0.3, 0.3]',
        "[grid.channel]\nphase-walk-deg = [0.1, 0.2, 0.3]",
        "channel.phase_walk_deg = { from = 0.1, to = 0.3, step = 0.1 }",
    ],
)
def test_spellings_of_one_axis_agree(sweep_file, grid):
    sweep = load(sweep_file(f"{SORT}[grid]\n{grid}"), quick=False)
    assert values(sweep, "channel.phase_walk_deg") == [(0.1,), (0.2,), (0.3,)]


def test_tables_change_together_and_grids_add_up(sweep_file):
    text = """
        [[grid]]
        nodes = [{ k1 = 2, gamma1 = "1/2" }, { k1 = 4, gamma1 = "3/4" }]
        [[grid]]
        scheme = "adaptive"
        max_listeners = ["none", 1]
    """
    assert values(load(sweep_file(SORT + text), False), "k1", "gamma1", "max_listeners") == [
        (2, 0.5, None),
        (4, 0.75, None),
        (None, None, None),
        (None, None, 1),
    ]


def test_quick_replaces_only_what_it_names(sweep_file):
    file = sweep_file(f"seeds = 9\n{SORT}snr = 5\n[quick]\nseeds = 2\nsettings.megabytes = 0.5")
    assert values(load(file, quick=True), "snr", "megabytes") == [(5, 0.5)]
    assert [len(load(file, quick).seeds) for quick in (True, False)] == [2, 9]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{SORT}[grid]\nshceme = ['mr']", "Did you mean 'scheme'"),
        (f"{SORT}[grid]\nfeedback_bits = [4]", "Did you mean 'link.feedback_bits'"),
        (f"{SORT}[grid]\nchannel.dopler_hz = [4]", "Did you mean 'channel.doppler_hz'"),
        (f"{SORT}[grid]\nscheme = ['mr', 'packd']", "Did you mean 'packed'"),
        (f"{SORT}[grid]\nlink.feedback_bits = [4, 99]", "link.feedback_bits cannot be 99"),
        (f"{SORT}[grid]\nsnr = []", "no values for snr"),
        (f"{SORT}[grid]\nsnr = {{ from = 9, to = 1 }}", "range"),
        (f"{SORT}[grid]\nsnr = {{ from = 1, to = 9, step = 0 }}", "range"),
        (f"{SORT}[grid]\nseed = [1, 2]", "seeds = 5"),
        (f"{SORT}[grid]\nk1 = [2]\nboth = [{{ k1 = 3 }}]", "k1 twice"),
        (f"seeds = 200000\n{SORT}[grid]\nsnr = [1, 2]", "400,000 points"),
        (f"seeds = 0\n{SORT}", "seeds"),
        (f"seds = 3\n{SORT}", "Did you mean 'seeds'"),
        (f"snr = 3\n{SORT}", r"under \[settings\]"),
        (f"format = 2\n{SORT}", "format 2"),
        (f"figure = 'lod'\n{SORT}", "Did you mean 'load'"),
        (f"{SORT}[plot]\ny = 'gian'", "Did you mean 'gain'"),
        (f"{SORT}[plot]\npanels = 'room'", "setting in the grid named 'room'"),
        (f"{SORT}[plot]\nlabels = {{ hcmr = 3 }}", r"\[plot\].*str"),
        (f"{SORT}[plot]\nx = 'total_time_s'", "a job's own number"),
        (f"{SORT}[grid]\nscheme_params.width = [1, 2]", "scheme_params.width"),
        (f"{SORT}record = true", "keeps no samples"),
        (f"{SORT}job = 'wordcont'", "Did you mean 'wordcount'"),
        (f"{SORT}job = 'grep'", "pattern"),
        (f"{SORT}mcs = 'qpsk-1/2'", 'only to kind = "link"'),
        ("[settings]\nkind = 'link'\nmcs = 'qpsk'", "unknown MCS"),
        ("[settings]\ninput = 'absent.txt'", "absent.txt does not exist"),
        ("[grid]\nsnr = [1]", "needs one input"),
        ("[settings]\nkind = 'link'\ngnuradio_receive = 'a.py'", "only in whole jobs"),
        ("[grid]\ngamma1 = [2/3]", "quotes"),
        ("[settings]\nkind = 'modle'", "Did you mean 'model'"),
        ("[settings]\nmegabytes = -1", "Bad megabytes"),
        ("[settings]\nkind = 'link'\nlink.mcs = 'qpsk-1/2'", "write mcs"),
        ("[settings]\nkind = 'model'\nradio = 'wired'", 'needs radio = "sim"'),
        ("[settings]\nkind = 'model'\nwaves = 2", "one wave"),
        ("[settings]\ninput = 'sweep.toml'\ncolumns = 3", "with megabytes"),
        (f"baseline = 'fz'\n{SORT}", "no baseline"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(sweep, tmp_path, text, message):
    with pytest.raises(BadInput, match=message):
        sweep(text)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", FIGURES)
def test_each_shipped_file_loads_in_both_sizes(name):
    full, quick = (load(SHIPPED / f"{name}.toml", quick) for quick in (False, True))
    assert full.figure == name
    assert len(quick.cases) * len(quick.seeds) <= len(full.cases) * len(full.seeds)
