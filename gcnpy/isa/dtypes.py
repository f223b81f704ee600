"""NumPy's types by name, bfloat16 among them."""

from typing import Any

import numpy as np


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        # Importing this takes several times as long as NumPy, and few kernels need it.
        import ml_dtypes

        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(name)
