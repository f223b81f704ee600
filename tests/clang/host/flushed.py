import numpy as np

from tests.clang.problems import floats, problem
from tests.emulator.semantics.exact import flushed


def flushed_arithmetic(rng):
    rows = floats(rng, np.float32)
    x, y, z = flushed(rows)
    return problem(flushed(np.array([flushed(x * y) + z, x * 0.75 - 100, x - y])), rows)


def flushed_divide(rng):
    # OpenCL leaves it open whether a denormal operand is flushed.
    x, y, _ = rows = flushed(floats(rng, np.float32))
    return problem([flushed(x / y)], rows)
