"""Names for the array types that cross module boundaries."""

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Complex = NDArray[np.complex64]
Floats = NDArray[np.floating]
Indices = NDArray[np.integer]
