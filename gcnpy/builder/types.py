"""The types of values. Each is an annotation, an argument of `astype` and `view`, and its values' class."""

from gcnpy.builder.values import Value


class i8(Value, kind="i", bits=8, numpy="int8"): ...


class u8(Value, kind="u", bits=8, numpy="uint8"): ...


class i16(Value, kind="i", bits=16, numpy="int16"): ...


class u16(Value, kind="u", bits=16, numpy="uint16"): ...


class i32(Value, kind="i", bits=32, numpy="int32"): ...


class u32(Value, kind="u", bits=32, numpy="uint32"): ...


class i64(Value, kind="i", bits=64, numpy="int64"): ...


class u64(Value, kind="u", bits=64, numpy="uint64"): ...


class f16(Value, kind="f", bits=16, numpy="float16"): ...


class bf16(Value, kind="f", bits=16, numpy="bfloat16"): ...


class f32(Value, kind="f", bits=32, numpy="float32"): ...


class f64(Value, kind="f", bits=64, numpy="float64"): ...


class f16x2(Value, kind="packed", bits=32, numpy="float16"):
    @property
    def lo(self) -> f16:
        return self.view(f16)[0]

    @lo.setter
    def lo(self, value: Value | float) -> None:
        self.lo.assign(value)

    @property
    def hi(self) -> f16:
        return self.view(f16)[1]

    @hi.setter
    def hi(self, value: Value | float) -> None:
        self.hi.assign(value)


class i16x2(Value, kind="packed", bits=32, numpy="int16"):
    @property
    def lo(self) -> i16:
        return self.view(i16)[0]

    @lo.setter
    def lo(self, value: Value | int) -> None:
        self.lo.assign(value)

    @property
    def hi(self) -> i16:
        return self.view(i16)[1]

    @hi.setter
    def hi(self, value: Value | int) -> None:
        self.hi.assign(value)


class i8x4(Value, kind="packed", bits=32, numpy="int8"): ...


class i4x8(Value, kind="packed", bits=32, numpy="uint8"):
    """NumPy has no packed nibbles, so arrays of these are bytes that hold two each, the first lowest."""


def integer(kind: str, bits: int) -> type[Value]:
    return _INTEGERS[kind, bits]


_INTEGERS = {(dtype._kind, dtype._bits): dtype for dtype in (i8, u8, i16, u16, i32, u32, i64, u64)}
