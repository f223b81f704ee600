"""The problem as the kernel sees it: y[image, output, pixel] = Σ w[output, input]·x[image, input, pixel]."""

from typing import Any, NamedTuple

import attrs
import numpy as np

from gcnpy import Value, f16, f16x2, f32, i4x8, i8, i8x4, i16, i16x2, u8
from gcnpy.kernels.common import ceil_div


@attrs.frozen(eq=False)
class Format:
    name: str
    bits: int
    stored: type[Value]
    """What pointers point to."""
    numpy: type[np.generic]
    packed: type[Value]
    """A dword of elements."""
    dot: str
    """The instruction that multiplies two such dwords."""

    @property
    def per_dword(self) -> int:
        return 32 // self.bits

    @property
    def is_float(self) -> bool:
        return issubclass(self.numpy, np.floating)

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest integer."""
        return -(1 << self.bits - 1), (1 << self.bits - 1) - 1


FORMATS = {
    each.name: each
    for each in (
        Format("f32", 32, f32, np.float32, f32, "v_fma_f32"),
        Format("f16", 16, f16, np.float16, f16x2, "v_dot2_f32_f16"),
        Format("i16", 16, i16, np.int16, i16x2, "v_dot2_i32_i16"),
        Format("i8", 8, i8, np.int8, i8x4, "v_dot4_i32_i8"),
        Format("i4", 4, u8, np.uint8, i4x8, "v_dot8_i32_i4"),
    )
}


class Tensor(NamedTuple):
    """[images][channels / vector][pixels][vector]. A row, the pixels of one vector, is whole bytes.

    Offsets are in bytes, and may be asked of Python numbers or of kernel values.
    """

    images: int
    channels: int
    pixels: int
    vector: int
    bits: int

    @property
    def row_bytes(self) -> int:
        return ceil_div(self.pixels * self.vector * self.bits, 8)

    @property
    def image_bytes(self) -> int:
        return self.channels // self.vector * self.row_bytes

    @property
    def nbytes(self) -> int:
        return self.images * self.image_bytes

    def span(self, pixels: Any) -> Any:
        """The bytes that so many pixels of a row take."""
        size = self.vector * self.bits // 8
        return pixels * size if size else (pixels + 1) // 2

    def row(self, image: Any, channel: Any) -> Any:
        """Where the row that starts with this channel is."""
        return image * self.image_bytes + channel // self.vector * self.row_bytes


class Problem(NamedTuple):
    """Backward is the same sum as forward, with the channels' roles exchanged and the weights transposed."""

    format: Format
    x: Tensor
    y: Tensor
    transposed: bool
    saturate: bool
    toward_zero: bool

    @property
    def w(self) -> Tensor:
        """An image for each output channel, or, if transposed, a pixel for each."""
        images, pixels = (1, self.y.channels) if self.transposed else (self.y.channels, 1)
        return self.x._replace(images=images, pixels=pixels)

    @property
    def filter_stride(self) -> int:
        """The bytes from one output channel's weights to the next's."""
        return self.w.vector * self.w.bits // 8 if self.transposed else self.w.image_bytes
