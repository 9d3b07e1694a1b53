"""`hcmr companion`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from phy.errors import BadInput
from phy.radio.gnuradio import FLOWGRAPHS
from phy.radio.gnuradio.flowgraph import interpreters

ASK_FOLDER = "from gnuradio.grc.core.Config import Config; print(Config.hier_block_lib_dir)"


def command() -> None:
    """Install hcmr's modem as blocks for GNU Radio Companion."""
    folder = Path(os.environ.get("GRC_HIER_PATH") or _library_folder()).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    for file in (FLOWGRAPHS / "companion").glob("hcmr_*"):
        shutil.copyfile(file, folder / file.name)
    search = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    python_path = os.pathsep.join(os.path.abspath(entry) for entry in search if entry)
    installed = {"python": sys.executable, "python_path": python_path}
    (folder / "hcmr_blocks.json").write_text(json.dumps(installed))
    print(f"Installed hcmr Modulate and hcmr Demodulate in {folder}.")
    print(f"Examples to copy and open with gnuradio-companion are in {FLOWGRAPHS}.")


def _library_folder() -> str:
    """Ask GNU Radio where Companion looks for blocks, which depends on its release."""
    for python in interpreters():
        asked = subprocess.run([python, "-c", ASK_FOLDER], capture_output=True)
        if asked.returncode == 0:
            return os.fsdecode(asked.stdout.splitlines()[-1])
    raise BadInput(
        "GNU Radio Companion was not found. Install it (apt install gnuradio), or set "
        "GRC_HIER_PATH to the folder from which it reads blocks."
    )
