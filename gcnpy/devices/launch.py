"""A launch that has passed every check, and its argument block."""

import math
import numbers
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gcnpy.codeobject.arguments import Argument
from gcnpy.codeobject.program import Program
from gcnpy.devices.arrays import DeviceArray
from gcnpy.errors import LaunchError
from gcnpy.isa.targets import round_up

Dim3 = tuple[int, int, int]
Extent = int | Sequence[int]
Array = NDArray[Any] | DeviceArray
Value = Array | bytes | None
"""An array or None (a null pointer) for a pointer; bytes for anything else."""


@attrs.frozen(eq=False)
class Launch:
    program: Program
    grid: Dim3
    block: Dim3
    values: tuple[tuple[Argument, Value], ...]
    """The explicit arguments. Host arrays are C-contiguous, and may overlap each other."""
    cooperative: bool
    lds_bytes: int
    """Dynamic LDS, after the descriptor's; it includes what `local` pointer arguments asked for."""

    @property
    def dimensions(self) -> int:
        return max((axis + 1 for axis in range(3) if self.grid[axis] * self.block[axis] > 1), default=1)

    @property
    def host_arrays(self) -> list[tuple[Argument, NDArray[Any]]]:
        return [(argument, value) for argument, value in self.values if isinstance(value, np.ndarray)]

    def kernargs(self, address_of: Callable[[NDArray[Any]], int]) -> bytes:
        """The argument block, hidden arguments included. `address_of` says where a host array now lies."""
        program = self.program
        ends = [argument.offset + argument.size for argument in program.arguments]
        block = bytearray(max([program.metadata.get(".kernarg_segment_size", 0), *ends]))
        for argument, value in self.values:
            if isinstance(value, np.ndarray):
                value = struct.pack("<Q", address_of(value))
            elif isinstance(value, DeviceArray):
                value = struct.pack("<Q", value.address)
            block[argument.offset : argument.offset + argument.size] = value or bytes(argument.size)
        hidden = {"hidden_grid_dims": self.dimensions, "hidden_dynamic_lds_size": self.lds_bytes}
        for axis, count, size in zip("xyz", self.grid, self.block, strict=True):
            hidden |= {f"hidden_block_count_{axis}": count, f"hidden_group_size_{axis}": size}
        for argument in program.arguments:
            if argument.kind in hidden:
                data = struct.pack("<Q", hidden[argument.kind]).ljust(argument.size, b"\0")
                block[argument.offset : argument.offset + argument.size] = data[: argument.size]
        return bytes(block)


def as_dim3(extent: Extent, what: str) -> Dim3:
    try:
        sizes = [operator.index(n) for n in (extent if isinstance(extent, Sequence) else [extent])]
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
        raise LaunchError(f"{what} must be one to three positive integers, not {extent!r}")
    x, y, z = [*sizes, 1, 1][:3]
    return x, y, z


def choose_block(program: Program, block: Extent | None) -> Dim3:
    if block is None:
        if program.block is None:
            raise LaunchError(
                f"{program.name} has no fixed workgroup; give block, of up to {program.max_block} threads"
            )
        block = program.block
    shape = as_dim3(block, "block")
    if program.block not in (None, shape):
        raise LaunchError(f"{program.name} was built for block={program.block}, not {shape}")
    if math.prod(shape) > program.max_block:
        raise LaunchError(f"block={shape} is over the {program.max_block} threads that {program.name} allows")
    return shape


def bind(
    program: Program, args: Sequence[object], lds_bytes: int, as_array: Callable[[object], Array]
) -> tuple[tuple[tuple[Argument, Value], ...], int]:
    """Check and convert the arguments. Also gives the dynamic LDS, grown by any `local` pointers."""
    explicit = [argument for argument in program.arguments if not argument.hidden]
    names = ", ".join(argument.name for argument in explicit)
    if not isinstance(args, tuple | list):
        raise LaunchError(f"args must be a tuple ({names}), not {type(args).__name__}; one alone is `(x,)`")
    if args and not program.arguments and program.metadata.get(".kernarg_segment_size"):
        raise LaunchError(
            f"the metadata of {program.name} has no .args; list each with its .offset, .size and .value_kind"
        )
    if len(args) != len(explicit):
        raise LaunchError(f"{program.name}({names}) takes {len(explicit)} arguments, not {len(args)}")
    values: list[tuple[Argument, Value]] = []
    for argument, given in zip(explicit, args, strict=True):
        try:
            if argument.pointer:
                value: Value = None if given is None else _array(argument, as_array(given))
            elif argument.kind == "by_value":
                value = _scalar(argument, given)
            elif argument.kind == "dynamic_shared_pointer":
                start = round_up(program.descriptor.lds_bytes + lds_bytes, 16)
                lds_bytes = start + byte_count(given, "the size of its LDS") - program.descriptor.lds_bytes
                value = _integer(start, np.dtype("u4"))
            else:
                raise LaunchError(f"arguments of kind {argument.kind} are not supported")
            if len(value) != argument.size if isinstance(value, bytes) else argument.size != 8:
                raise LaunchError(f"it takes {argument.size} bytes, and {_describe(given)} has another size")
        except LaunchError as error:
            raise LaunchError(f"argument {argument.name!r} of {program.name}: {error}") from None
        values.append((argument, value))
    return tuple(values), lds_bytes


