import numpy as np

from tests.clang.problems import N, integers, problem

LANE = np.arange(64)


def tree_sum(rng):
    x = rng.integers(0, 2**32, (3, 8, 16), np.uint32)
    return problem(x.sum(axis=1, dtype=np.uint32), x, grid=3, block=128)


def transpose_tile(rng):
    x = rng.integers(0, 2**16, (16, 16), np.uint16)
    return problem(x.T.copy(), x, grid=1, block=(16, 16))


def dynamic_lds(rng):
    x = rng.integers(0, 2**32, (100, 4), np.uint32)
    return problem((x + 2 * np.arange(100, dtype=np.uint32)[:, None])[::-1], x, 1600, 800, grid=1, block=100)


def gather_halves(rng):
    x = rng.integers(0, 2**16, 64, np.uint16)
    return problem(
        x[np.array([[LANE ^ 9, 63 - LANE], [LANE // 2, LANE ^ 33]]).swapaxes(1, 2)].copy(), x, grid=1
    )


def buffer_range(rng):
    x = rng.integers(0, 2**32, 40, np.uint32)
    return problem(np.pad(x[2:], (0, 26)) + 1, x, grid=1)


def generic_pointer(rng):
    x = rng.integers(0, 2**32, 64, np.uint32)
    return problem(np.choose(LANE % 3, [LANE * 3, LANE * 2, x]).astype(np.uint32), x, grid=1)


def lds_histogram(rng):
    x = rng.integers(0, 2**32, 200, np.uint32)
    bins = [*np.bincount(x % 8), *(x[x % 8 == n].max() for n in range(8))]
    return problem(np.array(bins, np.uint32), x, grid=1, block=200)


def global_atomics(rng):
    x = integers(rng, np.int32)[0]
    sums = [x[x & 3 == n].sum(dtype=np.int64) for n in range(4)]
    words = [fold.reduce(x[x & 1 == n]) for fold in (np.minimum, np.bitwise_xor) for n in range(2)]
    return problem(np.array([*sums, *np.array(words).view(np.uint32)], np.int64), x)


def take_tickets(rng):
    return problem(np.array([192] + [1] * 192 + [0] * 8, np.uint32))


def float_atomics(rng):
    x = rng.integers(-400, 400, N).astype(np.float32) / 4
    return problem(x.reshape(2, 64, 2).sum(axis=(0, 2)), x)


def vote(rng):
    rows = integers(rng, np.uint32)
    x, y, z = rows.reshape(3, 4, 64)
    on = x & 1 == 1
    votes = on & (y > z)
    mask = np.packbits(votes, axis=1, bitorder="little").view(np.uint64)
    first = np.take_along_axis(y, on.argmax(axis=1)[:, None], axis=1)
    return problem([mask * on, (votes.cumsum(axis=1) - votes) * on, first * on], rows, dtype=np.uint64)


def shuffle(rng):
    rows = rng.integers(0, 2**20, (3, N), np.int32)
    x, y, z = rows.reshape(3, 4, 64)
    pushed = np.empty_like(x)
    pushed[:, (LANE * 5 + 3) % 64] = x
    read = z[range(4), range(30, 34)][:, None].repeat(64, axis=1)
    return problem([np.take_along_axis(x, y % 64, axis=1), pushed, x[:, LANE ^ 5], read], rows)


def prefix_sum(rng):
    rows = rng.integers(0, 2**20, (3, N), np.int32)
    x, y, z = rows.reshape(3, 4, 64)
    shifted = np.where(LANE > 0, y[:, LANE - 1], z)
    mirrored = np.where(LANE // 4 % 2 == 0, y[:, LANE ^ 3], z)
    return problem([x.cumsum(axis=1), shifted, mirrored], rows, dtype=np.int32)


def grid_3d(rng):
    z, y, x = np.indices((8, 9, 10), np.uint32)
    return problem(z * 10000 + y * 100 + x, grid=(2, 3, 4), block=(5, 3, 2))


def launch_shape(rng):
    return problem(np.array([7, 2, 15, 3, 3, 5, 0], np.uint32), grid=(1, 5, 1), block=(7, 3, 2))
