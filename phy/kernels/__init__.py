"""The Numba decorators, and the short vectors and FFTs that kernels share."""

import time

IMPORTED_AT = time.time()
"""`phy` imports this first. A file that is newer may differ from the module in memory."""