def byte_count(value: object, what: str) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < 0:
        raise LaunchError(f"{what} must be a number of bytes, not {_describe(value)}")
    return int(value)


def _array(argument: Argument, array: Array) -> Array:
    if array.dtype.hasobject:
        raise LaunchError("an array of Python objects cannot go to a device")
    if argument.dtype is not None and array.dtype != argument.dtype.base:
        raise LaunchError(
            f"expected an array of {argument.dtype.base}, got {array.dtype}; "
            "convert it with .astype(), or reinterpret it with .view()"
        )
    if argument.writable and not (
        array.writable if isinstance(array, DeviceArray) else array.flags.writeable
    ):
        raise LaunchError(
            "the array is read-only, and the kernel may write to it; pass a copy, or use ConstPtr"
        )
    if isinstance(array, DeviceArray) or array.flags.c_contiguous:
        return array
    if argument.writable:
        raise LaunchError(
            "the array is not contiguous, and the kernel may write to it; use np.ascontiguousarray"
        )
    return np.ascontiguousarray(array)


def _scalar(argument: Argument, value: object) -> bytes:
    dtype = argument.dtype
    if dtype is None:
        return _untyped(value, argument.size)
    if not dtype.shape:
        return _number(value, dtype)
    if not isinstance(value, Sequence | np.ndarray) or np.shape(value) != dtype.shape:
        raise LaunchError(f"expected {dtype.shape[0]} numbers of type {dtype.base}, got {_describe(value)}")
    return b"".join(_number(item, dtype.base) for item in value)


def _untyped(value: object, size: int) -> bytes:
    """Where the metadata gives only a size, the value's own type decides."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, np.generic | np.ndarray) and not value.dtype.hasobject:
        return value.tobytes()
    if isinstance(value, int) and size in (1, 2, 4, 8):
        return _integer(value, np.dtype(f"{'i' if value < 0 else 'u'}{size}"))
    if isinstance(value, float) and size in (2, 4, 8):
        return _number(value, np.dtype(f"f{size}"))
    raise LaunchError(f"expected {size} bytes, as a number, a NumPy scalar or bytes; got {_describe(value)}")


def _number(value: object, dtype: np.dtype[Any]) -> bytes:
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        if value.dtype == dtype:
            return value.tobytes()
        value = value.item()
    if dtype.kind in "iu":
        if not isinstance(value, int):
            raise LaunchError(f"expected an integer ({dtype}), got {_describe(value)}")
        return _integer(value, dtype)
    if not isinstance(value, int | float):
        raise LaunchError(f"expected a number ({dtype}), got {_describe(value)}")
    with np.errstate(over="ignore"):
        converted = np.array(
            float(value) if abs(value) < 2**1023 or type(value) is float else math.inf, dtype
        )
    if np.isinf(converted) and abs(value) != math.inf:
        raise LaunchError(f"{value} is outside the range of {dtype}")
    return converted.tobytes()


def _integer(value: int, dtype: np.dtype[Any]) -> bytes:
    limits = np.iinfo(dtype)
    if not limits.min <= value <= limits.max:
        raise LaunchError(f"{value} is outside the range of {dtype}, {limits.min} to {limits.max}")
    return np.array(value, dtype).tobytes()


def _describe(value: object) -> str:
    if isinstance(value, np.ndarray | DeviceArray):
        return f"an array of shape {value.shape}"
    return f"{type(value).__name__} {value!r:.40}"
