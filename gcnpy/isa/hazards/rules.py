"""The hazard table: which pairs of instructions need wait states between them, how many, and who says so."""

from collections.abc import Callable

import attrs

from gcnpy.isa.hazards import roles as r
from gcnpy.isa.hazards.masks import union
from gcnpy.isa.hazards.roles import Filter, Role
from gcnpy.isa.instruction import Instruction

GFX908, GFX90A, GFX942 = ("gfx908",), ("gfx90a",), ("gfx942",)
CDNA2_ON = GFX90A + GFX942
CDNA = GFX908 + CDNA2_ON
GFX9 = ("gfx900", "gfx906", *CDNA)
ALL = ("gfx803", *GFX9)
WITH_GDS = ("gfx803", "gfx900", "gfx906", "gfx908")

LLVM = "LLVM's GCNHazardRecognizer.cpp"
GUIDES = "AMD's CDNA2 and CDNA3 guides, section 4.5"
BOTH = f"{GUIDES}; {LLVM}"
CDNA2 = f"AMD's CDNA2 guide, section 7.2; {LLVM}"
CDNA3 = f"AMD's CDNA3 guide, section 7.5; {LLVM}"


@attrs.frozen(eq=False)
class Rule:
    producer: Role
    consumer: Role
    states: int | dict[int, int]
    """Wait states, or wait states by the passes of the producer, which is then an MFMA."""
    processors: tuple[str, ...]
    source: str
    checked: bool = True
    """False where the sources disagree: generated code keeps the rule, but no check faults by it."""
    when: Callable[[Instruction, Instruction], bool] | None = None
    """A further condition on the pair."""
    across: Filter | None = None
    """The rule holds only when such an instruction comes just before the consumer."""

    def __str__(self) -> str:
        return f"{self.producer.text}, then {self.consumer.text}"


def _passes(extra: int) -> dict[int, int]:
    return {passes: max(0, passes + extra) for passes in (2, 4, 8, 16)}


def _chained(producer: Instruction, consumer: Instruction) -> bool:
    """C is exactly the earlier result, which the matrix core can forward."""
    return union(producer.dsts) == r.AS_ADDEND.registers(consumer)


def _unchained(producer: Instruction, consumer: Instruction) -> bool:
    return not _chained(producer, consumer)


def _same_opcode(producer: Instruction, consumer: Instruction) -> bool:
    return (producer.mnemonic, producer.form.encoding) == (consumer.mnemonic, consumer.form.encoding)


def _other_opcode(producer: Instruction, consumer: Instruction) -> bool:
    return not _same_opcode(producer, consumer)


def _unforwarded(producer: Instruction, consumer: Instruction) -> bool:
    return _unchained(producer, consumer) or _other_opcode(producer, consumer)


_GENERAL = (
    Rule(r.VALU_SETS_SGPR, r.VMEM_READS_SGPR, 5, ALL, BOTH),
    Rule(r.VALU_SETS_SGPR, r.LANE_INDEX, 4, ALL, BOTH),
    Rule(r.VALU_SETS_VCC, r.DIV_FMAS, 4, ALL, BOTH),
    Rule(r.VALU_SETS_SGPR, r.ZERO_TEST, 5, ALL, GUIDES),
    Rule(r.VALU_SETS_VCC, r.VALU_READS_DATA, 1, ALL, GUIDES, checked=False),
    Rule(r.VALU_SETS_VGPR, r.DPP_USE, 2, ALL, BOTH),
    Rule(r.LOAD, r.DPP_USE, 2, ALL, LLVM, checked=False),
    Rule(r.VALU_SETS_EXEC, r.ANY_DPP, 5, ALL, BOTH),
    Rule(r.WIDE_STORE, r.VALU_OVERWRITES, 1, ALL, BOTH),
    Rule(r.SETREG, r.SAME_HARDWARE_REGISTER, 2, ALL, BOTH),
    Rule(r.SETREG, r.RETURN_FROM_TRAP, 1, ALL, BOTH),
    Rule(r.SETREG_VSKIP, r.ANY_VECTOR, 2, ALL, GUIDES, checked=False),
    Rule(r.SETVSKIP, r.GETREG, 2, ALL, GUIDES, checked=False),
    Rule(r.SALU_SETS_M0, r.MESSAGE, 1, ALL, BOTH),
    Rule(r.SALU_SETS_M0, r.GDS, 1, WITH_GDS, BOTH),
    Rule(r.SALU_SETS_M0, r.M0_INDEXED, 1, GFX9, BOTH),
    Rule(r.SALU_SETS_M0, r.LDS_TRANSFER, 1, GFX9, BOTH),
    Rule(r.VALU_SETS_SGPR, r.VALU_READS_SGPR, 2, GFX942, BOTH),
    Rule(r.VALU_SETS_EXEC, r.LANE_ACCESS, 4, GFX942, BOTH),
    Rule(r.VALU_SETS_VGPR, r.LANE_DATA, 1, GFX942, BOTH),
    Rule(r.TRANSCENDENTAL, r.ORDINARY_USE, 1, GFX942, BOTH),
    Rule(r.SHIFTED_RESULT, r.VALU_TOUCHES, 1, GFX942, BOTH),
    Rule(r.PACKED_RESULT, r.VALU_TOUCHES, 1, GFX942, LLVM, checked=False),
    # LLVM counts a transfer to LDS among the VALU instructions.
    Rule(r.TRANSCENDENTAL, r.TRANSFER_ADDRESS, 1, GFX942, LLVM, checked=False),
    Rule(r.SHIFTED_RESULT, r.TRANSFER_ADDRESS, 1, GFX942, LLVM, checked=False),
    Rule(r.PACKED_RESULT, r.TRANSFER_ADDRESS, 1, GFX942, LLVM, checked=False),
    Rule(r.WIDE_STORE, r.VALU_OVERWRITES, 2, GFX942, BOTH),
    Rule(r.WIDE_STORE_BY_SGPR, r.VALU_OVERWRITES, 1, GFX942, "llvm-project PR 197267", checked=False),
)

