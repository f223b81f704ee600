"""Correctly rounded results from Python's exact fractions."""

import math
from fractions import Fraction

import numpy as np

NEAREST, UP, DOWN, TOWARD_ZERO = range(4)


def rounded(value, dtype, way=NEAREST):
    """A nonzero Fraction as a float of this type."""
    info = np.finfo(dtype)
    exponent = abs(value).numerator.bit_length() - value.denominator.bit_length()
    exponent -= abs(value) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    result = abs((round, math.ceil, math.floor, math.trunc)[way](value / step) * step)
    if result > Fraction(float(info.max)):
        result = math.inf if way in (NEAREST, UP if value > 0 else DOWN) else info.max
    return dtype(result if value > 0 else -result) if result else dtype(0.0 if value > 0 else -0.0)


def _fma(a, b, c, dtype, way):
    if not (math.isfinite(a) and math.isfinite(b)):
        return a * b + c
    if not math.isfinite(c):
        return c
    if total := Fraction(a) * Fraction(b) + Fraction(c):
        return rounded(total, dtype, way)
    return -(-a * b - c) if way == DOWN else a * b + c


def fma(a, b, c, way=NEAREST):
    """a·b + c over arrays of one float type, rounded once."""
    a, b, c = np.broadcast_arrays(a, b, c)
    lanes = zip(a.ravel().tolist(), b.ravel().tolist(), c.ravel().tolist(), strict=True)
    return np.array([_fma(*lane, a.dtype.type, way) for lane in lanes], a.dtype).reshape(a.shape)


def flushed(x):
    return np.where(np.abs(x) < np.finfo(x.dtype).tiny, np.copysign(x.dtype.type(0), x), x)
