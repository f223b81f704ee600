"""Between plain NumPy arrays and the layouts that the kernel reads and writes."""

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from gcnpy.kernels.common import ceil_div
from gcnpy.kernels.conv1x1.problem import Format


@attrs.frozen
class Layout:
    """How an array of `plain` shape is stored. Its channels, on axis 1, are padded to whole vectors."""

    format: Format
    plain: tuple[int, ...]
    vectorised: bool

    @property
    def vector(self) -> int:
        return self.format.per_dword if self.vectorised else 1

    @property
    def channels(self) -> int:
        return ceil_div(self.plain[1], self.vector) * self.vector

    @property
    def shape(self) -> tuple[int, ...]:
        images, _, *pixels = self.plain
        if self.vectorised:
            return images, self.channels // self.vector, *pixels, 4 // np.dtype(self.format.numpy).itemsize
        return (*self.plain[:2], ceil_div(int(np.prod(pixels)), 2)) if self.format.bits == 4 else self.plain

    def pack(self, plain: NDArray[Any]) -> NDArray[Any]:
        """The elements keep their type, unless they are four-bit integers."""
        images, _, *pixels = self.plain
        if self.vectorised:
            vectors = padded(plain, 1, self.channels).reshape(images, -1, self.vector, *pixels)
            plain = np.moveaxis(vectors, 2, -1)
        if self.format.bits == 4:
            rows = plain.reshape(*self.shape[:-1], -1)
            nibbles = padded(rows, -1, 2 * self.shape[-1]).astype(np.uint8) & 15
            plain = nibbles[..., ::2] | nibbles[..., 1::2] << 4
        return np.ascontiguousarray(plain)

    def unpack(self, packed: NDArray[Any]) -> NDArray[Any]:
        """With the channels of padding. Four-bit integers become int8."""
        images, _, *pixels = self.plain
        if self.format.bits == 4:
            nibbles = np.stack([packed << 4, packed], axis=-1).view(np.int8) >> 4
            packed = nibbles.reshape(*self.shape[:-1], -1)
            packed = packed if self.vectorised else packed[..., : np.prod(pixels)]
        if self.vectorised:
            packed = np.moveaxis(packed, -1, 2)
        return packed.reshape(images, self.channels, *pixels)


def padded(array: NDArray[Any], axis: int, size: int) -> NDArray[Any]:
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, size - array.shape[axis])
    return np.pad(array, widths)
