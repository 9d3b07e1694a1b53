"""Names for the array types that cross module boundaries."""

import numpy as np
from numpy.typing import NDArray

type Bytes = NDArray[np.uint8]
type Complex = NDArray[np.complex64]
type Floats = NDArray[np.floating]
type Indices = NDArray[np.integer]
