import os
import subprocess
import sys

PROGRAM = """
import sys
from phy.kernels.jit import kernel

@kernel
def one(): return 1

@kernel
def two(): return 2

print(one() + (two() if sys.argv[1:] else 2))
"""


def test_compiling_is_announced_once_and_then_cached(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for more, notices, cached in ([], 1, 1), ([], 0, 1), (["two"], 0, 2):
        command = [sys.executable, tmp_path / "program.py", *more]
        run = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        assert (run.stdout, run.stderr.count("compiling")) == ("3\n", notices)
        assert len(list(tmp_path.rglob("*.nbc"))) == cached
