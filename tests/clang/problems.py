"""What the host functions share: how a problem is stated, and inputs that reach the corners."""

from typing import NamedTuple

import numpy as np

N = 256
"""Threads in a launch, unless the problem says otherwise: four workgroups of one wave."""


class Problem(NamedTuple):
    expected: np.ndarray
    """What the kernel's first argument holds afterwards."""
    args: tuple
    start: np.ndarray | None
    launch: dict


def problem(expected, *args, dtype=None, start=None, grid=4, block=64, lds_bytes=0):
    rows = expected if dtype is None else [np.asarray(row).astype(dtype) for row in expected]
    return Problem(np.array(rows), args, start, {"grid": grid, "block": block, "lds_bytes": lds_bytes})


def only(*targets):
    def mark(function):
        function.targets = targets
        return function

    return mark


def _with_corners(rng, values, corners):
    """Every pair of corners meets in the first two rows, as far as half the threads allow."""
    pairs = rng.permutation(len(corners) ** 2)[: N // 2]
    values[0, : len(pairs)], values[1, : len(pairs)] = (
        corners[pairs // len(corners)],
        corners[pairs % len(corners)],
    )
    values[2, : len(pairs) : 2] = rng.choice(corners, len(pairs))[::2]
    return values


def integers(rng, dtype):
    """Three rows of N, of every magnitude."""
    info = np.iinfo(dtype)
    values = rng.integers(info.min, info.max, (3, N), dtype, endpoint=True)
    values >>= (rng.integers(0, info.bits, (3, N)) * rng.integers(0, 2, (3, N))).astype(dtype)
    corners = [0, 1, 2, 3, info.max, info.max - 1, info.max // 2, info.max // 2 + 1, info.min, info.min + 1]
    return _with_corners(rng, values, np.array([*corners, -1 if info.min else 255], dtype))


def floats(rng, dtype):
    """Three rows of N: corners, then any bits at all, then numbers near one."""
    info = np.finfo(dtype)
    values = np.frombuffer(rng.bytes(3 * N * info.bits // 8), dtype).reshape(3, N).copy()
    values[np.isnan(values)] = np.nan
    values[:, -N // 4 :] = rng.normal(0, 3, (3, N // 4))
    sizes = [0, 1, 3, np.inf, info.max, info.tiny, info.smallest_subnormal, info.tiny * 0.75]
    return _with_corners(rng, values, np.array([*sizes, *(-size for size in sizes), np.nan], dtype))
