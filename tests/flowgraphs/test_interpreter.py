"""What runs under GNU Radio's own interpreter must suit Debian 12's Python 3.11."""

import ast
import subprocess
from pathlib import Path

from phy.helper import server
from phy.radio.gnuradio import FLOWGRAPHS
from phy.radio.gnuradio.flowgraph import interpreters
from tests.phy.radio.gnuradio.installed import needs_gnuradio

FILES = [*FLOWGRAPHS.rglob("*.py"), Path(server.__file__)]


def test_the_files_keep_to_the_grammar_of_python_3_11():
    assert len(FILES) > 5
    for file in FILES:
        ast.parse(file.read_bytes(), file, feature_version=(3, 11))


@needs_gnuradio
def test_the_files_load_there():
    """This finds newer imports, and annotations that are evaluated too early."""
    load = "import runpy, sys; [runpy.run_path(file) for file in sys.argv[1:]]"
    done = subprocess.run([interpreters()[0], "-c", load, *FILES], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
