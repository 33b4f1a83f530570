"""Type aliases for the NumPy arrays of this package."""

import numpy as np
from numpy.typing import NDArray

from sciglass_opt.evaluation import FloatArray

__all__ = ["BoolArray", "Float32Array", "FloatArray", "IntArray", "RecordArray"]

BoolArray = NDArray[np.bool_]
Float32Array = NDArray[np.float32]
IntArray = NDArray[np.int64]
RecordArray = NDArray[np.void]