_CDNA1 = (
    Rule(r.VALU_SETS_EXEC, r.ANY_MFMA, 4, CDNA, LLVM),
    Rule(r.VALU_SETS_EXEC, r.ANY_ACCVGPR_WRITE, 4, GFX908, LLVM),
    Rule(r.VALU_SETS_VGPR, r.MFMA_USE, 2, GFX908, LLVM),
    Rule(r.VALU_SETS_VGPR, r.ACCVGPR_WRITE_USE, 2, GFX908, LLVM),
    Rule(r.MFMA_RESULT, r.AS_FACTOR, 4, GFX908, LLVM),
    Rule(r.MFMA_RESULT, r.AS_ADDEND, 2, GFX908, LLVM, when=_unchained),
    Rule(r.MFMA_RESULT, r.ACCVGPR_READ_USE, _passes(+2), GFX908, LLVM),
    Rule(r.MFMA_RESULT, r.ACCVGPR_OVERWRITES, _passes(-1), GFX908, LLVM),
    Rule(r.SINGLE_ADDEND, r.ACCVGPR_OVERWRITES, _passes(-3), GFX908, LLVM),
    Rule(r.ACCVGPR_WRITE_RESULT, r.AS_ADDEND, 1, GFX908, LLVM),
    Rule(r.ACCVGPR_WRITE_RESULT, r.AS_FACTOR, 3, GFX908, LLVM),
    Rule(r.ACCVGPR_WRITE_RESULT, r.ACCVGPR_READ_USE, 3, GFX908, LLVM),
    Rule(r.ACCVGPR_WRITE_RESULT, r.ACCVGPR_OVERWRITES, 3, GFX908, LLVM),
    Rule(r.ACCVGPR_READ_RESULT, r.MEMORY_USE, 2, GFX908, LLVM),
    Rule(r.VALU_SETS_VGPR, r.MEMORY_USE, 2, GFX908, LLVM, across=r.is_accvgpr_move),
)

