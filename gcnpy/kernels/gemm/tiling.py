"""How a product is cut into tiles, and the rules for that."""

import itertools
from typing import NamedTuple

from gcnpy.kernels.common import LANES, ceil_div

SIDE = 32
"""Rows and columns of one MFMA."""
CHUNK = 8
"""Consecutive k that travel together: 16 bytes, the widest LDS access."""
CHOICES = {
    "tile_m": (32, 64, 128, 256),
    "tile_n": (64, 128, 256),
    "tile_k": (16, 32, 64),
    "waves_m": (1, 2, 4),
    "waves_n": (1, 2, 4),
}
_BUSY = 104
"""Workgroups that give each compute unit of an MI210 one."""


class Tiling(NamedTuple):
    """A workgroup's tile of the result, the depth of one step, and the waves that share the tile."""

    tile_m: int
    tile_n: int
    tile_k: int
    waves_m: int
    waves_n: int

    @property
    def threads(self) -> int:
        return LANES * self.waves_m * self.waves_n

    @property
    def chunks(self) -> int:
        return self.tile_k // CHUNK

    @property
    def wave_m(self) -> int:
        return self.tile_m // self.waves_m

    @property
    def wave_n(self) -> int:
        return self.tile_n // self.waves_n

    def grid(self, m: int, n: int) -> tuple[int, int]:
        return ceil_div(n, self.tile_n), ceil_div(m, self.tile_m)

    def broken_rule(self) -> str | None:
        for name, value in self._asdict().items():
            if value not in CHOICES[name]:
                return f"{name} must be one of {', '.join(map(str, CHOICES[name]))}, not {value}"
        chunks_each = [rows * self.chunks / self.threads for rows in (self.tile_m, self.tile_n / 2)]
        staged = (self.tile_m + self.tile_n) * self.tile_k
        rules = {
            "a wave's share of the tile must be at least 32 × 64": self.wave_m >= 32 and self.wave_n >= 64,
            "a wave's share of the tile must hold at most 8192 results": self.wave_m * self.wave_n <= 8192,
            "a workgroup has at most 8 waves": self.threads <= 512,
            "tile_m·tile_k/8 and tile_n·tile_k/16 must each be from 1 to 4 times the threads": all(
                1 <= count <= 4 for count in chunks_each
            ),
            "the threads must be at least tile_n/2": 2 * self.threads >= self.tile_n,
            "(tile_m + tile_n)·tile_k must be at most 16384": staged <= 16384,
        }
        return next((rule for rule, holds in rules.items() if not holds), None)


def tilings() -> list[Tiling]:
    every = itertools.starmap(Tiling, itertools.product(*CHOICES.values()))
    return [tiling for tiling in every if tiling.broken_rule() is None]


def default_tiling(m: int, n: int) -> Tiling:
    """The largest tile, which loads the least for each MFMA, that is mostly used and keeps the GPU busy."""
    for tiling in (Tiling(256, 128, 32, 2, 2), Tiling(128, 128, 32, 2, 2), Tiling(64, 128, 32, 2, 2)):
        across, down = tiling.grid(m, n)
        if across * down >= _BUSY and 4 * m * n >= 3 * across * down * tiling.tile_m * tiling.tile_n:
            return tiling
    return Tiling(64, 64, 32, 2, 1)
