"""A row of the instruction table."""

import attrs

from gcnpy.isa.operands import Reg


@attrs.frozen
class Slot:
    """One explicit operand."""

    name: str
    """The encoding's field: vdst, sdst, src0, vaddr, vdata, saddr, srsrc, soffset, simm16, ..."""
    kinds: frozenset[str]
    """What may stand here: s, v, a, vcc, inline, literal, imm (a plain field), label, off."""
    width: int
    """Dwords. An address may be narrower or wider, by the other operands and the modifiers."""
    dtype: str
    """b16, b32, b64, i16 ... u64, f16, f32, f64, f16x2, i8x4, ...; `mask` has one bit a lane."""


@attrs.frozen(eq=False)
class Form:
    """One encoding of one mnemonic on one processor."""

    mnemonic: str
    """Without the encoding's suffix."""
    encoding: str
    """e32, e64, sdwa or dpp for vector ALU instructions; else empty."""
    format: str
    """SOP1, SOP2, SOPK, SOPC, SOPP, SMEM, VOP1, VOP2, VOPC, VOP3, VOP3P, MFMA, DS, MUBUF, FLAT, GLOBAL, SCRATCH."""
    opcode: int
    unit: str
    """What executes it: salu, smem, valu, mfma, lds, vmem (buffer, global and scratch) or flat."""
    dsts: tuple[Slot, ...]
    srcs: tuple[Slot, ...]
    implicit_reads: tuple[Reg, ...]
    implicit_writes: tuple[Reg, ...]
    modifiers: frozenset[str]
    flags: frozenset[str]
    """load, store, atomic, branch, conditional, call, end, accumulates (reads its destination), trans, dot."""
