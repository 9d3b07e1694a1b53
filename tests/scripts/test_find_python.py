"""Which Python `make` takes, on machines that are made up of a few commands."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
NEW = f'exec "{sys.executable}" "$@"'
OLD = "exit 1"  # as it answers the question about its version
PYENV_WITHOUT_OURS = f'[ "$PWD" = / ] || exit 127\n{NEW}'


@pytest.fixture
def dry_demo(tmp_path):
    for name in ("Makefile", ".python-version", "pyproject.toml", "requirements-dev.txt"):
        shutil.copy(ROOT / name, tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / "bin").mkdir()
    for tool in ("make", "cat", "dirname"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))

    def run(commands):
        for name, body in commands.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / name).chmod(0o755)
        options = {"env": {"PATH": str(tmp_path / "bin")}, "capture_output": True, "text": True}
        return subprocess.run(["make", "--dry-run", "demo"], cwd=tmp_path, **options)

    return run


@pytest.mark.parametrize(
    "commands",
    [
        {"bin/python3": OLD, "bin/python3.15": NEW},
        {"bin/python3": PYENV_WITHOUT_OURS, "bin/python3.14": "exit 127"},
        {"bin/python3": OLD, "bin/uv": f"echo {sys.executable}"},
        {"bin/python3": NEW, ".venv/bin/python": OLD, ".venv/bin/pip": "", ".venv/installed": ""},
    ],
)
def test_a_new_python_makes_the_environment(dry_demo, commands):
    plan = dry_demo(commands).stdout
    assert f'"{os.path.realpath(sys.executable)}" -m venv --clear .venv' in plan
    assert "--editable ." in plan


def test_a_new_environment_is_kept(dry_demo):
    done = dry_demo({".venv/bin/python": NEW, ".venv/bin/pip": "", ".venv/installed": ""})
    assert done.stdout == ".venv/bin/python scripts/demo.py\n"


def test_without_a_new_python_one_line_says_how_to_get_it(dry_demo):
    done = dry_demo({"bin/python3": OLD})
    (line,) = (done.stdout + done.stderr).splitlines()
    assert done.returncode and "needs Python 3.14 or later. Get it from" in line
