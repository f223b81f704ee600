"""Python numbers as operands."""

import numbers
from typing import TYPE_CHECKING

import numpy as np

from gcnpy.errors import BuildError
from gcnpy.isa.operands import Imm

if TYPE_CHECKING:
    from gcnpy.builder.values import Value


def whole(number: object, what: str, least: int = 1, advice: str = "") -> int:
    """An integer of Python's or NumPy's, for something that is fixed when the kernel is built."""
    if not isinstance(number, int | numbers.Integral) or int(number) < least:
        kind = "a positive Python int" if least == 1 else f"a Python int from {least}"
        raise BuildError(f"{what} must be {kind}, not {number!r}{advice}")
    return int(number)


def constant(number: object, dtype: "type[Value]") -> Imm:
    """A Python number as the bits of a type that it must fit; a narrow integer is extended to a dword."""
    name = dtype.__name__
    if isinstance(number, np.generic):
        number = number.item()
    if not isinstance(number, int | float):
        advice = getattr(number, "_as_value", "")
        raise BuildError(f"expected {name} or a Python number, not {type(number).__name__}{advice}")
    if name == "Mask":
        if not isinstance(number, bool):
            raise BuildError(f"expected a condition, True or False, not {number!r}")
        return Imm(-number % 2**64)
    if dtype._kind == "f" or name == "f16x2":
        return _float_constant(number, dtype)
    least, greatest = (-(2**15), 2**15 - 1) if name == "i16x2" else dtype._limits()
    if isinstance(number, float) or not least <= number <= greatest:
        raise BuildError(
            f"{number!r} does not fit {name}, which holds the integers from {least} to {greatest}; "
            f"convert the value first, as in .astype({_holder(number)})"
        )
    if name == "i16x2":
        return Imm(number % 2**16 * 0x10001)
    return Imm(int(number) % 2 ** max(32, dtype._bits))


def _holder(number: float) -> str:
    if isinstance(number, float) or not -(2**63) <= number < 2**64:
        return "f32"
    return "i32" if -(2**31) <= number < 2**31 else "i64" if number < 2**63 else "u64"


def _float_constant(number: float, dtype: "type[Value]") -> Imm:
    with np.errstate(over="ignore"):
        rounded = np.array(float(number)).astype(dtype.numpy())
    if np.isinf(rounded) and not np.isinf(float(number)):
        raise BuildError(f"{number!r} is too large for {dtype.__name__}")
    bits = int.from_bytes(rounded.tobytes(), "little")
    return Imm(bits * 0x10001 if dtype._kind == "packed" else bits)
