"""The vectors of a channel that each lane holds at one time."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from gcnpy import Builder, ConstPtr, Mask, Ptr, Value, f32, u64
from gcnpy.kernels.batchnorm.layout import Layout


class _Vector(NamedTuple):
    start: Value
    elements: Value
    is_whole: Mask | None
    """False at a row's end, where the first elements belong to the vector before. None without overlap."""


class Tile:
    """Loads on construction. A lane past the channel's end reads the last vector again, and is masked."""

    def __init__(self, asm: Builder, layout: Layout, channel: ConstPtr[Value], first: Value) -> None:
        self._asm = asm
        self._layout = layout
        self._first = first
        self._vectors = [self._load(channel, slot) for slot in range(layout.loads)]

    @property
    def first_element(self) -> Value:
        return self._vectors[0].elements[0].astype(f32)

    def own_elements(self) -> Iterator[list[Value]]:
        """Runs of elements. While each is out, only the lanes that should count it are on."""
        overlap = self._layout.shape.overlap
        for slot, vector in enumerate(self._vectors):
            elements = list(vector.elements)
            with self._inside(slot):
                yield elements[overlap:]
                if vector.is_whole is not None:
                    with self._asm.where(vector.is_whole):
                        yield elements[:overlap]

    def gaps_from(self, centre: Value) -> Callable[[Iterable[Value]], list[Value]]:
        """A function that gives elements less `centre`, in f32."""
        asm = self._asm
        if self._layout.shape.dtype == "f32":
            return lambda elements: [element - centre for element in elements]
        if not (asm.has("v_mad_mix_f32") or asm.has("v_fma_mix_f32")):
            return lambda elements: [element.astype(f32) - centre for element in elements]
        one, negated = asm.sgpr(f32, init=1.0), -centre
        return lambda elements: [asm.mix(element, one, negated) for element in elements]

    def store_scaled(self, channel: Ptr[Value], centre: Value, slope: Value, intercept: Value) -> None:
        """Store (x − centre) · slope + intercept. Where vectors overlap, both write the same values."""
        gaps = self.gaps_from(centre)
        for slot, vector in enumerate(self._vectors):
            centred = gaps(vector.elements)
            # Even elements first: gfx942 waits between writes to the two halves of a register.
            for number in sorted(range(len(centred)), key=lambda number: number % 2):
                self._asm.mix(centred[number], slope, intercept, out=vector.elements[number])
            with self._inside(slot):
                channel.store(vector.start, vector.elements)

    def _load(self, channel: ConstPtr[Value], slot: int) -> _Vector:
        asm, shape = self._asm, self._layout.shape
        number = self._first + slot * self._layout.threads
        if self._may_overrun(slot):
            number = asm.minimum(number, shape.vectors - 1)
        image, column = divmod(number, shape.row_vectors)
        pixel, is_whole = column * shape.width, None
        if shape.overlap:
            is_whole = pixel <= shape.pixels - shape.width
            pixel = asm.minimum(pixel, shape.pixels - shape.width)
        if shape.needs_wide_index:
            image, pixel = image.astype(u64), pixel.astype(u64)
        index = (image * (shape.c * shape.pixels) + pixel).within(0, shape.c * shape.values)
        return _Vector(index, channel.load(index, shape.width), is_whole)

    def _may_overrun(self, slot: int) -> bool:
        layout = self._layout
        return ((layout.rounds - 1) * layout.loads + slot + 1) * layout.threads > layout.shape.vectors

    def _inside(self, slot: int) -> contextlib.AbstractContextManager[None]:
        if not self._may_overrun(slot):
            return contextlib.nullcontext()
        return self._asm.where(self._first < self._layout.shape.vectors - slot * self._layout.threads)
