"""Batch normalisation in float64, and how far the kernel's arithmetic may be from it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_ROUNDING = 2.0**-24
_MERGE_ROUNDINGS = 40
"""Three merges of six additions, with the products, reciprocals and changes of pivot around them."""
_ROUNDINGS_PER_ROUND = 6


@np.errstate(all="ignore")
def exact(
    x: NDArray[Any], scale: NDArray[Any], bias: NDArray[Any], eps: float
) -> tuple[Floats, Floats, Floats]:
    """y, the mean and the inverse standard deviation."""
    wide = x.astype(np.float64)
    mean = _channel_mean(wide)
    invstd = 1 / np.sqrt(_channel_mean((wide - mean) ** 2) + eps)
    return (wide - mean) * invstd * _by_channel(scale) + _by_channel(bias), mean.ravel(), invstd.ravel()


@np.errstate(all="ignore")
def bounds(
    x: NDArray[Any], scale: NDArray[Any], bias: NDArray[Any], eps: float, held: int, rounds: int
) -> tuple[Floats, Floats, Floats]:
    """The largest errors in `exact`'s results, if a lane sums `held` elements in each of `rounds` rounds."""
    y, mean, invstd = exact(x, scale, bias, eps)
    mean, invstd, narrow = _by_channel(mean), _by_channel(invstd), np.finfo(x.dtype)
    distance = np.abs(x - mean)
    variance = _channel_mean(distance**2)
    deviation = np.sqrt(variance)

    # Every sum is of distances from a pivot, which is the mean of some share s of the summed elements. Pivots
    # are therefore within deviation / √s of the mean, as a root mean square, however large the mean is.
    pivots = deviation * np.sqrt(2 * max(held * rounds, 64))
    reach = deviation + np.minimum(pivots, distance.max(axis=(0, 2, 3), keepdims=True))
    summing = _ROUNDING * (held + _ROUNDINGS_PER_ROUND * rounds + _MERGE_ROUNDINGS)
    flushed = np.where(np.abs(x) < narrow.smallest_normal, np.abs(x), 0).astype(np.float64)  # by v_mad_mix
    tiny = float(np.finfo(np.float32).smallest_normal)
    drift = summing * reach + np.sqrt(_channel_mean(flushed**2)) + tiny

    spread = 2 * deviation * drift + drift**2 + 2 * summing * variance + 2 * _ROUNDING * eps + tiny
    invstd_error = (1 + 4 * _ROUNDING) / np.sqrt(np.maximum(variance + eps - spread, 0)) - invstd

    gain, shift = np.abs(_by_channel(scale)), np.abs(_by_channel(bias))
    y_error = gain * (distance * invstd_error + (drift + flushed) * (invstd + invstd_error))
    y_error += 6 * _ROUNDING * (gain * (distance + deviation) * invstd + shift)
    y_error += float(narrow.eps) / 2 * (np.abs(y) + y_error)
    y_error += np.where(np.abs(y) - y_error < narrow.smallest_normal, float(narrow.smallest_normal), 0)
    return y_error, (drift + _ROUNDING * np.abs(mean)).ravel(), invstd_error.ravel()


def _channel_mean(values: Floats) -> Floats:
    return np.asarray(values.mean(axis=(0, 2, 3), keepdims=True))


def _by_channel(values: NDArray[Any]) -> Floats:
    return np.asarray(values, np.float64).reshape(1, -1, 1, 1)
