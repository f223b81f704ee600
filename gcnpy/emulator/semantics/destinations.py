"""Placing a meaning's results in registers, and keeping what the instruction leaves alone."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from gcnpy.emulator.semantics import dpp
from gcnpy.emulator.semantics.elements import field, mask_of, packer, shape_of
from gcnpy.emulator.semantics.operation import Array
from gcnpy.emulator.semantics.sources import IMPLICIT, SELECTIONS, Sources
from gcnpy.isa.operands import EXEC, Reg

Writer = Callable[[Array, Sequence[Array]], Array]
"""Takes a result and all the inputs, and gives the registers."""


class Destinations:
    """Makes writers, and lists the registers that they fill."""

    def __init__(self, sources: Sources, half: Literal["zero", "keep", "high"]) -> None:
        self.inst = sources.inst
        self.outputs: list[Reg] = []
        self._register = sources.register
        self._half = half
        self._explicit = iter(self.inst.dsts)

    def take(self, result: str) -> Writer:
        """The writer for the next result of a signature."""
        kind, _, place = result.partition("@")
        reg = IMPLICIT[place] if place else next(self._explicit)
        self.outputs.append(reg)
        if kind == "mask":
            return self._mask()
        write = self._placed(kind, reg)
        return self._under_dpp(write, reg) if self.inst.form.encoding == "dpp" else write

    def _mask(self) -> Writer:
        """Lanes that are off get a zero."""
        on = self._register(EXEC)
        if self.inst.form.encoding == "dpp":
            writes = dpp.Shuffle(self.inst).writes
            return lambda x, inputs: mask_of(x & writes(on(inputs))) & on(inputs)
        return lambda x, inputs: mask_of(x) & on(inputs)

    def _placed(self, kind: str, reg: Reg) -> Writer:
        pack, (first, bits, rest) = packer(kind), self._part(kind)
        if bits == 32:
            return lambda x, inputs: pack(x)
        if rest != "UNUSED_PRESERVE":
            signed = rest == "UNUSED_SEXT"
            return lambda x, inputs: field(pack(x), 0, bits, signed).view(np.uint32) << first
        old, written = self._register(reg), np.uint32((1 << bits) - 1 << first)
        return lambda x, inputs: pack(x) << first & written | old(inputs) & ~written

    def _part(self, kind: str) -> tuple[int, int, str]:
        """The first bit and the size of what is written, and SDWA's word for what becomes of the rest."""
        inst, (_, bits, count) = self.inst, shape_of(kind)
        if part := inst.mods.get("dst_sel"):
            return *SELECTIONS[part], inst.mods.get("dst_unused", "UNUSED_PRESERVE")
        size = bits * count
        if size < 32:
            # VOP3's op_sel has a flag or two beyond the sources', which number the part of the result.
            chosen = inst.mods.get("op_sel", ())[len(inst.srcs) :]
            first = 16 if self._half == "high" else size * sum(on << n for n, on in enumerate(chosen))
            if first or self._half == "keep":
                return first, size, "UNUSED_PRESERVE"
        return 0, 32, "UNUSED_PAD"

    def _under_dpp(self, write: Writer, reg: Reg) -> Writer:
        shuffle = dpp.Shuffle(self.inst)
        if shuffle.always_writes:
            return write
        old, on = self._register(reg), self._register(EXEC)
        return lambda x, inputs: np.where(shuffle.writes(on(inputs)), write(x, inputs), old(inputs))
