"""Loads, stores and atomics on global memory."""

from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

from gcnpy.isa.operands import Reg
from gcnpy.isa.steppings.emitter import Wrapper

_DWORDS = {4: "dword", 8: "dwordx2", 12: "dwordx3", 16: "dwordx4"}
STORE_SUFFIX = {1: "byte", 2: "short", **_DWORDS}
"""By size in bytes."""


def load_suffix(size: int, signed: bool) -> str:
    return _DWORDS.get(size) or ("s" if signed else "u") + STORE_SUFFIX[size]


def pieces(data: Reg, size: int, widest: int = 16) -> Iterator[tuple[int, int, Reg]]:
    """An access of any size as single instructions: the offset, size and registers of each."""
    for offset in range(0, size, widest):
        length = min(widest, size - offset)
        yield offset, length, data.part(offset // 4, max(1, length // 4))


class Address(NamedTuple):
    vector: Reg
    """The whole address, or an unsigned 32-bit offset from `base`."""
    base: Reg | None = None
    offset: int = 0


class FlatMemory(Wrapper):
    """gfx8: a 64-bit address in each lane, with no base and no offset."""

    needs = "flat_load_dword"
    segment: ClassVar[str] = "flat"
    has_base: ClassVar[bool] = False
    offsets: ClassVar[range] = range(1)

    def access(
        self, operation: str, address: Address, *data: Reg, out: Reg | None = None, **mods: Any
    ) -> None:
        """`operation` is a mnemonic without its segment, such as `load_dword`."""
        self.emit(f"{self.segment}_{operation}", address.vector, *data, out=out, **mods)


class GlobalMemory(FlatMemory):
    """gfx9: an optional scalar base, and a signed offset."""

    needs = "global_load_dword"
    segment = "global"
    has_base = True
    offsets = range(-4096, 4096)

    def access(
        self, operation: str, address: Address, *data: Reg, out: Reg | None = None, **mods: Any
    ) -> None:
        if address.offset:
            mods["offset"] = address.offset
        self.emit(f"{self.segment}_{operation}", address.vector, *data, address.base, out=out, **mods)
