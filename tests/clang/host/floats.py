from fractions import Fraction

import numpy as np

from tests.clang.problems import N, floats, integers, problem
from tests.emulator.semantics.exact import fma, rounded


def _pairs(rng, dtype):
    return np.stack([floats(rng, dtype), rng.permutation(floats(rng, dtype), axis=1)], axis=2)


def float_arithmetic(rng):
    x, y, z = rows = floats(rng, np.float32)
    return problem(
        [x * y - z, fma(-x, np.abs(y), z), np.ldexp(x, np.arange(N) - 128), np.fmin(x, y) + 0], rows
    )


def float_divide(rng):
    x, y, z = rows = floats(rng, np.float32)
    return problem([x / y, 1 / z], rows)


def float_root(rng):
    rows = floats(rng, np.float32)
    return problem([np.sqrt(rows[0])], rows)


def float_whole(rng):
    x, y, z = rows = floats(rng, np.float32)
    rows[:, -16:] = np.arange(-8, 8) + 0.5
    away = np.copysign(np.floor(np.abs(x.astype(np.float64)) + 0.5), x)
    return problem([np.floor(x), np.ceil(y), np.rint(z), away], rows, dtype=np.float32)


def float_compare(rng):
    x, y, z = rows = floats(rng, np.float32)
    tiny = np.finfo(np.float32).tiny
    relations = [x < y, x >= z, ~(x > y), x != z, np.isnan(x) | np.isnan(y)]
    classes = [np.isinf(x), np.isfinite(y) & (np.abs(y) >= tiny), (z != 0) & (np.abs(z) < tiny)]
    packed = [np.packbits(flags, axis=0, bitorder="little")[0] for flags in (relations, classes)]
    return problem(packed, rows, dtype=np.uint32)


def float_pairs(rng):
    x, y, z = rows = _pairs(rng, np.float32)
    picked = np.stack([x[:, 1], z[:, 0]], axis=1)
    return problem([x * y[:, ::-1] - z, fma(x[:, :1], y, np.float32(2)), picked], rows)


def double_arithmetic(rng):
    x, y, z = rows = floats(rng, np.float64)
    return problem([x * y - z, fma(x, y, z), fma(x, y, -(x * y)), np.trunc(x) + 0.1], rows)


def double_divide(rng):
    x, y, _ = rows = floats(rng, np.float64)
    return problem([x / y], rows)


def double_root(rng):
    rows = floats(rng, np.float64)
    return problem([np.sqrt(rows[0])], rows)


def half_arithmetic(rng):
    x, y, z = rows = floats(rng, np.float16)
    return problem([x * y - z, fma(x, y, z), x / y, np.where(x < y, z, -z)], rows)


def half_pairs(rng):
    x, y, z = rows = _pairs(rng, np.float16)
    picked = np.stack([x[:, 1] + y[:, 0], z[:, 0]], axis=1)
    return problem([x * y[:, ::-1] + 1, fma(x, -y, z[:, :1]), picked], rows)


def mixed_precision(rng):
    rows = _pairs(rng, np.float16)
    x, y, z = rows.astype(np.float32).transpose(0, 2, 1)
    narrowed = fma(x[0], y[0], np.float32(0.1)).astype(np.float16)
    return problem([fma(x[0], y[1], z[0] * 3), fma(x[1], -y[0], np.float32(1)), narrowed], rows, dtype="f4")


def narrow_floats(rng):
    x, y, z = rows = floats(rng, np.float64)
    rows[:, N // 2 :] = rng.normal(size=(3, N // 2)) * 2.0 ** rng.integers(-28, 18, (3, N // 2))
    return problem([x.astype("f4"), y.astype("f4").astype("f2"), z.astype("f2")], rows, dtype=np.float64)


def integers_to_floats(rng):
    x, y, z = rows = integers(rng, np.int64)
    singles = [rounded(Fraction(value), np.float32) if value else 0 for value in x.tolist()]
    doubles = [float(value) for value in y.view(np.uint64).tolist()]
    return problem([singles, doubles, z.astype("u4").astype("f4"), z >> 8 & 255], rows, dtype=np.float64)


def floats_to_integers(rng):
    x, y, z = rows = rng.uniform(-1, 1, (3, N)) * 2.0 ** rng.integers(-2, [[63], [63], [31]], (3, N))
    np.abs(y, out=y)
    return problem([x, y.astype(np.float32), z.astype(np.float32)], rows, dtype=np.int64)
