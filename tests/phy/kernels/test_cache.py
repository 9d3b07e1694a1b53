import importlib
import sys
from pathlib import Path

import pytest
from numba.core import config

from phy.kernels import cache

SOURCES = {
    "far": """
import numpy as np
from numba import types
from numba.extending import intrinsic, overload
from phy.kernels.jit import subkernel

SCALE = 2
TABLE = np.arange(2000)

@subkernel
def deep(offset=10): return 100 + offset

@intrinsic
def thousand(_):
    return types.int64(), lambda context, *_: context.get_constant(types.int64, 1000)

def stub(): pass

@overload(stub)
def _stub(): return lambda: 10_000
""",
    "near": """
import far
from far import SCALE, deep
from phy.kernels.jit import subkernel

@subkernel
def middle(): return SCALE + deep() + far.TABLE[700] + far.thousand() + far.stub()
""",
    "top": """
from typing import NamedTuple
import near
from phy.kernels.jit import kernel

class Pair(NamedTuple):
    first: int; second: int

@kernel
def outer(): return near.middle()

@kernel
def first_of(pair): return pair.first
""",
}


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Import the three files afresh, as a new process would, after replacing some text."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.setattr(cache, "user_cache_dir", lambda *_, **__: tmp_path / "home" / "cache")

    def forget():
        for name in SOURCES:
            sys.modules.pop(name, None)

    def start(old="", new=""):
        forget()
        for name, text in SOURCES.items():
            (tmp_path / f"{name}.py").write_text(text.replace(old, new))
        importlib.invalidate_caches()
        return importlib.import_module("top")

    yield start
    forget()


def was_cached(kernel, *arguments):
    kernel(*arguments)
    return not kernel.stats.cache_misses


def test_an_edit_in_another_file_takes_effect(start):
    assert start().outer() == 11_812
    for old, new in [
        ("SCALE = 2", "SCALE = 3"),
        ("100 + offset", "101 + offset"),
        ("offset=10", "offset=11"),
        ("np.arange(2000)", "np.arange(2000) + (np.arange(2000) == 700)"),
        ("int64, 1000", "int64, 1001"),
        ("10_000", "10_001"),
    ]:
        assert start(old, new).outer() == 11_813, new
    assert was_cached(start().outer)


def test_an_arguments_fields_count(start):
    top = start()
    assert top.first_of(top.Pair(1, 2)) == 1
    top = start("first: int; second: int", "second: int; first: int")
    assert top.first_of(top.Pair(1, 2)) == 2


def test_only_what_depends_on_an_edit_is_compiled_again(start):
    top = start()
    assert not was_cached(top.outer) and not was_cached(top.first_of, top.Pair(1, 2))
    assert was_cached(start("\n@", "\n# A comment, which moves the lines.\n@").outer)
    assert was_cached(start("SCALE = 2", "SCALE = 2\nUNUSED = 1").outer)
    top = start("SCALE = 2", "SCALE = 3")
    assert was_cached(top.first_of, top.Pair(1, 2))


def test_a_constant_changed_too_late_does_not_mislead_later_processes(start):
    top = start()
    top.outer()
    top.near.SCALE = 3
    assert top.kernel(top.outer.py_func)() == 11_812
    assert start("SCALE = 2", "SCALE = 3").outer() == 11_813


def test_an_install_that_cannot_be_written_caches_at_home_or_not_at_all(start, tmp_path):
    # Files in the folders' places stop even root, whom permissions do not.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()
    assert [was_cached(start().outer) for _ in range(2)] == [False, False]
    (tmp_path / "home").unlink()
    assert [was_cached(start().outer) for _ in range(2)] == [False, True]


def test_a_damaged_file_is_replaced(start, tmp_path):
    start().outer()
    [stored] = Path(tmp_path, "__pycache__").glob("*.nbc")
    stored.write_bytes(stored.read_bytes()[:500])
    assert [was_cached(start().outer) for _ in range(2)] == [False, True]
