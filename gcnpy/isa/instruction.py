"""The one instruction type, for the builder, the passes, the decoder, the emulator and the analyses."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import attrs

from gcnpy.isa.forms import Form
from gcnpy.isa.operands import Label, Operand, Reg, Source, Virtual


class Probe(NamedTuple):
    """A print that the emulator makes on reaching an instruction."""

    text: str
    """A `str.format` template with one field for each register."""
    regs: tuple[Reg, ...]
    dtypes: tuple[str, ...]
    """NumPy's name for each register's type."""


@attrs.define(eq=False)
class Instruction:
    form: Form
    dsts: tuple[Reg, ...]
    """One for each of `form.dsts`; none for an atomic that returns nothing, or a load into LDS."""
    srcs: tuple[Operand, ...]
    """One for each of `form.srcs`."""
    mods: Mapping[str, Any]
    """By assembly spelling, absent at the default. `neg`, `abs` and `sext` hold a flag for each source."""
    source: Source | None = None
    comment: str | None = None
    probe: Probe | None = None
    address: int = 0
    size: int = 0
    """Address and size are known once decoded."""
    masked: bool = False
    """Some lanes of a vector destination may be off, and their old values are still wanted."""
    portable: bool = False
    """A portable operation chose it, so the author does not expect what it clobbers."""
    optional: bool = False
    """It may be dropped if nothing reads its result, or if it moves a register onto itself."""

    @property
    def mnemonic(self) -> str:
        return self.form.mnemonic

    @property
    def keeps_destination(self) -> bool:
        """Whether part of the old destination survives in lanes that are on (SDWA, d16, mixlo, masked DPP)."""
        raise NotImplementedError

    def reads(self) -> tuple[Reg, ...]:
        """Sources, implicit reads, probed registers and an accumulated destination; not a merely kept one."""
        regs = [src for src in self.srcs if type(src) is Reg]
        if "accumulates" in self.form.flags:
            regs += self.dsts[:1]
        return (*regs, *self.form.implicit_reads, *(self.probe.regs if self.probe else ()))

    def writes(self) -> tuple[Reg, ...]:
        return self.dsts + self.form.implicit_writes


class Declare(NamedTuple):
    """The point before which a virtual register holds nothing, however partly it is then written."""

    virtual: Virtual


Item = Instruction | Label | Declare
