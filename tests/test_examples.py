"""Every example in docs/examples runs, fits a screen and imports only public names."""

import ast
import json
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[1] / "docs"
EXAMPLES = sorted(p for p in (DOCS / "examples").iterdir() if p.suffix in (".py", ".ipynb"))
RELEASED = DOCS.parent / "tests/stored/released/d79a6cc/manual/examples"
DISTINCT = {path.read_bytes(): path for path in (*sorted(RELEASED.glob("*.*")), *EXAMPLES)}.values()
SCREEN_LINES = 60


def code_of(path):
    if path.suffix == ".py":
        return path.read_text("utf-8")
    cells = json.loads(path.read_bytes())["cells"]
    return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")


@pytest.mark.parametrize("path", DISTINCT, ids=lambda path: path.name)
def test_it_runs_and_so_does_the_releases(path, tmp_path):
    program = [path] if path.suffix == ".py" else ["-c", code_of(path)]
    done = subprocess.run(
        [sys.executable, *program],
        cwd=tmp_path,
        env=os.environ | {"MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and done.stdout, done.stderr


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_it_fits_a_screen_and_imports_what_is_exported_or_in_the_manual(path):
    code = code_of(path)
    assert len(code.splitlines()) <= SCREEN_LINES
    manual = "".join(page.read_text("utf-8") for page in DOCS.glob("*.md"))
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(("hcmr_app", "mac", "phy")):
            exported = getattr(import_module(node.module), "__all__", ())
            for name in (alias.name for alias in node.names):
                assert name in exported or (node.module in manual and name in manual), name
