"""Cards, as AMD's data sheets describe them."""

import attrs

from gcnpy.errors import BuildError


@attrs.frozen
class Gpu:
    name: str
    processor: str
    compute_units: int
    clock_mhz: int
    memory_gb_per_s: int
    l2_mib: int
    f64_slowdown: int
    """The turns that a vector ALU takes over an f64 instruction, where f32 takes one."""


# The first card of each processor stands for it where none is named.
GPUS = {
    gpu.name: gpu
    for gpu in (
        Gpu("rx580", "gfx803", 36, 1340, 256, 2, 16),
        Gpu("mi25", "gfx900", 64, 1500, 484, 4, 16),
        Gpu("mi50", "gfx906", 60, 1725, 1024, 4, 2),
        Gpu("mi100", "gfx908", 120, 1502, 1229, 8, 2),
        Gpu("mi210", "gfx90a", 104, 1700, 1638, 8, 1),
        Gpu("mi300x", "gfx942", 304, 2100, 5300, 32, 1),
    )
}


def as_gpu(name: str) -> Gpu:
    if not isinstance(name, str) or name not in GPUS:
        raise BuildError(f"unknown GPU {name!r}; choose from {', '.join(GPUS)}")
    return GPUS[name]
