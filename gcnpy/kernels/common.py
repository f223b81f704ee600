"""What the library's Ops share: checks of fields and inputs, the program cache, and the launch."""

import abc
import functools
import numbers
from collections.abc import Collection
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import DTypeLike, NDArray

from gcnpy import (
    BuildError,
    Device,
    DeviceArray,
    LaunchError,
    Op,
    Program,
    Target,
    as_target,
    default_device,
)

Array = NDArray[Any] | DeviceArray
LANES = 64
_BUFFER_BYTES = 2**32 - 8192
"""The most that `asm.buffer` holds."""


def require(condition: bool, rule: str) -> None:
    """Refuse a problem or a tuning that breaks `rule`."""
    if not condition:
        raise BuildError(rule)


def require_buffer_holds(what: str, nbytes: int) -> None:
    require(
        nbytes <= _BUFFER_BYTES,
        f"{what} would take {nbytes:,} bytes, and 32-bit offsets reach {_BUFFER_BYTES:,} "
        "(4 GiB less 8 KiB); split the problem",
    )


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def integer(default: Any = attrs.NOTHING, *, least: int = 1, most: int | None = None) -> Any:
    """An attrs field for a whole number. It may be None if that is its default."""
    bounds = f"of at least {least}" if most is None else f"from {least} to {most}"

    def check(op: object, field: "attrs.Attribute[Any]", value: Any) -> None:
        fits = type(value) is int and least <= value and (most is None or value <= most)
        require(fits or value is default, f"{field.name} must be an integer {bounds}, not {value!r}")

    return attrs.field(default=default, converter=_plain, validator=check)


def choice(choices: Collection[Any], default: Any = attrs.NOTHING) -> Any:
    """An attrs field for one of a few values. It may be None if that is its default."""
    valid = ", ".join(map(str, choices))

    def check(op: object, field: "attrs.Attribute[Any]", value: Any) -> None:
        known = any(type(value) is type(one) and value == one for one in (*choices, default))
        example = f"; write its name, as in {next(iter(choices))!r}" if isinstance(value, type) else ""
        require(known, f"{field.name} must be one of {valid}, not {value!r}{example}")

    return attrs.field(default=default, converter=_plain, validator=check)


def flag(default: bool) -> Any:
    """An attrs field for True or False."""
    return choice((False, True), default)


def _plain(value: object) -> object:
    """NumPy's scalars as Python's, whose arithmetic cannot overflow."""
    return value.item() if isinstance(value, np.generic) else value


class LibraryOp(Op):
    """An Op whose program is generated once for each target."""

    def __new__(cls, *positional: object, **fields: object) -> Self:
        known = attrs.fields_dict(cls)  # type: ignore[arg-type]
        for name in fields:
            require(
                name in known, f"{cls.__name__} has no parameter {name!r}; choose from {', '.join(known)}"
            )
        return super().__new__(cls)

    @abc.abstractmethod
    def _generate(self, target: Target) -> Program:
        """Build the program afresh. `validate` has passed."""

    def build(self, target: str | Target) -> Program:
        return _program(self, as_target(target))


@functools.lru_cache(maxsize=128)
def _program(op: LibraryOp, target: Target) -> Program:
    op.validate(target)
    return op._generate(target)


class Call:
    """One call of an Op: its inputs are checked, its outputs made, and then it is launched.

    Results are NumPy arrays, unless an input was on the device.
    """

    def __init__(self, op: Op, device: Device | None) -> None:
        if not isinstance(device, Device | None):
            raise LaunchError(f"device must be a Device, such as gcnpy.Emulator('gfx906'), not {device!r}")
        self.op = op
        self.device = device or default_device()
        self.stays_on_device = False

    def array(self, name: str, value: Any) -> Array:
        """An input of any shape and type."""
        try:
            array = self.device.as_array(value)
        except LaunchError as error:
            raise self.refusal(f"{name}: {error}") from None
        self.stays_on_device |= isinstance(array, DeviceArray)
        return array

    def input(self, name: str, value: Any, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        array = self.array(name, value)
        if array.shape != shape:
            raise self.refusal(f"{name} must have shape {shape}, not {array.shape}")
        if array.dtype != np.dtype(dtype):
            raise self.refusal(f"{name} must be {np.dtype(dtype)}, not {array.dtype}; use .astype()")
        return array

    def number(self, name: str, value: Any, least: float, most: float) -> float:
        if not isinstance(value, numbers.Real) or not least <= float(value) <= most:
            raise self.refusal(f"{name} must be a number from {least:g} to {most:g}, not {value!r}")
        return float(value)

    def output(self, shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        return self.device.empty(shape, dtype)

    def launch(self, *args: object) -> None:
        self.op.launch(*args, device=self.device)

    def result(self, output: DeviceArray) -> Array:
        return output if self.stays_on_device else output.numpy(copy=False)

    def refusal(self, problem: str) -> LaunchError:
        return LaunchError(f"{type(self.op).__name__}: {problem}")
