"""Fill Numba's cache once, so that parallel test workers do not each compile the same code."""

import sysconfig
import time
from pathlib import Path

import hcmr_app
import phy
from phy.coding import ldpc_decode, ldpc_encode

if __name__ == "__main__":
    text = Path(sysconfig.get_path("stdlib")) / "argparse.py"
    for settings in ({}, {"scheme": "adaptive", "preset": "office"}, {"radio": "wired"}):
        hcmr_app.run("wordcount", [text], **settings)
    phy.demodulate(phy.modulate(b"compile"))
    ldpc_decode(1 - 2.0 * ldpc_encode([0] * 972, "1/2"), "1/2")
    print(f"The kernels are ready, after {time.process_time():.0f} s of CPU time.")
