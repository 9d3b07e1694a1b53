"""`hcmr companion`."""

import json
import os
import shutil
import sys
from pathlib import Path

from phy.radio.gnuradio import FLOWGRAPHS


def command() -> None:
    """Install hcmr's modem as blocks for GNU Radio Companion."""
    folder = Path(os.environ.get("GRC_HIER_PATH", "~/.grc_gnuradio")).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    for file in (FLOWGRAPHS / "companion").glob("hcmr_*"):
        shutil.copyfile(file, folder / file.name)
    search = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    python_path = os.pathsep.join(os.path.abspath(entry) for entry in search if entry)
    installed = {"python": sys.executable, "python_path": python_path}
    (folder / "hcmr_blocks.json").write_text(json.dumps(installed))
    print(f"Installed hcmr Modulate and hcmr Demodulate in {folder}.")
    print(f"Examples to copy and open with gnuradio-companion are in {FLOWGRAPHS}.")
