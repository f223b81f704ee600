"""A compiled interpreter for straight-line vector arithmetic, which takes a few waves at a time.

A run is a table with a row for each micro-operation: its number, the place of its result and those of its
operands. A place is ~n for the register vn, or the number of a slot for values in between.
"""

import functools
import operator
from collections.abc import Callable

from gcnpy.emulator.compiled.jit import F16, F32, F64, I1, I8, I16, I32, I64, Function, Value
from gcnpy.isa.targets import LANES

COLUMNS = 8
TILE = 16
"""Waves at a time: enough for the processor to prefetch, and few enough for the slots to stay in cache."""
_ROW_BYTES = 4 * LANES
SLOT_BYTES = 2 * TILE * _ROW_BYTES
"""Room for doubles."""
_WIDTH = 16
"""Lanes in one LLVM vector."""


def _float(bits: Value) -> Value:
    return bits.cast("bitcast", F32)


def _bits(value: Value) -> Value:
    return value.cast("bitcast", I32)


def _flush(bits: Value, exponent: int = 0x7F800000, sign: int = 0x80000000) -> Value:
    return (bits & exponent).compare("==", 0).choose(bits & sign, bits)


def _widen(bits: Value) -> Value:
    return _bits(bits.cast("trunc", I16).cast("bitcast", F16).cast("fpext", F32))


def _mad(a: Value, b: Value, c: Value) -> Value:
    return _flush(_bits(_float(_flush(_bits(_float(a) * _float(b)))) + _float(c)))


def _dot2(a0: Value, b0: Value, a1: Value, b1: Value, c: Value) -> Value:
    """The product of two halves is exact in single precision."""
    low, high, addend = (
        x.cast("fpext", F64) for x in (_float(a0) * _float(b0), _float(a1) * _float(b1), _float(c))
    )
    return _bits((low + high + addend).cast("fptrunc", F32))


def _permute_byte(high: Value, low: Value, selector: Value) -> Value:
    byte = selector.compare("<", 4).choose(low, high) >> ((selector & 3) << 3)
    sign = (selector.compare("<", 10).choose(low, high) << ((selector & 1 ^ 1) << 4)).shift_signed(31)
    fixed = selector.compare(">", 12).cast("sext", I32)
    return selector.compare("<", 8).choose(byte, selector.compare("<", 12).choose(sign, fixed)) & 0xFF


def _permute(high: Value, low: Value, selectors: Value) -> Value:
    parts = (_permute_byte(high, low, selectors >> at & 0xFF) << at for at in (0, 8, 16, 24))
    return functools.reduce(operator.or_, parts)


# Each takes and gives 32-bit patterns.
OPERATIONS: dict[str, Callable[..., Value]] = {
    "fadd": lambda a, b: _bits(_float(a) + _float(b)),
    "fsub": lambda a, b: _bits(_float(a) - _float(b)),
    "fmul": lambda a, b: _bits(_float(a) * _float(b)),
    "fma": lambda a, b, c: _bits(_float(a).fused(_float(b), _float(c))),
    "mad": _mad,
    "dot2": _dot2,
    "flush": lambda a: _flush(a),
    "flush_half": lambda a: _flush(a, 0x7C00, 0x8000),
    "widen": _widen,
    "widen_high": lambda a: _widen(a >> 16),
    "narrow": lambda a: _float(a).cast("fptrunc", F16).cast("bitcast", I16).cast("zext", I32),
    "copy": lambda a: a,
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "multiply_add": lambda a, b, c: a * b + c,
    "and": lambda a, b: a & b,
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "left": lambda a, count: a << (count & 31),
    "right": lambda a, count: a >> (count & 31),
    "right_signed": lambda a, count: a.shift_signed(count & 31),
    "permute": _permute,
}
# These have an SGPR's number or a constant as their operand, or write only the lanes that are on.
TRANSFERS = ("scalar", "constant", "blend")
# A convolution's dot products share their factors, which need to become doubles only once.
ON_DOUBLES = ("double", "dot2_uniform")
NUMBERS = {name: number for number, name in enumerate((*TRANSFERS, *ON_DOUBLES, *OPERATIONS))}


def _write(
    table: Value, length: Value, slots: Value, vgprs: Value, sgprs: Value, on: Value, rows: Value
) -> None:
    builder = table.builder
    with rows.loop(TILE) as first, (length * (8 * COLUMNS)).loop(8 * COLUMNS) as entry:
        height = (rows - first).compare("<", TILE).choose(rows - first, TILE)

        def field(column: int) -> Value:
            return table.load(entry + 8 * column, I64)

        def place(column: int) -> Value:
            number = field(column)
            register = vgprs + ((number ^ -1) * rows + first) * _ROW_BYTES
            return number.compare("<", 0).choose(register, slots + number * SLOT_BYTES)

        done, result = builder.append_basic_block(), place(1)
        switch = builder.switch(field(0).raw, done)
        for name, number in NUMBERS.items():
            case = builder.append_basic_block()
            switch.add_case(I64(number), case)
            builder.position_at_end(case)
            if name == "scalar":
                values = sgprs + (field(2) * rows + first) * 4
                with height.loop() as row:
                    result.store(row * _ROW_BYTES, values.load(row * 4, I32).spread(LANES))
            elif name == "constant":
                _each_vector(result, height, lambda at: field(2).cast("trunc", I32).spread(_WIDTH))
            elif name == "blend":
                _each_vector(result, height, functools.partial(_blend, on + first * LANES, place(2), result))
            elif name == "double":
                source = place(2)
                with (height * _ROW_BYTES).loop(4 * _WIDTH) as at:
                    result.store(at * 2, source.load(at, F32, _WIDTH).cast("fpext", F64))
            elif name == "dot2_uniform":
                _dot2_uniform(result, height, *map(place, range(2, 7)))
            else:
                operation = OPERATIONS[name]
                operands = [place(2 + index) for index in range(operation.__code__.co_argcount)]
                _each_vector(result, height, functools.partial(_apply, operation, operands))
            builder.branch(done)
        builder.position_at_end(done)


def _dot2_uniform(result: Value, height: Value, a0: Value, b0: Value, a1: Value, b1: Value, c: Value) -> None:
    """`a0` and `a1` are the same in all lanes of a wave, and `b0` and `b1` hold doubles."""
    with (height * _ROW_BYTES).loop(_ROW_BYTES) as row:
        low, high = (a.load(row, F32).cast("fpext", F64).spread(4) for a in (a0, a1))
        for at in (row + offset for offset in range(0, _ROW_BYTES, 16)):
            products = low.fused(b0.load(at * 2, F64, 4), high * b1.load(at * 2, F64, 4))
            result.store(at, (products + c.load(at, F32, 4).cast("fpext", F64)).cast("fptrunc", F32))


def _each_vector(result: Value, height: Value, compute: Callable[[Value], Value]) -> None:
    with (height * _ROW_BYTES).loop(4 * _WIDTH) as at:
        result.store(at, compute(at))


def _apply(operation: Callable[..., Value], operands: list[Value], at: Value) -> Value:
    return operation(*(operand.load(at, I32, _WIDTH) for operand in operands))


def _blend(on: Value, new: Value, old: Value, at: Value) -> Value:
    lanes = on.load(at >> 2, I8, _WIDTH).cast("trunc", I1)
    return lanes.choose(new.load(at, I32, _WIDTH), old.load(at, I32, _WIDTH))


@functools.cache
def interpreter() -> Function:
    return Function(_write)
