"""Conversions between number types."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gcnpy.emulator.semantics.elements import dtype_of
from gcnpy.emulator.semantics.meaning import Meaning, Spread, Table, same
from gcnpy.emulator.semantics.operation import TOWARD_ZERO, Array, Mode
from gcnpy.emulator.semantics.rounding import narrow

_TO_WHOLE = (np.rint, np.ceil, np.floor, np.trunc)
"""By rounding direction."""


def _saturate(x: Array, dtype: Any) -> Array:
    """Truncated into an integer type, with zero for NaN."""
    limits = np.iinfo(dtype)
    bounded = np.minimum(np.maximum(x.astype(np.float64), limits.min), limits.max)
    return np.where(np.isnan(x), 0, bounded).astype(dtype)


def _to_integer(result: str, source: str, whole: Callable[[Array], Array] = same) -> Meaning:
    return Meaning(f"{result} <- {source}", lambda x: _saturate(whole(x), dtype_of(result)))


def _to_float(result: str, source: str) -> Meaning:
    def function(mode: Mode, x: Array) -> Array:
        # LLVM's SIModeRegister.cpp rounds a double to f32 by the field for doubles.
        way = mode.round16_64 if source == "f64" else None
        return narrow(mode, x.astype(np.float64), dtype_of(result), way)

    return Meaning(f"{result} <- mode {source}", function)


def _normalized(result: str, source: str) -> Meaning:
    """From −1…1, or 0…1, to the integer type's range."""
    top = np.iinfo(dtype_of(result)).max
    return _to_integer(result, source, lambda x: np.rint(np.clip(x.astype(np.float64), -1, 1) * top))


def _insert_byte(mode: Mode, x: Array, index: Array, into: Array) -> Array:
    byte = _saturate(_TO_WHOLE[mode.round32](x), np.uint8).astype(np.uint32)
    return into & ~(255 << index * 8) | byte << index * 8


def _by_signedness(s: str) -> Table:
    return {
        f"v_cvt_{s}32_f32": _to_integer(f"{s}32", "f32"),
        f"v_cvt_{s}32_f64": _to_integer(f"{s}32", "f64"),
        f"v_cvt_{s}16_f16": _to_integer(f"{s}16", "f16"),
        f"v_cvt_f32_{s}32": _to_float("f32", f"{s}32"),
        f"v_cvt_f64_{s}32": Meaning(f"f64 <- {s}32", same),
        f"v_cvt_f16_{s}16": _to_float("f16", f"{s}16"),
        f"v_cvt_pk_{s}16_{s}32": _to_integer(f"{s}16x2", f"{s}32+{s}32"),
        f"v_cvt_norm_{s}16_f16": _normalized(f"{s}16", "f16"),
        f"v_cvt_pknorm_{s}16_f16": _normalized(f"{s}16x2", "f16+f16"),
        f"v_cvt_pknorm_{s}16_f32": _normalized(f"{s}16x2", "f32+f32"),
    }


CONVERT: Table = {
    **_by_signedness("i"),
    **_by_signedness("u"),
    **{
        f"v_cvt_f32_ubyte{n}": Meaning("f32 <- u32", lambda x, n=n: x >> 8 * n & 255, Spread.BITS)
        for n in range(4)
    },
    "v_cvt_f16_f32": _to_float("f16", "f32"),
    "v_cvt_f32_f64": _to_float("f32", "f64"),
    "v_cvt_f32_f16": Meaning("f32 <- f16", same),
    "v_cvt_f64_f32": Meaning("f64 <- f32", same),
    "v_cvt_flr_i32_f32": _to_integer("i32", "f32", np.floor),
    "v_cvt_rpi_i32_f32": _to_integer("i32", "f32", lambda x: np.floor(x.astype(np.float64) + 0.5)),
    "v_cvt_off_f32_i4": Meaning("f32 <- i4", lambda x: x / 16),
    "v_cvt_pkrtz_f16_f32": Meaning(
        "f16x2 <- mode f32+f32", lambda mode, x: narrow(mode, x, np.float16, TOWARD_ZERO)
    ),
    "v_cvt_pk_u8_f32": Meaning("u32 <- mode f32 u2 u32", _insert_byte, Spread.BITS, steering=0),
    "v_cvt_pkaccum_u8_f32": Meaning("u32 <- mode f32 u2 u32@old", _insert_byte, Spread.BITS, steering=0),
    "v_pack_b32_f16": Meaning("f16x2 <- f16+f16", same),
    "v_sat_pk_u8_i16": Meaning("u8x2 <- i16x2", lambda x: np.clip(x, 0, 255)),
}
