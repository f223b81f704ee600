"""The convolution in NumPy, and how far the kernel may be from it.

x is (images, inputs, pixels) and w is (outputs, inputs).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcnpy.kernels.conv1x1.problem import Problem

_F32 = np.finfo(np.float32)


@np.errstate(over="ignore", invalid="ignore")
def expected(problem: Problem, x: NDArray[Any], w: NDArray[Any]) -> NDArray[Any]:
    form = problem.format
    if not form.is_float:
        sums = (w.astype(np.int64) @ x.astype(np.int64)).astype(np.int32)
        least, greatest = form.limits
        kept = sums.clip(least, greatest) if problem.saturate else (sums - least & greatest - least) + least
        return np.asarray(kept, x.dtype)
    exact = w.astype(np.float64) @ x.astype(np.float64)
    nearest: NDArray[Any] = exact.astype(form.numpy)
    if problem.toward_zero:
        return np.where(abs(nearest) > abs(exact), np.nextafter(nearest, 0), nearest)
    return nearest


@np.errstate(over="ignore", invalid="ignore")
def error_bound(x: NDArray[Any], w: NDArray[Any]) -> NDArray[np.float64]:
    """For floats. It holds for any order of summation, fused or not, with denormals flushed or kept."""
    info, terms = np.finfo(x.dtype), x.shape[1]
    result = abs(w.astype(np.float64) @ x.astype(np.float64))
    x, w = abs(x.astype(np.float64)), abs(w.astype(np.float64))
    magnitude = w @ x
    # A term is rounded once as a product, and at most once in each addition.
    summing = magnitude * np.expm1((terms + 1) * float(_F32.eps) / 2)
    normal_x, normal_w = (np.where(side < info.tiny, 0, side) for side in (x, w))
    flushed = magnitude - normal_w @ normal_x + 2 * terms * float(_F32.tiny)
    # The result and the reference are each rounded to the output type, and together move by a unit at most.
    rounding = np.maximum((result + summing + flushed) * float(info.eps), float(info.smallest_subnormal))
    bound: NDArray[np.float64] = np.nan_to_num(summing + flushed + rounding, posinf=0)
    return bound
