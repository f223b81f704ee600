"""Checking Conv1x1 against values computed here, from plain NCHW arrays."""

import numpy as np

from gcnpy.testing import assert_close

BITS = {"f32": 32, "f16": 16, "i16": 16, "i8": 8, "i4": 4}
NUMPY = {"f32": np.float32, "f16": np.float16, "i16": np.int16, "i8": np.int8, "i4": np.int8}


def shapes(op):
    return (op.n, op.k if op.direction == "backward" else op.c, op.h, op.w), (op.k, op.c)


def plain_inputs(op, seed=0):
    rng, half = np.random.default_rng(seed), 1 << BITS[op.dtype] - 1
    if op.dtype[0] == "f":
        return [rng.standard_normal(shape).astype(NUMPY[op.dtype]) for shape in shapes(op)]
    # Smaller numbers leave some sums short of saturating.
    half = max(2, half >> rng.integers(BITS[op.dtype]))
    return [rng.integers(-half, half, shape).astype(NUMPY[op.dtype]) for shape in shapes(op)]


def convolve(op, x, w, dtype):
    formula = "kc,nkhw->nchw" if op.direction == "backward" else "kc,nchw->nkhw"
    return np.einsum(formula, w.astype(dtype), x.astype(dtype))


def run(op, x, w, device):
    return op.unpack(op(*op.pack(x, w), device=device))


def check(op, device, seed=0):
    """The kernel, and the Op's own reference and tolerance."""
    x, w = plain_inputs(op, seed)
    packed = op.pack(x, w)
    y = op(*packed, device=device)
    assert y.dtype == op.reference(*packed).dtype
    assert_close(y, op.reference(*packed), atol=op.tolerance(*packed))
    if op.dtype[0] == "i":
        sums, half = convolve(op, x, w, np.int64).astype(np.int32).astype(np.int64), 1 << BITS[op.dtype] - 1
        saturates = op.overflow == "saturate" or (op.overflow is None and op.dtype == "i16")
        wanted = sums.clip(-half, half - 1) if saturates else (sums + half) % (2 * half) - half
        np.testing.assert_array_equal(op.unpack(y), wanted)
        return
    # Each term passes through at most one rounding for each channel and one as a product.
    exact, info = convolve(op, x, w, np.float64), np.finfo(x.dtype)
    bound = (x.shape[1] + 2) * 2.0**-24 * convolve(op, abs(x), abs(w), np.float64)
    bound += convolve(op, abs(x) * (abs(x) < info.tiny), abs(w), np.float64)
    bound += convolve(op, abs(x), abs(w) * (abs(w) < info.tiny), np.float64)
    units = 1 if op.rounding == "zero" else 0.5
    bound += units * np.maximum((abs(exact) + bound) * float(info.eps), float(info.smallest_subnormal))
    assert (abs(op.unpack(y) - exact) <= bound).all()
