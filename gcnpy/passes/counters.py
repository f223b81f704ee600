"""The memory operations that a wave has in flight, and the s_waitcnt that proves one of them complete."""

import functools
from collections.abc import Container, Mapping
from typing import NamedTuple

import attrs

from gcnpy.isa.forms import Form
from gcnpy.isa.hazards.masks import mask, union
from gcnpy.isa.hazards.roles import leaves_function, transfers_to_lds
from gcnpy.isa.instruction import Instruction
from gcnpy.isa.operands import UNITS, VCC, VCCZ
from gcnpy.isa.targets import Target

MAX_LGKMCNT = 15

# An access to LDS itself holds one of these, as a load holds its destination.
LDS_READ, LDS_WRITE, LDS_TRANSFER = (1 << UNITS + bit for bit in range(3))
_EVERYTHING = (1 << UNITS + 3) - 1
_VCCZ = mask(VCCZ)
_CROSS_LANE = ("ds_permute", "ds_bpermute", "ds_swizzle", "ds_nop")
_INDEXED = ("s_movrel", "v_movrel", "s_set_gpr_idx")


@attrs.frozen(eq=False)
class Queue:
    counter: str
    in_order: bool
    """If not, only a count of zero proves anything."""


VECTOR = Queue("vmcnt", True)
LDS = Queue("lgkmcnt", True)
SCALAR = Queue("lgkmcnt", False)
FLAT = (Queue("vmcnt", False), Queue("lgkmcnt", False))
"""A flat access that may reach either LDS or memory."""


class Effect(NamedTuple):
    """What an instruction means for the counters. Registers are given as masks."""

    needs: int
    """No operation in flight may hold these."""
    overwrites: int = 0
    """Nor these, unless it is ahead in the same queue and so lands first."""
    queues: tuple[Queue, ...] = ()
    holds: int = 0


def effect(inst: Instruction, strict: bool) -> Effect:
    """With `strict`, the effect that generated code allows for; without, the one that a check is sure of."""
    form = inst.form
    computes = form.unit in ("valu", "salu", "mfma")
    needs = union(inst.srcs + inst.dsts if computes else inst.srcs) | _implicit_needs(form, strict)
    if inst.probe:
        needs |= union(inst.probe.regs)
    if needs & _VCCZ:
        needs |= mask(VCC)
    if computes:
        return Effect(needs)
    writes = union(inst.dsts)
    if strict and writes and inst.keeps_destination:
        needs |= writes
    if form.unit == "smem":
        return Effect(needs, writes, (SCALAR,), writes)

    access = LDS_WRITE if "store" in form.flags or "atomic" in form.flags or not writes else LDS_READ
    if form.unit == "lds":
        if inst.mods.get("gds"):
            return Effect(needs, writes, (SCALAR,), writes)
        if form.mnemonic.startswith(_CROSS_LANE):
            return Effect(needs, writes, (LDS,), writes)
        return Effect(needs | LDS_TRANSFER if strict else needs, writes, (LDS,), writes | access)
    if strict and form.unit == "flat" and not inst.portable:
        return Effect(needs | LDS_TRANSFER, writes, FLAT, writes | access)
    if strict and transfers_to_lds(inst):
        return Effect(needs | LDS_READ | LDS_WRITE, 0, (VECTOR,), LDS_TRANSFER)
    if strict and form.flags.isdisjoint(("load", "store", "atomic")):
        return Effect(needs)  # LLVM does not rely on a cache operation being counted
    return Effect(needs, writes, (VECTOR,), writes)


@functools.cache
def _implicit_needs(form: Form, strict: bool) -> int:
    if strict and (leaves_function(form) or form.mnemonic.startswith(_INDEXED)):
        return _EVERYTHING
    if form.mnemonic == "s_barrier":
        # Vector memory needs no wait: a workgroup shares one cache, which serves it in order (AMDGPUUsage).
        return LDS_WRITE | LDS_READ | LDS_TRANSFER if strict else LDS_WRITE
    return union(form.implicit_reads + form.implicit_writes)


class Wait(NamedTuple):
    """A wait that is missing before an instruction."""

    counts: dict[str, int]
    producer: Instruction
    """One of the operations that it waits for."""
    held: int
    """What that operation holds and the instruction wants."""


class InFlight(NamedTuple):
    """By queue and what it holds: each operation, after the fewest that may have followed it in its queue."""

    operations: Mapping[tuple[Queue, int], tuple[int, Instruction]] = {}

    def join(self, other: "InFlight") -> "InFlight":
        mine = self.operations
        younger = {
            key: new for key, new in other.operations.items() if key not in mine or new[0] < mine[key][0]
        }
        return InFlight({**mine, **younger}) if younger else self

    def issued_by(self, instructions: Container[Instruction]) -> "InFlight":
        return InFlight({key: entry for key, entry in self.operations.items() if entry[1] in instructions})


class Counters:
    """Follows the operations in flight through straight-line code."""

    def __init__(self, target: Target, start: InFlight) -> None:
        # A field of all ones waits for nothing.
        self._loosest = {"vmcnt": target.max_vmcnt - 1, "lgkmcnt": MAX_LGKMCNT - 1}
        self._issued = dict.fromkeys((VECTOR, LDS, SCALAR, *FLAT), 0)
        self._operations = {key: (-later, inst) for key, (later, inst) in start.operations.items()}
        """As in `InFlight`, but with each operation's number in its queue."""
        self.held = 0
        for _, holds in self._operations:
            self.held |= holds

    def in_flight(self) -> InFlight:
        return InFlight(
            {key: (self._count(key[0], number), inst) for key, (number, inst) in self._operations.items()}
        )

    def issue(self, inst: Instruction, effect: Effect) -> None:
        for queue in effect.queues:
            self._issued[queue] += 1
            if effect.holds:
                self._operations[queue, effect.holds] = (self._issued[queue], inst)
        self.held |= effect.holds

    def wait(self, counts: Mapping[str, int]) -> None:
        """Forget what an s_waitcnt with these counts proves complete."""
        done = {}
        for queue, issued in self._issued.items():
            count = counts.get(queue.counter, -1)
            if count == 0 or (queue.in_order and 0 < count <= self._loosest[queue.counter]):
                done[queue] = issued - count
        left, self.held = {}, 0
        for key, entry in self._operations.items():
            if key[0] not in done or entry[0] > done[key[0]]:
                left[key] = entry
                self.held |= key[1]
        self._operations = left

    def missing(self, effect: Effect) -> Wait | None:
        """The loosest wait after which an instruction with this effect is safe."""
        counts: dict[str, int] = {}
        cause, flat = None, False
        for (queue, holds), (number, inst) in self._operations.items():
            flat = flat or queue in FLAT
            wanted = holds & effect.needs
            if not (queue.in_order and queue in effect.queues):
                wanted |= holds & effect.overwrites
            if wanted:
                count = self._count(queue, number)
                if count < counts.get(queue.counter, count + 1):
                    counts[queue.counter] = count
                    cause = inst, wanted
        if cause is None:
            return None
        # As LLVM does, trust no count but zero while a flat access is in flight.
        return Wait(dict.fromkeys(counts, 0) if flat else counts, *cause)

    def _count(self, queue: Queue, number: int) -> int:
        return min(self._issued[queue] - number, self._loosest[queue.counter]) if queue.in_order else 0