_CDNA2 = (
    Rule(r.PLAIN_VALU_RESULT, r.MFMA_USE, 2, CDNA2_ON, CDNA2),
    Rule(r.DOT_RESULT, r.DOT_FACTOR, 3, CDNA2_ON, CDNA2),
    Rule(r.DOT_RESULT, r.VECTOR_USE, 3, CDNA2_ON, CDNA2, when=_other_opcode),
    Rule(r.DOT_RESULT, r.VECTOR_OVERWRITES, 3, CDNA2_ON, CDNA2, when=_other_opcode),
    Rule(r.DOT_RESULT, r.MFMA_USE, 3, CDNA2_ON, "AMD's CDNA2 guide, section 7.2", checked=False),
    Rule(r.F64_RESULT, r.AS_F64_ADDEND, {4: 4, 8: 9}, CDNA2_ON, CDNA2, when=_unchained),
    Rule(r.F64_RESULT, r.AS_F64_ADDEND, {4: 4, 8: 0}, CDNA2_ON, CDNA2),
    Rule(r.F64_RESULT, r.AS_FACTOR, {4: 6, 8: 11}, CDNA2_ON, CDNA2),
    Rule(r.F64_RESULT, r.VALU_USE, {4: 6, 8: 11}, CDNA2_ON, CDNA2),
    Rule(r.F64_RESULT, r.VECTOR_OVERWRITES, {4: 6, 8: 11}, CDNA2_ON, CDNA2),
    Rule(r.F64_RESULT, r.MEMORY_USE, {4: 9, 8: 18}, CDNA2_ON, CDNA2),
    Rule(r.ANY_F64_MFMA, r.FMA_F64, 2, CDNA2_ON, LLVM),
    Rule(r.ANY_VALU_RESULT, r.MEMORY_USE, 2, GFX90A, LLVM, across=r.is_f64_mfma),
    Rule(r.SINGLE_RESULT, r.AS_ADDEND, _passes(0), GFX90A, CDNA2, when=_unchained),
    Rule(r.SINGLE_RESULT, r.AS_F64_ADDEND, _passes(+1), GFX90A, CDNA2, when=_unchained),
    Rule(r.SINGLE_RESULT, r.AS_FACTOR, _passes(+3), GFX90A, CDNA2),
    Rule(r.SINGLE_RESULT, r.VECTOR_USE, _passes(+3), GFX90A, CDNA2),
    Rule(r.SINGLE_RESULT, r.VECTOR_OVERWRITES, _passes(+3), GFX90A, CDNA2),
    Rule(r.SINGLE_ADDEND, r.VECTOR_OVERWRITES, _passes(-1), GFX90A, LLVM),
    Rule(
        r.SINGLE_ADDEND,
        r.VECTOR_OVERWRITES,
        {2: 1, 8: 11, 16: 19},
        GFX90A,
        "AMD's CDNA2 guide, section 7.2",
        checked=False,
    ),
)

_CDNA3 = (
    Rule(r.SINGLE_RESULT, r.AS_ADDEND, {2: 2, 4: 0, 8: 0, 16: 0}, GFX942, CDNA3, when=_chained),
    Rule(r.XDL_RESULT, r.AS_ADDEND, _passes(+1), GFX942, CDNA3, when=_unchained),
    Rule(r.XDL_RESULT, r.AS_FACTOR, _passes(+3), GFX942, CDNA3),
    Rule(r.XDL_RESULT, r.VECTOR_USE, _passes(+3), GFX942, CDNA3),
    Rule(r.XDL_RESULT, r.VECTOR_OVERWRITES, _passes(+3), GFX942, CDNA3),
    Rule(r.XDL_ADDEND, r.VECTOR_OVERWRITES, _passes(-1), GFX942, LLVM),
    Rule(r.F32_RESULT, r.AS_NON_XDL_ADDEND, _passes(0), GFX942, CDNA3, when=_unchained),
    Rule(r.F32_RESULT, r.AS_FACTOR, _passes(+2), GFX942, CDNA3),
    Rule(r.F32_RESULT, r.VECTOR_USE, _passes(+2), GFX942, CDNA3),
    Rule(r.F32_RESULT, r.VECTOR_OVERWRITES, _passes(+2), GFX942, CDNA3),
    Rule(r.F64_RESULT, r.AS_NON_XDL_ADDEND, {4: 4, 8: 9}, GFX942, LLVM, when=_unchained),
    # LLVM 22 forwards C between any two MFMAs, and from f32 inputs to narrower ones without a wait.
    Rule(
        r.XDL_RESULT, r.AS_ADDEND, _passes(+1), GFX942, f"{LLVM}, after 22", checked=False, when=_unforwarded
    ),
    Rule(
        r.F32_RESULT,
        r.AS_ADDEND,
        _passes(0),
        GFX942,
        "AMD's CDNA3 guide, section 7.5",
        checked=False,
        when=_unforwarded,
    ),
)

RULES = _GENERAL + _CDNA1 + _CDNA2 + _CDNA3


@attrs.frozen
class Pattern:
    """A hazard that binds more than a pair, so that `Pipeline` applies it itself."""

    text: str
    source: str
    checked: bool = True

    def __str__(self) -> str:
        return self.text


REPLAYED_OVERWRITE = Pattern(
    "a run of memory instructions, which XNACK may replay, overwrites a register that it reads",
    f"AMD's CDNA2 guide, section 8.2.1.1; {LLVM}",
)
REPLAYED_STORE = Pattern("a store joins a run of loads, which XNACK may replay", LLVM, checked=False)
UNKNOWN_SEQUEL = Pattern("any instruction may follow a call or a return", "every rule above", checked=False)
