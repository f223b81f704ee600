"""Vector integer addition and subtraction, with and without a carry."""

from typing import Any, ClassVar

from gcnpy.isa.operands import VCC, Reg
from gcnpy.isa.steppings.emitter import Src, Wrapper

CHAINED = {"add": "addc", "sub": "subb"}
"""The operations that also take a carry in."""


class Adds(Wrapper):
    """gfx8: every add writes a carry, so a plain one clobbers VCC."""

    needs = "v_addc_u32"
    suffix: ClassVar[str] = "u32"

    def plain(self, operation: str, a: Src, b: Src, out: Reg | None = None, **mods: Any) -> Reg:
        """`operation` is `add` or `sub`."""
        return self.emit(f"v_{operation}_u32", a, b, out=(out, VCC), **mods)

    def with_carry(
        self, operation: str, a: Src, b: Src, carry_in: Reg | None, out: Reg, carry_out: Reg
    ) -> None:
        if carry_in is None:
            self.emit(f"v_{operation}_{self.suffix}", a, b, out=(out, carry_out))
        else:
            self.emit(f"v_{CHAINED[operation]}_{self.suffix}", a, b, carry_in, out=(out, carry_out))


class CarrylessAdds(Adds):
    """gfx9: the plain names write no carry, and those that do have `_co`."""

    needs = "v_addc_co_u32"
    suffix = "co_u32"

    def plain(self, operation: str, a: Src, b: Src, out: Reg | None = None, **mods: Any) -> Reg:
        return self.emit(f"v_{operation}_u32", a, b, out=out, **mods)
