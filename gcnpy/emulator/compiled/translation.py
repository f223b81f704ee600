"""The commonest vector instructions as micro-operations. The tests hold each to its plain meaning."""

from collections.abc import Callable

import numpy as np

from gcnpy.emulator.compiled.tape import Node, Tape
from gcnpy.emulator.semantics import Mode
from gcnpy.emulator.semantics.numerics import INPUTS, OUTPUTS, flushed_types
from gcnpy.emulator.semantics.preparation import meaning_of
from gcnpy.emulator.semantics.sources import SELECTIONS, flag
from gcnpy.isa.instruction import Instruction
from gcnpy.isa.operands import Imm, Operand, Reg
from gcnpy.isa.targets import Target

Rule = Callable[..., Node]
"""Takes the tape and the operands. Floats come and go in single precision, and a pair of halves as two."""


def _plain(name: str) -> Rule:
    return lambda tape, *operands: tape(name, *operands)


def _reversed(name: str) -> Rule:
    return lambda tape, a, b: tape(name, b, a)


def _field(tape: Tape, word: Node, first: int, bits: int, signed: bool = False) -> Node:
    top = tape("left", word, tape.constant(32 - first - bits)) if first + bits < 32 else word
    return tape("right_signed" if signed else "right", top, tape.constant(32 - bits))


def _integer_dot(count: int, bits: int, signed: bool) -> Rule:
    def rule(tape: Tape, a: Node, b: Node, total: Node | None = None) -> Node:
        total = tape.constant(0) if total is None else total
        for first in range(0, count * bits, bits):
            total = tape("multiply_add", *(_field(tape, x, first, bits, signed) for x in (a, b)), total)
        return total

    return rule


def _dot2(tape: Tape, a0: Node, a1: Node, b0: Node, b1: Node, c: Node) -> Node:
    if b0 in tape.uniform:
        a0, a1, b0, b1 = b0, b1, a0, a1
    if a0 in tape.uniform:
        return tape("dot2_uniform", a0, tape("double", b0), a1, tape("double", b1), c)
    return tape("dot2", a0, b0, a1, b1, c)


def _join(tape: Tape, parts: list[Node], bits: int) -> Node:
    word = parts[0]
    for index, part in enumerate(parts[1:], 1):
        word = tape("or", word, tape("left", part, tape.constant(index * bits)))
    return word


def _same(tape: Tape, a: Node) -> Node:
    return a


