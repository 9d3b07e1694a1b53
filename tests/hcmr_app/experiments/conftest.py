import csv
import textwrap

import pytest

from hcmr_app.experiments.sweep import run_sweep


@pytest.fixture
def sweep_file(tmp_path):
    def write(text, name="sweep.toml"):
        (tmp_path / name).write_text(textwrap.dedent(text), encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def sweep(tmp_path, sweep_file):
    """Run a sweep in this process, into tmp_path/out."""

    def run(text, out="out", **options):
        return run_sweep(sweep_file(text), tmp_path / out, workers=1, **options)

    return run


@pytest.fixture(scope="session")
def read_csv():
    def read(path):
        with path.open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return read
