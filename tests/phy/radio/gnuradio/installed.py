import os
import shutil

import pytest

needs_gnuradio = pytest.mark.skipif(
    not shutil.which("grcc") and not os.environ.get("CI"), reason="GNU Radio is not installed"
)