RULES: dict[str, Rule] = {
    **{f"v_{name}_f32": _plain(f"f{name}") for name in ("add", "sub", "mul")},
    **{f"v_pk_{name}_f32": _plain(f"f{name}") for name in ("add", "mul")},
    "v_subrev_f32": _reversed("fsub"),
    **dict.fromkeys(("v_fma_f32", "v_fmac_f32", "v_fmaak_f32", "v_fmamk_f32", "v_pk_fma_f32"), _plain("fma")),
    **dict.fromkeys(("v_fma_mix_f32", "v_fma_mixlo_f16", "v_fma_mixhi_f16"), _plain("fma")),
    **dict.fromkeys(("v_mad_f32", "v_mac_f32", "v_madak_f32", "v_madmk_f32"), _plain("mad")),
    **dict.fromkeys(("v_mad_mix_f32", "v_mad_mixlo_f16", "v_mad_mixhi_f16"), _plain("mad")),
    **dict.fromkeys(("v_dot2_f32_f16", "v_dot2c_f32_f16"), _dot2),
    **dict.fromkeys(("v_mov_b32", "v_cvt_f32_f16", "v_cvt_f16_f32"), _same),
    "v_pack_b32_f16": lambda tape, low, high: _join(tape, [tape("narrow", low), tape("narrow", high)], 16),
    **{f"v_{name}_u32": _plain(name) for name in ("add", "sub")},
    "v_subrev_u32": _reversed("sub"),
    **{f"v_{name}_b32": _plain(name) for name in ("and", "or", "xor")},
    "v_lshlrev_b32": _reversed("left"),
    "v_lshrrev_b32": _reversed("right"),
    "v_ashrrev_i32": _reversed("right_signed"),
    "v_lshl_or_b32": lambda tape, a, count, c: tape("or", tape("left", a, count), c),
    "v_lshl_add_u32": lambda tape, a, count, c: tape("add", tape("left", a, count), c),
    "v_perm_b32": _plain("permute"),
    **{f"v_{name}_{s}32_{s}24": _integer_dot(1, 24, s == "i") for name in ("mul", "mad") for s in "iu"},
    **{
        f"v_dot{count}{form}_i32_i{32 // count}": _integer_dot(count, 32 // count, True)
        for count in (2, 4, 8)
        for form in ("", "c")
    },
}
_MODIFIERS = {"neg", "abs", "sext", "op_sel", "op_sel_hi", "src0_sel", "src1_sel", "dst_sel", "dst_unused"}
_F16, _F32 = np.dtype("f2"), np.dtype("f4")


def can_translate(inst: Instruction, target: Target, mode: Mode) -> bool:
    mods = inst.mods
    return (
        inst.mnemonic in RULES
        and inst.form.encoding != "dpp"
        and len(inst.dsts) == 1
        and not (mode.round32 or mode.round16_64 or mode.fp16_overflow)
        and _MODIFIERS.issuperset(mods)
        and mods.get("dst_unused") != "UNUSED_SEXT"
        and (_has_halves(inst) or not ("op_sel" in mods or "op_sel_hi" in mods))
        and all(_is_plain(operand, target) for operand in (*inst.srcs, *inst.dsts))
    )


def _has_halves(inst: Instruction) -> bool:
    return inst.mnemonic.startswith(("v_pk_", "v_fma_mix", "v_mad_mix")) or (
        inst.mnemonic == "v_pack_b32_f16" and not flag(inst, "op_sel", 2)
    )


def _is_plain(operand: Operand, target: Target) -> bool:
    if isinstance(operand, Reg):
        return operand.file == "v" or (operand.file == "s" and operand.first < target.sgprs)
    return isinstance(operand, Imm)


class Translation:
    """Puts one instruction on a tape."""

    def __init__(self, tape: Tape, inst: Instruction, target: Target, mode: Mode) -> None:
        meaning = meaning_of(inst.mnemonic, target)
        assert meaning is not None
        self.tape, self.inst, self.half = tape, inst, meaning.half
        self.kinds = [kind for operand in meaning.operands for kind in operand.split("+")]
        self.result = meaning.results[0]
        self.flushed_in, self.flushed_out = (
            flushed_types(meaning, target, mode, way) for way in (INPUTS, OUTPUTS)
        )

    def emit(self) -> None:
        destination = self.inst.dsts[0]
        results = [self._result(part) for part in range(destination.width)]
        for part, result in enumerate(results):
            self.tape.write(destination.part(part), result)

    def _result(self, part: int) -> Node:
        tape, inst = self.tape, self.inst
        operands = [node for index in range(len(self.kinds)) for node in self._operand(index, part)]
        value = RULES[inst.mnemonic](tape, *operands)
        if self.result.startswith("f32") and _F32 in self.flushed_out:
            value = tape("flush", value)
        if self.result == "f16":
            value = tape("narrow", value)
        if self.result.startswith("f16") and _F16 in self.flushed_out:
            halves = [_field(tape, value, at, 16) for at in (0, 16)]
            value = _join(tape, [tape("flush_half", half) for half in halves], 16)
        if "dst_sel" in inst.mods:
            first, bits = SELECTIONS[inst.mods["dst_sel"]]
            return self._insert(value, first, bits, inst.mods.get("dst_unused") == "UNUSED_PRESERVE")
        if self.result == "f16" and self.half != "zero":
            return self._insert(value, 16 if self.half == "high" else 0, 16, keep=True)
        return value

    def _insert(self, value: Node, first: int, bits: int, keep: bool) -> Node:
        tape, mask = self.tape, (1 << bits) - 1 << first
        if first:
            value = tape("left", value, tape.constant(first))
        value = tape("and", value, tape.constant(mask))
        if not keep:
            return value
        return tape("or", value, tape("and", tape.read(self.inst.dsts[0]), tape.constant(~mask)))

    def _operand(self, index: int, part: int) -> list[Node]:
        tape, inst = self.tape, self.inst
        kind, _, old = self.kinds[index].partition("@")
        source = inst.dsts[0] if old else inst.srcs[index]
        if kind == "mix":
            kind = "f16" if flag(inst, "op_sel_hi", index) else "f32"
        if part:
            dword = flag(inst, "op_sel_hi", index, default=True)
        else:
            dword = kind == "f32x2" and flag(inst, "op_sel", index)
        if isinstance(source, Imm):
            word = tape.constant(source.bits >> 32 * dword)
        else:
            assert isinstance(source, Reg)
            word = tape.read(source.part(int(dword)))
        if selection := inst.mods.get(f"src{index}_sel"):
            first, bits = SELECTIONS[selection]
            word = _field(tape, word, first, bits, flag(inst, "sext", index))
        if kind.startswith("f16"):
            halves = [False, True] if kind == "f16x2" else [flag(inst, "op_sel", index)]
            return [self._signed(self._widened(word, high), index) for high in halves]
        if kind.startswith("f32") and _F32 in self.flushed_in:
            word = tape("flush", word)
        return [self._signed(word, index)]

    def _widened(self, word: Node, high: bool) -> Node:
        if _F16 in self.flushed_in:
            return self.tape("widen", self.tape("flush_half", _field(self.tape, word, 16 * high, 16)))
        return self.tape("widen_high" if high else "widen", word)

    def _signed(self, value: Node, index: int) -> Node:
        tape = self.tape
        if flag(self.inst, "abs", index):
            value = tape("and", value, tape.constant(0x7FFFFFFF))
        return tape("xor", value, tape.constant(0x80000000)) if flag(self.inst, "neg", index) else value
