"""CDNA3's 8-bit floats. They have no infinities, and their one NaN stands where negative zero would."""

import numpy as np

from gcnpy.emulator.semantics.meaning import Meaning, Table
from gcnpy.emulator.semantics.operation import Array, Mode

_NAN = 0x80


class _Format:
    def __init__(self, fraction_bits: int, bias: int) -> None:
        self._fraction_bits, self._least_exponent = fraction_bits, 1 - bias
        exponent, fraction = np.divmod(np.arange(128), 1 << fraction_bits)
        self._sizes = np.ldexp((exponent > 0) + fraction / 2**fraction_bits, np.maximum(exponent, 1) - bias)
        self._values = np.concatenate([self._sizes, [np.nan], -self._sizes[1:]])

    def decode(self, codes: Array) -> Array:
        return self._values.take(codes)

    def nearest(self, mode: Mode, x: Array) -> Array:
        step = self._step(x)
        return self._encode(mode, x, np.rint(np.abs(x) / step) * step)

    def at_random(self, mode: Mode, x: Array, random: Array) -> Array:
        """The top bits of `random` are added to the bits that are dropped."""
        step, dropped = self._step(x), 23 - self._fraction_bits
        return self._encode(
            mode, x, np.floor(np.abs(x) / step + (random >> 32 - dropped) / 2**dropped) * step
        )

    def _step(self, x: Array) -> Array:
        return np.ldexp(1.0, np.maximum(np.frexp(x)[1] - 1, self._least_exponent) - self._fraction_bits)

    def _encode(self, mode: Mode, x: Array, size: Array) -> Array:
        """What overflows becomes NaN, unless the mode saturates."""
        code = np.searchsorted(self._sizes, size)
        if mode.fp16_overflow:
            code = np.where(np.isfinite(x), np.minimum(code, _NAN - 1), code)
        return np.where((x < 0) & (code != 0), code | 0x80, code)


FORMATS = {"fp8": _Format(fraction_bits=3, bias=8), "bf8": _Format(fraction_bits=2, bias=16)}

EIGHT_BIT: Table = {}
for _name, _format in FORMATS.items():
    EIGHT_BIT |= {
        f"v_cvt_f32_{_name}": Meaning("f32 <- u8", _format.decode),
        f"v_cvt_pk_f32_{_name}": Meaning("f32x2 <- u8x2", _format.decode),
        f"v_cvt_pk_{_name}_f32": Meaning("u8x2 <- mode f32+f32", _format.nearest, half="keep"),
        f"v_cvt_sr_{_name}_f32": Meaning("u8 <- mode f32 u32", _format.at_random, half="keep"),
    }
