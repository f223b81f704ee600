"""Reading a meaning's operands from an instruction's inputs: constants, selections and sign modifiers."""

import itertools
import operator
from collections.abc import Callable, Sequence

import numpy as np

from gcnpy.emulator.semantics import dpp
from gcnpy.emulator.semantics.elements import Step, field, shape_of, stack, unpacker, unsigned
from gcnpy.emulator.semantics.meaning import same, unsupported
from gcnpy.emulator.semantics.operation import Array
from gcnpy.isa.instruction import Instruction
from gcnpy.isa.operands import EXEC, SCC, VCC, Imm, Reg

Reader = Callable[[Sequence[Array]], Array]
"""Takes all the inputs."""

IMPLICIT = {"exec": EXEC, "scc": SCC, "vcc": VCC}
SELECTIONS = {f"BYTE_{n}": (8 * n, 8) for n in range(4)} | {f"WORD_{n}": (16 * n, 16) for n in range(2)}
"""SDWA's names for parts of a dword, as the first bit and the size."""


def flag(inst: Instruction, name: str, index: int, default: bool = False) -> bool:
    flags = inst.mods.get(name, ())
    return bool(flags[index]) if index < len(flags) else default


def constant(bits: int, width: int) -> Array:
    return np.array([bits >> 32 * n & 0xFFFFFFFF for n in range(width)], np.uint32).reshape(width, 1, 1)


class Sources:
    """Makes readers, and lists the registers that they need."""

    def __init__(self, inst: Instruction) -> None:
        self.inst = inst
        self.inputs: list[Reg] = []
        self._indices = itertools.count()
        self._destinations = iter(inst.dsts)

    def register(self, reg: Reg) -> Reader:
        if reg not in self.inputs:
            self.inputs.append(reg)
        return operator.itemgetter(self.inputs.index(reg))

    def take(self, operand: str) -> Reader:
        """The reader for the next operand of a signature."""
        if "+" in operand:
            parts = [self.take(part) for part in operand.split("+")]
            return lambda inputs: stack(*(part(inputs) for part in parts))
        kind, _, place = operand.partition("@")
        if place:
            return _then(self.register(IMPLICIT.get(place) or next(self._destinations)), unpacker(kind))
        return self._explicit(next(self._indices), kind)

    def _explicit(self, index: int, kind: str) -> Reader:
        inst, source = self.inst, self.inst.srcs[index]
        if kind == "mix":
            kind = "f16" if flag(inst, "op_sel_hi", index) else "f32"
        steps = _steps(inst, index, kind) if inst.mods else [unpacker(kind)]
        if isinstance(source, Imm):
            value = constant(source.bits, inst.form.srcs[index].width)
            for step in steps:
                value = step(value)
            return lambda inputs: value
        if not isinstance(source, Reg):
            raise unsupported(inst)
        read = self.register(source)
        if source.width < inst.form.srcs[index].width:  # SCC, VCCZ or EXECZ as a pair
            steps.insert(0, lambda x: np.concatenate([x, np.zeros_like(x)]))
        if index == 0 and inst.form.encoding == "dpp":
            shuffle, own, on = dpp.Shuffle(inst), read, self.register(EXEC)
            return _then(lambda inputs: shuffle.gather(own(inputs), on(inputs)), *steps)
        return _then(read, *steps)


def _then(read: Reader, *steps: Step) -> Reader:
    def link(before: Reader, step: Step) -> Reader:
        return lambda inputs: step(before(inputs))

    for step in steps:
        read = read if step is same else link(read, step)
    return read


def _steps(inst: Instruction, index: int, kind: str) -> list[Step]:
    _, bits, count = shape_of(kind)
    steps = [_selection(inst, index, bits * count), unpacker(kind)]
    negated = [flag(inst, "neg", index) or flag(inst, "neg_lo", index)]
    absolute = flag(inst, "abs", index)
    if count == 2 and inst.form.format == "VOP3P":  # each half of the result picks its own half
        halves = [int(flag(inst, "op_sel", index)), int(flag(inst, "op_sel_hi", index, default=True))]
        if halves != [0, 1]:
            steps.append(lambda x: x.take(halves, axis=0))
        negated.append(flag(inst, "neg_hi", index))
    if absolute or any(negated):
        if inst.form.srcs[index].dtype[0] not in "fb" or (count > 1 and inst.form.format != "VOP3P"):
            raise unsupported(inst, f"neg or abs on its {kind} operand")
        steps.append(_sign(bits, absolute, negated))
    return steps


def _selection(inst: Instruction, index: int, size: int) -> Step:
    """The part of a dword that SDWA or `op_sel` picks for an operand of `size` bits."""
    if part := inst.mods.get(f"src{index}_sel"):
        first, bits = SELECTIONS[part]
        signed = flag(inst, "sext", index)
        return lambda x: field(x, first, bits, signed).view(np.uint32)
    if not flag(inst, "op_sel", index) or (size != 16 and inst.form.format == "VOP3P"):
        return same
    if size != 16:
        raise unsupported(inst, f"op_sel on source {index}, which is not 16 bits wide")
    return lambda x: x >> 16


def _sign(bits: int, absolute: bool, negated: Sequence[bool]) -> Step:
    """`abs` and `neg` act on the sign bit alone, whatever the rest holds."""
    sign = 1 << (bits - 1)
    kept = np.array(sign - 1 if absolute else 2 * sign - 1, f"u{max(bits, 16) // 8}")
    flipped = np.array([sign * on for on in negated], kept.dtype).reshape(-1, 1, 1)
    return lambda x: (unsigned(x) & kept ^ flipped).view(x.dtype)
