"""The sweeps in tests/stored/cases, through the command line."""

import shutil
from pathlib import Path

import pytest

CASES = Path(__file__).parents[2] / "stored/cases/sweeps"


@pytest.fixture
def sweep_case(tmp_path, run_hcmr):
    shutil.copytree(CASES, tmp_path, dirs_exist_ok=True)
    return lambda name: run_hcmr("sweep", name, "--out", "out", "--workers=1", cwd=tmp_path)


def test_an_snr_axis_is_not_shadowed(sweep_case, read_csv, tmp_path):
    assert sweep_case("shadowed.toml").returncode == 0
    weak, strong = read_csv(tmp_path / "out/results.csv")
    assert (weak["channel.snr_db"], strong["channel.snr_db"]) == ("10", "30")
    assert float(weak["payload_s"]) > 1.5 * float(strong["payload_s"])


def test_two_versions_of_a_late_helper_never_meet_in_a_mean(sweep_case, read_csv, tmp_path):
    assert sweep_case("lazy.toml").returncode == 0
    before = read_csv(tmp_path / "out/summary.csv")
    (tmp_path / "helper.py").write_text("N=100\n")
    file = tmp_path / "lazy.toml"
    file.write_text(file.read_text().replace("seeds=1", "seeds=2"))
    again = sweep_case("lazy.toml")
    assert again.returncode == 2 and "helper.py" in again.stderr
    assert read_csv(tmp_path / "out/summary.csv") == before
