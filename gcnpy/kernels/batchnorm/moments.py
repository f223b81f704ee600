"""Welford's statistics of a part of a channel, and how parts merge."""

from typing import NamedTuple

from gcnpy import Builder, Value, f32
from gcnpy.kernels.batchnorm.tile import Tile


class Moments(NamedTuple):
    """Four f32 values. The mean is `pivot + excess`, kept apart so that a large mean costs no precision."""

    n: Value
    pivot: Value
    excess: Value
    m2: Value
    """The sum of the squared deviations from the mean."""

    def mean_less(self, pivot: Value) -> Value:
        return (self.pivot - pivot) + self.excess


def of_tile(asm: Builder, tile: Tile) -> Moments:
    """Each lane's own, in two passes over its registers. Equal elements give exact results."""
    n, total, squares = (asm.vgpr(f32, init=0.0, name=name) for name in ("n", "total", "squares"))
    first = tile.first_element
    gaps = tile.gaps_from(first)
    for elements in tile.own_elements():
        n += len(elements)
        for gap in gaps(elements):
            total += gap
    shift = total * _reciprocal(asm, n)
    pivot = first + shift
    excess = (first - pivot) + shift

    gaps = tile.gaps_from(pivot)
    for elements in tile.own_elements():
        for gap in gaps(elements):
            asm.mix(gap, gap, squares, out=squares)
    return Moments(n, pivot, excess, squares - n * excess * excess)


def absorb(asm: Builder, whole: Moments, part: Moments) -> None:
    """Add `part` to the variables of `whole`, lane by lane."""
    whole.pivot.assign(asm.select(whole.n == 0, part.pivot, whole.pivot))
    n = whole.n + part.n
    gap = part.mean_less(whole.pivot) - whole.excess
    step = gap * (part.n * _reciprocal(asm, n))
    whole.m2.assign(whole.m2 + asm.fma(gap * step, whole.n, part.m2))
    whole.excess.assign(whole.excess + step)
    whole.n.assign(n)


def merge_lanes(asm: Builder, part: Moments) -> Moments:
    """Of all the wave's parts together. The first lane has a full share, so its mean is a safe pivot."""
    pivot = asm.uniform(part.pivot + part.excess)
    offset = part.mean_less(pivot)
    n = asm.wave_sum(part.n)
    excess = asm.wave_sum(part.n * offset) * _reciprocal(asm, n)
    gap = offset - excess
    return Moments(n, pivot, excess, asm.wave_sum(asm.fma(part.n * gap, gap, part.m2)))


def _reciprocal(asm: Builder, n: Value) -> Value:
    """An empty part's sums are zero, and must stay so."""
    return asm.v_rcp_f32(asm.v_max_f32(1.0, n))
