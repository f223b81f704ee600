"""From a workload to a time."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import attrs

from gcnpy.analysis.timing.workload import Workload
from gcnpy.isa.gpus import Gpu
from gcnpy.isa.targets import SIMDS_PER_CU, ceil_div

CALIBRATED_GPU = "mi50"
FITTED_FILE = Path(__file__).with_name("fitted.json")

# The timings say next to nothing about these, so they are round figures and not fitted.
SCALAR_LATENCY = 100
LDS_LATENCY = 64
L1_FILL_BYTES_PER_CYCLE = 64

_UNIT_OF_SIMD = {"valu": "vector ALU", "mfma": "matrix unit", "salu": "scalar unit"}


@attrs.frozen
class Constants:
    """What `python -m tools.timing.fit` fits."""

    launch_us: float
    """The time of a kernel that does nothing."""
    clock_share: float
    """Of the peak clock, under load."""
    memory_share: float
    """Of the peak memory bandwidth."""
    l2_bytes_per_cycle: float
    """For each compute unit that the card has."""
    memory_latency: float
    """Cycles from a vector load to its data."""
    scalar_miss_cycles: float
    """What each scalar load costs its wave in the first round, while the caches are cold."""
    misaligned_cycles: float
    """What a vector access adds if its dwords are not aligned."""
    overlap: float
    """Bounds combine as a norm with this exponent: 1 would add them, and infinity take the largest."""


FITTED = Constants(**json.loads(FITTED_FILE.read_bytes()))


@attrs.frozen(kw_only=True)
class Estimate:
    """A prediction, never a measurement."""

    ms: float
    gpu: str
    bounds: Mapping[str, float]
    """The milliseconds that each resource would take if nothing else held the launch up, largest first."""
    instructions: int
    """Wave-instructions."""
    memory_bytes: int
    """Between the L2 cache and memory."""
    rounds: float
    """The workgroups, over those that the card holds at once."""
    assumptions: tuple[str, ...]
    """What was guessed because it depends on data."""

    @property
    def bottleneck(self) -> str:
        return next(iter(self.bounds))

    @property
    def calibrated(self) -> bool:
        """Whether the constants were fitted on this card."""
        return self.gpu == CALIBRATED_GPU

    @property
    def calibration(self) -> str:
        return "calibrated on 1×1 convolutions only" if self.calibrated else "uncalibrated"

    def __str__(self) -> str:
        return f"{self.ms:.4g} ms predicted on {self.gpu} ({self.calibration}); bottleneck: {self.bottleneck}"


def predict(work: Workload, gpu: Gpu, constants: Constants = FITTED) -> Estimate:
    """Workgroups run in rounds: a first with cold caches, then full ones, and then whatever is left."""
    latencies = {"vmem": constants.memory_latency, "smem": SCALAR_LATENCY, "lds": LDS_LATENCY}
    waves = [
        (line.issue_cycles + line.stall_cycles(latencies), line.accesses("smem")) for line in work.timelines
    ]
    warm = max(cycles for cycles, _ in waves)
    cold = max(cycles + loads * constants.scalar_miss_cycles for cycles, loads in waves)
    resident = work.groups_per_cu * gpu.compute_units
    first = min(work.groups, resident)
    full, left = divmod(work.groups - first, resident)
    cycles_per_ms = 1000 * gpu.clock_mhz * constants.clock_share
    ms = constants.launch_us / 1000
    bounds: dict[str, float] = {"launch": ms}
    for count, groups, alone in ((1, first, cold), (full, resident, warm), (left > 0, left, warm)):
        if count:
            cycles, parts = _round(work, groups, alone, gpu, constants)
            ms += count * cycles / cycles_per_ms
            for name, part in parts.items():
                bounds[name] = bounds.get(name, 0) + count * part / cycles_per_ms
    return Estimate(
        ms=ms,
        gpu=gpu.name,
        bounds={name: bound for name, bound in Counter(bounds).most_common() if bound},
        instructions=round(work.instructions),
        memory_bytes=round(work.memory_bytes),
        rounds=work.groups / resident,
        assumptions=work.assumptions,
    )


def _round(
    work: Workload, groups: int, alone: float, gpu: Gpu, constants: Constants
) -> tuple[float, dict[str, float]]:
    """The cycles of `groups` resident workgroups, and each bound on them, given those of a wave `alone`."""
    on_cu = ceil_div(groups, gpu.compute_units)
    on_simd = ceil_div(on_cu * work.waves_per_group, SIMDS_PER_CU)
    card_share, cu_share = groups / work.groups, on_cu / work.groups
    per_wave = {
        name: work.busy[unit] / (work.groups * work.waves_per_group) for unit, name in _UNIT_OF_SIMD.items()
    }
    lds = cu_share * work.busy["lds"]
    l1 = cu_share * (work.busy["vmem"] + work.misaligned * constants.misaligned_cycles)
    l2 = work.l2_bytes * max(
        card_share / (constants.l2_bytes_per_cycle * gpu.compute_units), cu_share / L1_FILL_BYTES_PER_CYCLE
    )
    peak_bytes_per_cycle = 1000 * gpu.memory_gb_per_s / (gpu.clock_mhz * constants.clock_share)
    memory = card_share * work.memory_bytes / (peak_bytes_per_cycle * constants.memory_share)

    # L2 and memory are stages of one pipeline. A wave's own instructions are already in its time alone.
    power = constants.overlap
    total = sum(bound**power for bound in (alone, lds, l1, max(l2, memory)))
    total += sum(cycles**power for cycles in per_wave.values()) * (on_simd**power - 1)
    parts = {name: cycles * on_simd for name, cycles in per_wave.items()}
    parts |= {"latency": alone, "LDS": lds, "L1 cache": l1, "L2 cache": l2, "memory": memory}
    return total ** (1 / power), parts
