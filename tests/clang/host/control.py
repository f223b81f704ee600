import struct

import numpy as np

from tests.clang.problems import N, integers, problem

THREADS = np.arange(N)


def common_divisor(rng):
    x, y, _ = rows = rng.integers(1, 7, (3, N), np.uint32) * 6
    return problem([np.gcd(x, y)], rows)


def leave_loops_early(rng):
    def total(x, y, z):
        steps = [(a, b) for a in range(x) if a != y for b in range(2)]
        end = next((n for n, (a, b) in enumerate(steps) if a + b == z), None)
        return sum(a * 10 + b + 1 for a, b in steps[:end])

    rows = rng.integers(0, 5, (3, N), np.uint32)
    return problem([[total(*column) for column in rows.T.tolist()]], rows, dtype=np.uint32)


def choose_by_switch(rng):
    x, y, z = rows = integers(rng, np.uint32)
    return problem([np.select([x % 8 == n for n in (0, 1, 2, 5)], [(y + z) * 3, y * 3, 0 * z, z], ~y)], rows)


def private_array(rng):
    x, y, z = rows = integers(rng, np.uint32)
    counts = np.zeros((N, 40), np.uint32)
    counts[THREADS, x % 40] += y
    counts[THREADS, y % 40] += z
    return problem([counts[THREADS, z % 40] + counts[THREADS, x % 40]], rows)


def private_bytes(rng):
    x, y, z = rows = integers(rng, np.uint32)
    words = np.stack([x, y], axis=1)
    words.view(np.uint8)[THREADS, z & 7] = z >> 8
    return problem([words.view(np.int8)[THREADS, y & 7] + words.view(np.uint16)[THREADS, x & 3]], rows)


def index_registers(rng):
    values = rng.integers(0, 1000, (64, 16), np.uint32)
    expected = values.copy()
    expected[:, 11] = values[:, 5] + 1
    return problem(expected, values, 5, 11, grid=1)


def constant_data(rng):
    x, y, z = rows = integers(rng, np.uint32)
    primes = np.array([n for n in range(2, 54) if all(n % d for d in range(2, n))])
    letters = np.frombuffer(b"wavelanegrougrid", np.uint8).reshape(4, 4)
    return problem([primes[x % 16] * primes[THREADS // 64], letters[y % 4, z % 4]], rows, dtype=np.uint32)


def call_functions(rng):
    x, y, z = rows = integers(rng, np.uint32)
    return problem([7 + np.minimum(x, y) + z * (z & 1) + np.maximum(x, y) // 2], rows)


def recurse(rng):
    def depth_sum(n, x):
        return depth_sum(n - 1, x * 3) * 5 ^ x if n else 1

    rows = integers(rng, np.uint32)
    return problem([[depth_sum(x % 4, y) % 2**32 for x, y, _ in rows.T.tolist()]], rows, dtype=np.uint32)


def call_through_pointer(rng):
    x, y, _ = rows = integers(rng, np.uint32)
    return problem([np.where(x & 1, 2 * y, ~y)], rows)


def variable_length_array(rng):
    x, y, z = rows = integers(rng, np.uint32)
    return problem([np.where(z & 1, x, y)], rows)


def global_variable(rng):
    rows = integers(rng, np.uint32)
    return problem([rows[0] + 5 * (THREADS == 7)], rows, dtype=np.uint32)


def spill_registers(rng):
    values = rng.integers(0, 2**32, (64, 16), np.uint32)
    return problem(values[:, ::-1].copy(), values, grid=1)


def mixed_arguments(rng):
    middle = np.array([300, -400, 500])
    mixed = struct.pack("<b7xd3h2x", -7, 0.125, *middle)
    expected = -3 - 7 + 0.125 + middle[np.arange(40) % 3] + 60000 + 2.5
    return problem(expected, np.int8(-3), mixed, np.uint16(60000), np.float32(2.5), grid=1, block=40)
