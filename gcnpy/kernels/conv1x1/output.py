"""Narrowing the sums to the output type, and storing them."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from gcnpy import Builder, Ptr, Value, u8, u32
from gcnpy.kernels.conv1x1.arithmetic import Accumulators
from gcnpy.kernels.conv1x1.lanes import Tile
from gcnpy.kernels.conv1x1.memory import Rows
from gcnpy.kernels.conv1x1.plan import Plan, pieces

WIDEST_STORE = 16


class Output:
    """It takes its addresses from the tile at once, so that less has to stay in registers through the loop."""

    def __init__(self, asm: Builder, plan: Plan, y: Ptr[Any], tile: Tile) -> None:
        self._asm, self._plan, self._active = asm, plan, tile.active
        tensor = plan.problem.y
        self._start = y.view(u8) + tile.channel // tensor.vector * tensor.row_bytes
        self._lane_offset = tile.image * tensor.image_bytes + tensor.span(tile.pixel)
        # A tile that slid back to the middle of a byte leaves its first nibble to its neighbour.
        splits_byte = tensor.vector * tensor.bits < 8 and tensor.pixels % 2 and tensor.pixels > plan.pixels
        self._skipped_bits = tile.pixel % 2 * 4 if splits_byte else None

    def store(self, sums: Accumulators) -> None:
        asm, plan, y = self._asm, self._plan, self._plan.problem.y
        rows = list(itertools.product(range(plan.images), range(0, plan.channels, y.vector)))
        stores, offsets = pieces(y.span(plan.pixels), WIDEST_STORE), plan.image_offsets
        accesses = [(y.row(offsets[m], k) + at, size) for m, k in rows for at, size in stores]
        with contextlib.nullcontext() if self._active is None else asm.where(self._active):
            data = (value for m, k in rows for value in self._row(sums, m, k, stores))
            Rows(asm, self._start, y.nbytes, self._lane_offset).store(accesses, data)

    def _row(
        self, sums: Accumulators, image: int, channel: int, stores: list[tuple[int, int]]
    ) -> Iterator[Value]:
        """What each store of a row writes, converted just before it."""
        y, per_dword = self._plan.problem.y, self._plan.problem.format.per_dword
        rows = [sums.row(channel + within, image) for within in range(y.vector)]
        values = [value for pixel in zip(*rows, strict=True) for value in pixel]
        for at, size in stores:
            first, stop = 8 * at // y.bits, 8 * (at + size) // y.bits
            if per_dword == 1:
                yield rows[0][first:stop]
                continue
            part, data = values[first:stop], self._asm.vgpr(u32, max(1, size // 4))
            for index, word in enumerate(data):
                self._narrow(part[index * per_dword : (index + 1) * per_dword], word)
            if self._skipped_bits is not None:
                for word, above in zip(data, [*list(data)[1:], 0], strict=True):
                    self._asm.v_alignbit_b32(above, word, self._skipped_bits, out=word)
            yield data

    def _narrow(self, values: Sequence[Value], word: Value) -> None:
        """Up to a dword of results, the first lowest."""
        asm, problem = self._asm, self._plan.problem
        bits, (least, greatest) = problem.format.bits, problem.format.limits
        if problem.toward_zero:
            asm.v_cvt_pkrtz_f16_f32(values[0], values[-1], out=word)
        elif problem.format.is_float:
            asm.v_cvt_f16_f32(values[0], out=word)
            if values[1:]:
                asm.v_cvt_f16_f32(values[1], out=word, dst_sel="WORD_1", dst_unused="UNUSED_PRESERVE")
        elif problem.saturate and bits == 16:
            asm.v_cvt_pk_i16_i32(values[0], values[-1], out=word)
        else:
            # Each result enters at the top, and pushes the earlier ones down.
            for index, value in enumerate(values):
                if problem.saturate:
                    value = asm.minimum(asm.maximum(value, least), greatest)
                asm.v_alignbit_b32(value, word if index else 0, bits, out=word)
            if missing := 32 - bits * len(values):
                word >>= missing
