"""The matrix instructions: their shapes, types and passes, and where each element lives.

The layouts are those of AMD's matrix instruction calculator, and the passes those of LLVM's SISchedule.td.
"""

import functools
import re
from typing import NamedTuple

import attrs

from gcnpy.errors import BuildError
from gcnpy.isa.targets import LANES

BITS = {"f64": 64, "f32": 32, "xf32": 32, "i32": 32, "f16": 16, "bf16": 16, "i8": 8, "fp8": 8, "bf8": 8}

# CDNA1 and CDNA2 leave the blocks out of the name; they follow from the A elements that a lane holds.
_PER_LANE = {"f64": 1, "f32": 1, "f16": 4, "bf16": 2, "bf16_1k": 4, "i8": 4}
_PASSES = {4: 2, 16: 8, 32: 16}
_F64_PASSES = {4: 4, 16: 8}
_NAME = re.compile(r"v_(mfma|smfmac)_([fi]\d+)_(\d+)x(\d+)x(\d+)(_?)(?:(\d+)b_)?(\w+)")


class Place(NamedTuple):
    """Where an element lives in an operand."""

    lane: int
    item: int
    """Its position among the lane's elements, which are packed from bit 0 of the first register."""
    bits: int

    @property
    def register(self) -> int:
        return self.item * self.bits // 32

    @property
    def shift(self) -> int:
        return self.item * self.bits % 32


@attrs.frozen
class Mfma:
    """D = A·B + C for `blocks` independent products, where A is m×k and B is k×n."""

    mnemonic: str
    m: int
    n: int
    k: int
    blocks: int
    a_type: str
    b_type: str
    result_type: str
    passes: int
    """Four cycles each."""
    sparse: bool = False
    """A holds two of every four elements. The places and widths below describe dense instructions."""

    @property
    def input_items(self) -> int:
        """Elements of A, or of B, in each lane."""
        return self.m * self.k * self.blocks // LANES

    @property
    def result_items(self) -> int:
        return self.m * self.n * self.blocks // LANES

    @property
    def input_width(self) -> int:
        """Registers of A, or of B."""
        return self.input_items * BITS[self.a_type] // 32

    @property
    def result_width(self) -> int:
        return self.result_items * BITS[self.result_type] // 32

    def a_place(self, row: int, k: int, block: int = 0) -> Place:
        group, item = divmod(k, self.input_items)
        return Place((group * self.blocks + block) * self.m + row, item, BITS[self.a_type])

    def b_place(self, k: int, column: int, block: int = 0) -> Place:
        """B is laid out as A would be, transposed."""
        return self.a_place(column, k, block)

    def result_place(self, row: int, column: int, block: int = 0) -> Place:
        """For C and D. Strips of rows are dealt across the wave, and then to later registers."""
        if self.result_type == "f64":
            height, strip = 1, row * self.blocks + block
        else:
            height, strip = 4, (block * self.m + row) // 4
        turn, across = divmod(strip, LANES // self.n)
        return Place(across * self.n + column, turn * height + row % height, BITS[self.result_type])


@functools.cache
def describe(mnemonic: str) -> Mfma:
    """The facts of a `v_mfma_*` or `v_smfmac_*` mnemonic, as LLVM prints it for its target."""
    match = _NAME.fullmatch(mnemonic)
    if not match:
        raise BuildError(f"{mnemonic} is not a matrix instruction")
    family, result_type, rows, columns, depth, cdna3, count, inputs = match.groups()
    m, n, k = int(rows), int(columns), int(depth)
    blocks = int(count or 1) if cdna3 else LANES * _PER_LANE[inputs] // (m * k)
    types = inputs.removesuffix("_1k").split("_")
    passes = (_F64_PASSES if result_type == "f64" else _PASSES)[m]
    if cdna3 and blocks == 1 and inputs not in ("f32", "f64"):
        passes //= 2
    return Mfma(mnemonic, m, n, k, blocks, types[0], types[-1], result_type, passes, family == "smfmac")
