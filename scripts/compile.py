"""Fill Numba's cache once, so that parallel test workers do not each compile the same code."""

import sysconfig
from pathlib import Path

import hcmr_app
import phy

if __name__ == "__main__":
    text = Path(sysconfig.get_path("stdlib")) / "argparse.py"
    for radio in ("sim", "wired"):
        hcmr_app.run("wordcount", [text], radio=radio)
    phy.demodulate(phy.modulate(b"compile"))
