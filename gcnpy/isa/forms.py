"""A row of the instruction table."""

import attrs

from gcnpy.isa.operands import Reg
from gcnpy.isa.targets import Target


@attrs.frozen
class Slot:
    """One explicit operand."""

    name: str
    """The encoding's field: vdst, sdst, src0, vaddr, vdata, saddr, srsrc, soffset, simm16, ..."""
    kinds: frozenset[str]
    """What may stand here: s, v, a, vcc, inline, literal, imm (a plain field), label, off.

    `s` includes VCC but not the kinds m0, exec and state (SCC, VCCZ, EXECZ and the apertures).
    """
    width: int
    """Dwords. An address may be narrower or wider, by the other operands and the modifiers."""
    dtype: str
    """b16, b32, b64, i16 ... u64, f16, f32, f64, f16x2, i8x4, ...; `mask` has one bit a lane."""
    modifiers: frozenset[str] = frozenset()
    """Which of neg, abs and sext this source takes."""


@attrs.frozen(eq=False, repr=False)
class Form:
    """One encoding of one mnemonic on one processor."""

    mnemonic: str
    """Without the encoding's suffix."""
    encoding: str
    """e32, e64, sdwa or dpp for vector ALU instructions; else empty."""
    format: str
    """A key of `layouts.LAYOUTS`, such as SOP2, VOP3P, MFMA or GLOBAL."""
    opcode: int
    unit: str
    """What executes it: salu, smem, valu, mfma, lds, vmem (buffer, global and scratch) or flat."""
    dsts: tuple[Slot, ...]
    srcs: tuple[Slot, ...]
    implicit_reads: tuple[Reg, ...]
    implicit_writes: tuple[Reg, ...]
    modifiers: frozenset[str]
    flags: frozenset[str]
    """One of load, store and atomic; branch, conditional, call, end; trans, dot, mix; accumulates (reads its
    destination), partial (may keep part of it), early_clobber; needs_gds and needs_lds (implied modifiers).
    """
    target: Target
    """The processor, with its settings left open."""
    spelling: str
    """The mnemonic as printed: with the encoding's suffix, if there is a choice."""

    def __repr__(self) -> str:
        return f"<{self.spelling} on {self.target}>"
