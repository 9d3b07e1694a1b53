"""No kernel is stale: each test runs a copy of the kernels' folder in new processes."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import grimp
import pytest

from phy.kernels.sources import sources

ROOT = Path(__file__).parents[3]
FILES = {
    "far": "SCALE = 2",
    "near": """
from phy.far import (
    SCALE,
)
from phy.kernels.jit import subkernel

@subkernel
def middle(): return SCALE
""",
    "top": """
from phy import near
from phy.kernels.jit import kernel

@kernel
def outer(): return near.middle()
""",
    "unrelated": "",
}


@pytest.fixture
def run(tmp_path):
    """Give what the kernel returns, and whether it came from the cache."""
    shutil.copytree(ROOT / "phy/kernels", tmp_path / "phy/kernels")
    for name in ("__init__.py", "__init__.pyi"):
        shutil.copy(ROOT / "phy" / name, tmp_path / "phy")
    for name, text in FILES.items():
        (tmp_path / f"phy/{name}.py").write_text(text)

    def run(first="pass"):
        program = f"{first}; from phy.top import outer; print(outer(), len(outer.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": "", "HOME": str(tmp_path / "home")}
        environment.pop("XDG_CACHE_HOME", None)
        command = [sys.executable, "-Bc", program]
        printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
        return tuple(map(int, printed.split()))

    return run


def test_an_edit_two_files_away_takes_effect_even_if_a_process_straddled_it(run, tmp_path):
    assert run() == (2, 0)
    (tmp_path / "phy/unrelated.py").write_text("EDITED = True")
    assert run() == (2, 1)
    edit = "import phy.far, time; time.sleep(0.02); open('phy/far.py', 'w').write('SCALE = 3')"
    assert run(edit) == (2, 0)
    assert run() == (3, 0)


def test_an_install_that_cannot_be_written_caches_at_home_or_not_at_all(run, tmp_path):
    # Files in the folders' places stop even root, whom permissions do not.
    (tmp_path / "phy/__pycache__").touch()
    (tmp_path / "home").touch()
    assert run() == (2, 0)
    (tmp_path / "home").unlink()
    assert [run(), run()] == [(2, 0), (2, 1)]


def test_every_import_that_leads_to_a_kernel_is_followed():
    graph = grimp.build_graph("phy", "mac", "hcmr_app", cache_dir=None)

    def file(module):
        path = ROOT.joinpath(*module.split("."))
        return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")

    modules = graph.find_modules_that_directly_import("phy.kernels.jit")
    assert len(modules) > 20
    for module in modules:
        assert set(map(file, graph.find_upstream_modules(module))) <= set(sources(file(module)))
