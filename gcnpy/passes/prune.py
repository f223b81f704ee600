"""Drop the optional instructions that nothing needs."""

from collections.abc import Sequence

from gcnpy.isa.instruction import Instruction, Item
from gcnpy.isa.operands import SCC, VCC, Reg, Virtual
from gcnpy.passes.liveness import INDEXING

_CARRIES = (VCC, SCC)


def prune(code: Sequence[Item]) -> list[Item]:
    """`code` without the optional instructions whose virtual results no remaining instruction reads.

    A carry in VCC or SCC keeps its writer only for a portable or optional reader, as in a 64-bit addition.
    """
    writers: dict[Virtual | None, dict[int, list[Instruction]]] = {}
    dropped: set[Instruction] = set()
    needed: list[Instruction] = []
    carry_sources: dict[Instruction, list[Instruction]] = {}
    last_writers: dict[Reg, Instruction] = {}
    for inst in code:
        if type(inst) is not Instruction:
            continue
        if last_writers:
            if inst.portable or inst.optional:
                reads = inst.reads()
                carry_sources[inst] = [writer for carry, writer in last_writers.items() if carry in reads]
            for reg in inst.writes():
                last_writers.pop(reg, None)
        if inst.optional and _is_droppable(inst):
            dropped.add(inst)
            for reg in inst.writes():
                if reg.virtual is None:
                    last_writers[reg] = inst
                else:
                    for dword in range(reg.first, reg.first + reg.width):
                        writers.setdefault(reg.virtual, {}).setdefault(dword, []).append(inst)
        else:
            needed.append(inst)

    # An index in M0 can reach any dword of a tuple.
    indexed = any(mnemonic.startswith(INDEXING) for mnemonic in {inst.form.mnemonic for inst in needed})
    while needed and dropped:
        inst = needed.pop()
        sources = carry_sources.get(inst, [])
        for reg in inst.reads():
            if reg.virtual in writers:
                dwords = writers[reg.virtual]
                for dword in list(dwords) if indexed else range(reg.first, reg.first + reg.width):
                    sources += dwords.pop(dword, ())
        for source in sources:
            if source in dropped:
                dropped.remove(source)
                needed.append(source)
    return [item for item in code if type(item) is not Instruction or item not in dropped]


def _is_droppable(inst: Instruction) -> bool:
    """Whether all that it does is to write virtual registers, and perhaps a carry."""
    others = [reg for reg in inst.writes() if reg not in _CARRIES]
    return bool(others) and inst.probe is None and all(reg.virtual for reg in others)
