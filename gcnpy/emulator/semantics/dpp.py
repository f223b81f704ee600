"""DPP: which lane each lane reads, and which lanes write."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gcnpy.emulator.semantics.elements import LANE, lanes_of
from gcnpy.emulator.semantics.operation import Array
from gcnpy.isa.instruction import Instruction
from gcnpy.isa.targets import LANES

NOWHERE = -1

# The source of a lane, given the control's value. A row is 16 lanes.
_CONTROLS: dict[str, Callable[[int, Any], int]] = {
    "quad_perm": lambda lane, order: lane & ~3 | order[lane & 3],
    "row_shl": lambda lane, n: lane + n if lane % 16 + n < 16 else NOWHERE,
    "row_shr": lambda lane, n: lane - n if lane % 16 >= n else NOWHERE,
    "row_ror": lambda lane, n: lane & ~15 | (lane - n) % 16,
    "wave_shl": lambda lane, _: lane + 1 if lane < 63 else NOWHERE,
    "wave_shr": lambda lane, _: lane - 1 if lane > 0 else NOWHERE,
    "wave_rol": lambda lane, _: (lane + 1) % 64,
    "wave_ror": lambda lane, _: (lane - 1) % 64,
    "row_mirror": lambda lane, _: lane ^ 15,
    "row_half_mirror": lambda lane, _: lane ^ 7,
    # The lanes that a broadcast does not reach read themselves, as in AMD's rocjitsu.
    "row_bcast": lambda lane, last: (lane & ~last) - 1 if lane > last else lane,
    "row_newbcast": lambda lane, n: lane & ~15 | n,
}


@functools.cache
def _source_lanes(control: str, value: Any) -> Array:
    return np.array([_CONTROLS[control](lane, value) for lane in range(LANES)])


class Shuffle:
    """The DPP modifiers of one instruction. A source lane that is off counts as missing."""

    def __init__(self, inst: Instruction) -> None:
        mods = inst.mods
        control = next(name for name in mods if name in _CONTROLS)
        self._sources = _source_lanes(control, mods[control])
        self._exists = self._sources != NOWHERE
        self._reads_zero = "bound_ctrl" in mods
        rows, banks = mods.get("row_mask", 15) >> LANE // 16, mods.get("bank_mask", 15) >> LANE // 4 % 4
        self._enabled: Array = rows & banks & 1 != 0

    def gather(self, x: Array, exec_mask: Array) -> Array:
        return np.where(self._found(exec_mask), x.take(self._sources, axis=2), 0)

    def writes(self, exec_mask: Array) -> Array:
        return self._enabled if self._reads_zero else self._enabled & self._found(exec_mask)

    @property
    def always_writes(self) -> bool:
        return self._reads_zero and bool(self._enabled.all())

    def _found(self, exec_mask: Array) -> Array:
        return lanes_of(exec_mask).take(self._sources, axis=2) & self._exists
