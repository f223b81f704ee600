"""The helpers around a Newton-Raphson division.

The pseudocode in AMD's guides does not give correct quotients near the ends of the range. These rules are
those that AMD measured for its own emulator (rocm-systems, rocjitsu's division.h).
"""

import numpy as np

from gcnpy.emulator.semantics.elements import unsigned
from gcnpy.emulator.semantics.meaning import Meaning, Table
from gcnpy.emulator.semantics.operation import Array, Mode
from gcnpy.emulator.semantics.rounding import fused, multiply, quiet, scale

# By the bytes of the type: the power of two that operands are scaled by, the gap between their exponents
# from which the quotient is scaled too, and the exponent field up to which a numerator counts as tiny.
_LIMITS = {4: (64, 96, 24), 8: (128, 768, 53)}


def _exponent_field(x: Array) -> Array:
    return (unsigned(np.abs(x)) >> np.finfo(x.dtype).nmant).astype(np.int32)


def _prescale(mode: Mode, x: Array, denominator: Array, numerator: Array) -> tuple[Array, Array]:
    """x, which is one of the other two, moved clear of denormals; and whether that scales the quotient."""
    step, wide_gap, tiny = _LIMITS[x.itemsize]
    below, above = _exponent_field(denominator), _exponent_field(numerator)
    is_denominator = unsigned(x) == unsigned(denominator)
    overflows, underflows = above - below >= wide_gap, below - above >= wide_gap
    huge_denominator = below >= 2 * np.finfo(x.dtype).maxexp - 3
    steps = np.select(
        [
            overflows,
            underflows & huge_denominator,
            underflows,
            huge_denominator,
            (below == 0) | (above <= tiny),
        ],
        [1 * is_denominator, -1 * is_denominator, 1 * ~is_denominator, -1, 1],
    )
    scaled = np.where((denominator == 0) | (numerator == 0), -np.nan, scale(mode, x, steps * step))
    return scaled, overflows | underflows


def _last_step(mode: Mode, a: Array, b: Array, quotient: Array, scaled: Array) -> Array:
    step = _LIMITS[a.itemsize][0]
    return fused(mode, a, b, quotient, scaled * np.where(np.abs(quotient) >= 2, step, -step))


def _fix_up(mode: Mode, quotient: Array, denominator: Array, numerator: Array) -> Array:
    """Gives the quotient its sign, and replaces it where an operand or the range makes it special."""
    info = np.finfo(quotient.dtype)
    sign = np.where(np.signbit(denominator) == np.signbit(numerator), 1, -1).astype(quotient.dtype)
    gap = _exponent_field(denominator) - _exponent_field(numerator)
    cases = [
        (np.isnan(numerator), quiet(numerator)),
        (np.isnan(denominator), quiet(denominator)),
        ((denominator == 0) & (numerator == 0) | np.isinf(denominator) & np.isinf(numerator), -np.nan),
        ((denominator == 0) | np.isinf(numerator), sign * np.inf),
        ((numerator == 0) | np.isinf(denominator), sign * 0),
        ((gap >= info.maxexp + info.nmant) & (info.bits > 16), multiply(mode, sign * info.tiny, info.tiny)),
        (~np.isfinite(quotient), multiply(mode, sign * info.max, info.max)),
    ]
    result: Array = np.copysign(quotient, sign)
    for applies, value in reversed(cases):
        result = np.where(applies, value, result)
    return result


DIVISION: Table = {
    "v_div_fixup_f16": Meaning("f16 <- mode f16 f16 f16", _fix_up, half="keep"),
    "v_div_fixup_legacy_f16": Meaning("f16 <- mode f16 f16 f16", _fix_up),
}
for _t in ("f32", "f64"):
    _operands = f"mode {_t} {_t} {_t}"
    DIVISION |= {
        f"v_div_scale_{_t}": Meaning(f"{_t} mask <- {_operands}", _prescale),
        f"v_div_fmas_{_t}": Meaning(f"{_t} <- {_operands} mask@vcc", _last_step, denormals="keep-inputs"),
        f"v_div_fixup_{_t}": Meaning(f"{_t} <- {_operands}", _fix_up),
    }
