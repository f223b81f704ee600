"""How many waves a compute unit holds, what stops it holding more, and what would gain one."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import attrs

from gcnpy.analysis.report.places import listed
from gcnpy.codeobject.program import Program
from gcnpy.isa.targets import LANES, LDS_GRANULE, MAX_BLOCK, SIMDS_PER_CU, Target, round_up


@attrs.frozen
class Limit:
    resource: str
    used: int
    held: int
    """What the hardware sets aside: the descriptor's figure, rounded to the granule."""
    waves_per_simd: int
    """If nothing but this resource counted."""
    at_most: int | None
    """What `used` must come down to for the next wave; None if this resource does not stand in its way."""


@attrs.frozen
class Occupancy:
    threads: int
    waves_per_simd: int
    most_waves_per_simd: int
    workgroups_per_cu: int
    limited_by: tuple[str, ...]
    limits: tuple[Limit, ...]
    next_waves_per_simd: int | None
    """What meeting every `at_most` would give."""
    better_threads: int | None
    """Where the workgroup's size is the limit: the nearest size that fits more waves."""

    @property
    def advice(self) -> str | None:
        if self.next_waves_per_simd:
            cuts = [
                f"{limit.resource} at most {limit.at_most:,} "
                + (f"({spare:,} fewer)" if spare > 0 else "(the descriptor declares more than is used)")
                for limit in self.limits
                if limit.at_most is not None
                for spare in [limit.used - limit.at_most]
            ]
            return f"{self.next_waves_per_simd} per SIMD would need {listed(cuts)}"
        return f"workgroups of {self.better_threads} threads would fit more" if self.better_threads else None


class _Demand(NamedTuple):
    resource: str
    used: int
    declared: int
    held: int
    groups: Callable[[int], int]
    """How many workgroups fit, given an amount of this resource alone."""


def occupancy(program: Program, threads: int, dynamic_lds: int = 0) -> Occupancy:
    target, descriptor = program.target, program.descriptor
    groups, ceiling = (
        descriptor.groups_per_cu(target, threads, dynamic_lds),
        target.groups_per_cu(threads, 1, 0),
    )
    waves = _waves(groups, threads)
    goal = next((more for more in range(groups, ceiling + 1) if _waves(more, threads) > waves), None)
    demands = _demands(program, threads, dynamic_lds)
    # LLVM pads a descriptor's registers up to the occupancy that LDS leaves. Such padding is not the cause.
    overdeclared = min(demand.groups(demand.used) for demand in demands) > groups
    limits, limited_by, reached = [], [], ceiling
    for resource, used, declared, held, fit in demands:
        amount = declared if overdeclared else used
        enough = next(less for less in range(amount, -1, -1) if fit(less) >= (goal or 0))
        limits.append(
            Limit(resource, used, held, _waves(fit(amount), threads), enough if enough < amount else None)
        )
        reached = min(reached, fit(enough))
        if fit(amount) == groups < ceiling:
            limited_by.append(resource)
    better = None
    if groups == ceiling and waves < target.max_waves:
        limited_by.append("the workgroup's size")
        sizes = sorted(range(LANES, MAX_BLOCK + 1, LANES), key=lambda size: abs(size - threads))
        roomier = (n for n in sizes if _waves(descriptor.groups_per_cu(target, n, dynamic_lds), n) > waves)
        better = next(roomier, None)
    next_waves = goal and _waves(reached, threads)
    return Occupancy(
        threads, waves, target.max_waves, groups, tuple(limited_by), tuple(limits), next_waves, better
    )


def _demands(program: Program, threads: int, dynamic_lds: int) -> list[_Demand]:
    target, used, descriptor = program.target, program.resources, program.descriptor
    fit = functools.partial(target.groups_per_cu, threads, vgprs=1, sgprs=0)
    if target.shared_agprs and used.agprs:
        counts = {"VGPRs + AGPRs": target.vector_registers(used.vgprs, used.agprs)}
    else:
        counts = {"VGPRs": used.vgprs} | ({"AGPRs": used.agprs} if used.agprs else {})
    # Separate files are allocated alike, by the larger count.
    vector, larger = target.vector_registers(descriptor.vgprs, descriptor.agprs), max(counts.values())
    held = round_up(max(vector, 1), target.vgpr_granule)
    sgprs, held_sgprs = (
        descriptor.sgprs - target.reserved_sgprs,
        round_up(descriptor.sgprs, target.sgpr_granule),
    )
    lds = descriptor.lds_bytes + dynamic_lds
    return [
        *(
            _Demand(name, count, vector if count == larger else count, held, lambda n: fit(vgprs=n))
            for name, count in counts.items()
        ),
        _Demand("SGPRs", used.sgprs, sgprs, held_sgprs, lambda n: fit(sgprs=n)),
        _Demand("LDS bytes", lds, lds, round_up(lds, LDS_GRANULE), lambda n: fit(lds_bytes=n)),
    ]


def thresholds(target: Target, threads: int, scalar: bool) -> dict[int, int]:
    """For each count of waves per SIMD, the most registers that allow it, if nothing else counted."""
    counts = range(1, (target.sgprs if scalar else target.vgpr_file) + 1)
    fit = functools.partial(target.groups_per_cu, threads)
    return {_waves(groups, threads): n for n in counts if (groups := fit(1, n) if scalar else fit(n, 0))}


def _waves(groups: int, threads: int) -> int:
    """On the fullest SIMD."""
    return -(-groups * -(-threads // LANES) // SIMDS_PER_CU)
