"""A fault on its way up: the code that finds it knows the row and lane, and the run loop knows the rest."""

import numpy as np

from gcnpy.emulator.semantics.operation import Array
from gcnpy.errors import FaultKind
from gcnpy.isa.instruction import Instruction
from gcnpy.isa.operands import Reg
from gcnpy.isa.text import numbered

_NAMES = {102: "flat_scratch", 104: "xnack_mask", 106: "vcc", 124: "m0", 126: "exec", 253: "scc"}


class Fault(Exception):
    """A `KernelFault` that has yet to learn its workgroup and instruction. `row` is a wave of the batch."""

    def __init__(self, kind: FaultKind, message: str, row: int = 0, lane: int | None = None) -> None:
        self.kind = kind
        self.message = message
        self.row = int(row)
        self.lane = None if lane is None else int(lane)


def first(flags: Array) -> int:
    """The flat index of the first flag that is set."""
    return int(np.argmax(flags))


def name(reg: Reg) -> str:
    if reg.file == "s" and (special := _NAMES.get(reg.first) or _NAMES.get(reg.first - 1)):
        return special
    return numbered(reg)


def text(inst: Instruction) -> str:
    return f"{inst} (at {inst.address:#x})"


def cite(inst: Instruction) -> str:
    """Another instruction, for the middle of a sentence."""
    return f"`{inst}` ({inst.source or f'at {inst.address:#x}'})"
