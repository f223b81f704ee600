import numpy as np

from tests.clang.problems import N, integers, problem


def _divisible(rng, dtype):
    """Without the divisions that C leaves undefined."""
    rows = integers(rng, dtype)
    x, y, _ = rows
    y[(y == 0) | ((x == np.iinfo(dtype).min) & (y == -1))] = 5
    return rows


def _truncated(x, y):
    return (x - np.fmod(x, y)) // y


def _each(function, *rows):
    return [function(*values) for values in zip(*(row.tolist() for row in rows), strict=True)]


def divide_u32(rng):
    x, y, z = rows = _divisible(rng, np.uint32)
    return problem([x // y, x % y, z // 7], rows)


def divide_i32(rng):
    x, y, z = rows = _divisible(rng, np.int32)
    return problem([_truncated(x, y), np.fmod(x, y), _truncated(z, -10)], rows)


def divide_u64(rng):
    x, y, z = rows = _divisible(rng, np.uint64)
    return problem([x // y, z % 1000003], rows)


def divide_i64(rng):
    x, y, _ = rows = _divisible(rng, np.int64)
    return problem([np.fmod(x, y)], rows)


def divide_i16(rng):
    x, y, _ = rows = _divisible(rng, np.int16)
    return problem([_truncated(x, y), np.fmod(x, y)], rows)


def divide_uniform(rng):
    x, y, _ = rows = _divisible(rng, np.uint64)
    return problem(x // y + x.astype(np.uint32) % (y.astype(np.uint32) | 1), rows, grid=N, block=1)


def wide_arithmetic(rng):
    x, y, z = rows = integers(rng, np.uint64)
    signed_x, signed_y, count = x.view(np.int64), y.view(np.int64), z & 63
    shifted = x << count ^ (signed_y >> count.view(np.int64)).view(np.uint64)
    widened = x.astype(np.int32).astype(np.int64) * y.astype(np.int32) + z.view(np.int64)
    least = np.minimum(signed_x, signed_y) + (x < z)
    return problem([x * y + z, x - y, shifted, widened, least], rows, dtype=np.uint64)


def count_bits(rng):
    x, y, _ = rows = integers(rng, np.uint32)
    expected = [
        np.bitwise_count(x) + y,
        _each(lambda a: 32 - a.bit_length(), x),
        _each(lambda a, b: f"{a << 32 | b | 1 << 63:b}"[::-1].index("1"), x, y),
        _each(lambda a: int(f"{a:032b}"[::-1], 2), x),
    ]
    return problem(expected, rows, dtype=np.uint32)


def move_bits(rng):
    x, y, z = rows = integers(rng, np.uint32)
    expected = [
        x.byteswap(),
        x >> y % 32 | x << -y % 32,
        x & y | ~x & z,
        (x << 7).view(np.int32) >> 19,
        (x >> 8 & 255) * (y >> 16) + (z & 0xFFFFFF) * (y & 0xFFFFFF),
    ]
    return problem(expected, rows, dtype=np.uint32)


def saturate(rng):
    x, y, _ = rows = integers(rng, np.int32)
    total = np.clip(x.astype(np.int64) + y, -(2**31), 2**31 - 1)
    difference = np.maximum(x.view(np.uint32).astype(np.int64) - y.view(np.uint32), 0)
    return problem([total, difference, np.clip(x, -100, 1000), rows.max(axis=0)], rows, dtype=np.int32)


def shorts(rng):
    x, y, z = rows = integers(rng, np.int16)
    return problem(np.array([x * y + z, x >> (y & 15), np.minimum(x, y) - z]).view("u2"), rows.view("u2"))


def short_pairs(rng):
    x, y, z = rows = np.stack([integers(rng, np.int16), integers(rng, np.int16)], axis=2)
    saturated = np.clip(x.astype(np.int32) - z, -(2**15), 2**15 - 1)
    return problem(
        [x * y + z, np.maximum(x, y[:, ::-1]) - (1, -2), x >> (y & 15), saturated], rows, dtype="i2"
    )


def byte_vectors(rng):
    x, y, z = rows = rng.integers(0, 256, (3, N, 4), np.uint8)
    return problem([x + y[:, ::-1], np.stack([x[:, 2], y[:, 0], z[:, 3], x[:, 1]], axis=1)], rows)
