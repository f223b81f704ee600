"""A meaning's function together with the denormal modes, the output multiplier and `clamp`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gcnpy.emulator.semantics.elements import Step, dtype_of, shape_of
from gcnpy.emulator.semantics.meaning import Meaning
from gcnpy.emulator.semantics.operation import Array, Mode
from gcnpy.emulator.semantics.rounding import flush, multiply
from gcnpy.isa.targets import Target

Function = Callable[..., tuple[Array, ...]]

INPUTS, OUTPUTS = 1, 2
"""The bits of a denormal mode that let them in, and out."""
_FLOATS = frozenset(np.dtype(f"f{size}") for size in (2, 4, 8))


@functools.lru_cache(maxsize=4096)
def complete(meaning: Meaning, target: Target, mode: Mode, clamp: bool, factor: float) -> Function:
    """A function from typed operands to a tuple of results, each of its signature's type."""
    function = meaning.clamped if clamp and meaning.clamped else meaning.function
    if meaning.takes_mode:
        function = functools.partial(function, mode)
    dtypes = [dtype_of(result.partition("@")[0]) for result in meaning.results]
    has_floats = "f" in meaning.signature or "mix" in meaning.signature
    finish: list[Step] = []
    if has_floats:
        flushed_in, flushed_out = (flushed_types(meaning, target, mode, way) for way in (INPUTS, OUTPUTS))
        if flushed_in:
            function = _after(lambda x: flush(x) if x.dtype in flushed_in else x, function)
        if dtypes[0].kind == "f":
            finish = _float_steps(dtypes[0], mode, dtypes[0] in flushed_out, clamp, factor)
    elif clamp and meaning.saturates:
        function = _after(lambda x: x.astype(np.int64), function)
        letter, bits, _ = shape_of(meaning.results[0])
        limits = np.iinfo(f"{letter}{bits // 8}")
        finish = [lambda x: np.clip(x, limits.min, limits.max)]
    typed = _typed(function, dtypes, finish)
    return np.errstate(all="ignore")(typed) if has_floats else typed


def flushed_types(meaning: Meaning, target: Target, mode: Mode, way: int) -> frozenset[np.dtype[Any]]:
    """The types whose denormals do not get in, or out."""
    rule = meaning.denormals
    if rule == "flush" or (rule == "dot" and target.dots_flush):
        return _FLOATS
    kept = {"keep": True, "keep-inputs": way == INPUTS, "min-max": target.generation < 9}
    if kept.get(rule):
        return frozenset()
    return frozenset(t for t in _FLOATS if not way & (mode.denorm32 if t.itemsize == 4 else mode.denorm16_64))


def _float_steps(dtype: np.dtype[Any], mode: Mode, flushes: bool, clamp: bool, factor: float) -> list[Step]:
    steps: list[Step] = []
    if flushes:
        steps.append(lambda x: flush(x.astype(dtype, copy=False)))
    mode_flushes = not OUTPUTS & (mode.denorm32 if dtype.itemsize == 4 else mode.denorm16_64)
    if factor != 1 and mode_flushes and not mode.ieee:
        # Adding zero drops the sign of a zero, as the multiplier does.
        steps.append(lambda x: flush(multiply(mode, x.astype(dtype) + 0, np.full((1, 1, 1), factor, dtype))))
    if clamp:
        above = np.fmax if mode.dx10_clamp else np.maximum
        steps.append(lambda x: np.minimum(above(x + 0, 0), 1) + 0)
    return steps


def _after(step: Step, function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: function(*map(step, operands))


def _typed(function: Callable[..., Any], dtypes: Sequence[np.dtype[Any]], finish: Sequence[Step]) -> Function:
    if len(dtypes) == 1 and not finish:
        (dtype,) = dtypes
        return lambda *operands: (function(*operands).astype(dtype, copy=False),)

    def typed(*operands: Array) -> tuple[Array, ...]:
        results = [function(*operands)] if len(dtypes) == 1 else list(function(*operands))
        for step in finish:
            results[0] = step(results[0])
        return tuple([x.astype(dtype, copy=False) for x, dtype in zip(results, dtypes, strict=True)])

    return typed
