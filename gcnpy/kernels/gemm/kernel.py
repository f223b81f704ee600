"""The kernel. Each step's tiles of A and B go from memory to registers, to LDS, and into the MFMAs.

LDS holds both tiles as planes of 16-byte chunks: [chunk of k][row of A, or column of B][8 values of k].
Consecutive lanes then read consecutive chunks, free of bank conflicts. A chunk feeds two or four MFMAs
with k in an order of its own; A and B agree on it, so the sum is the same.
"""

import math
from typing import Any, TypeVar

import gcnpy
from gcnpy import Builder, ConstPtr, MatrixCore, Program, Ptr, Target, Value, f32, u16
from gcnpy.kernels.gemm.tiling import CHUNK, SIDE, Tiling

T = TypeVar("T", bound=Value)


def gemm(
    asm: Builder, a: ConstPtr[Any], b: ConstPtr[Any], c: Ptr[f32], m: int, n: int, k: int, tiling: Tiling
) -> None:
    across, down = tiling.grid(m, n)
    top = asm.group_id.y.within(0, down) * tiling.tile_m
    left = asm.group_id.x.within(0, across) * tiling.tile_n
    tiles = TileOfA(asm, a.view(u16), top, m, k, tiling), TileOfB(asm, b.view(u16), left, n, k, tiling)
    wave_row, wave_column = divmod(asm.wave_id, tiling.waves_n)
    row, column = wave_row * tiling.wave_m, wave_column * tiling.wave_n

    # The last step may be ragged, so it goes first and leaves the loop with nothing to check.
    whole_steps = (k - 1) // tiling.tile_k
    for tile in tiles:
        tile.prefetch_edge(whole_steps * tiling.tile_k)
    for tile in tiles:
        tile.publish()
    sums = Sums(asm, MatrixCore(asm.target, a.dtype, SIDE, SIDE), tiling)
    sources = tiles[0].reader(row), tiles[1].reader(column)
    if whole_steps:
        with asm.loop(whole_steps):
            for tile in tiles:
                tile.prefetch()
            asm.barrier()
            sums.accumulate(*sources)
            asm.barrier()
            asm.s_waitcnt(vmcnt=0)  # the loads have had all of the MFMAs to arrive, so one wait serves
            for tile in tiles:
                tile.publish()
    asm.barrier()
    sums.accumulate(*sources)
    sums.store(c, top + row, left + column, m, n)


class Tile:
    """One operand's tile in LDS."""

    def __init__(self, asm: Builder, rows: int, tiling: Tiling) -> None:
        self.asm, self.tiling = asm, tiling
        # Neighbouring threads write a few rows of every plane, so the planes are staggered across the banks.
        self.plane = (rows + 8 // tiling.chunks) * CHUNK
        self.shared = asm.lds(u16, tiling.chunks * self.plane)

    def reader(self, first_row: Value) -> "Reader":
        half, row = divmod(self.asm.lane_id, SIDE)
        return Reader(self.shared + (half * self.plane + (first_row + row) * CHUNK), self.plane)


class TileOfA(Tile):
    """A's rows run along k, so a thread's chunk is one load."""

    def __init__(self, asm: Builder, a: ConstPtr[u16], top: Value, m: int, k: int, tiling: Tiling) -> None:
        super().__init__(asm, tiling.tile_m, tiling)
        row, chunk = divmod(asm.thread_id.x, tiling.chunks)
        self.k, self.first_k = k, chunk * CHUNK
        self.rows = range(0, tiling.tile_m, tiling.threads // tiling.chunks)
        self.matrix = asm.buffer(a, m * k)
        self.places = [self.matrix.at((top + row + below) * k + self.first_k) for below in self.rows]
        self.goal = self.shared + (chunk * self.plane + row * CHUNK)
        self.staged = [asm.vgpr(u16, CHUNK) for _ in self.rows]

    def prefetch(self) -> None:
        for place, chunk in zip(self.places, self.staged, strict=True):
            place.load(out=chunk)
        self.matrix.advance(self.tiling.tile_k)

    def prefetch_edge(self, start: int) -> None:
        """Past the end of k lies the next row, which must read as zeros: it may hold an infinity."""
        width = math.gcd(self.k, CHUNK)
        for first in range(0, CHUNK, width):
            inside = self.first_k + first < self.k - start
            for place, chunk in zip(self.places, self.staged, strict=True):
                place.load(start + first, valid=inside, out=chunk[first : first + width])

    def publish(self) -> None:
        for below, chunk in zip(self.rows, self.staged, strict=True):
            self.goal.store(below * CHUNK, chunk, aligned=True)


class TileOfB(Tile):
    """B's rows run across k, so a thread loads a pair of columns from eight rows and transposes them.

    Of each 64 columns the even ones come first in LDS, which keeps a wave's writes consecutive.
    """

    def __init__(self, asm: Builder, b: ConstPtr[u16], left: Value, n: int, k: int, tiling: Tiling) -> None:
        super().__init__(asm, tiling.tile_n, tiling)
        chunk, pair = divmod(asm.thread_id.x, tiling.tile_n // 2)
        self.n = n
        self.chunks = range(0, tiling.chunks, 2 * tiling.threads // tiling.tile_n)
        self.matrix = asm.buffer(b, k * n)
        first = chunk * CHUNK * n + left + 2 * pair
        self.places = [
            self.matrix.at(first + (later * CHUNK + row) * n) for later in self.chunks for row in range(CHUNK)
        ]
        self.goal = self.shared + (chunk * self.plane + (pair + pair // SIDE * SIDE) * CHUNK)
        self.staged = [asm.vgpr(u16, 2) for _ in self.places]

    def prefetch(self) -> None:
        for place, pair in zip(self.places, self.staged, strict=True):
            place.load(out=pair)
        self.matrix.advance(self.tiling.tile_k * self.n)

    def prefetch_edge(self, start: int) -> None:
        """Rows past the end are outside the buffer. With an odd n, so is half of the very last pair."""
        width = math.gcd(self.n, 2)
        for place, pair in zip(self.places, self.staged, strict=True):
            for first in range(0, 2, width):
                place.load(start * self.n + first, out=pair[first : first + width])

    def publish(self) -> None:
        for index, later in enumerate(self.chunks):
            rows = self.staged[index * CHUNK : (index + 1) * CHUNK]
            for odd in (0, 1):
                column = self.asm.vgpr(u16, CHUNK)
                for row in range(0, CHUNK, 2):
                    self.asm.pack(rows[row][odd], rows[row + 1][odd], out=column[row : row + 2])
                self.goal.store(later * self.plane + odd * SIDE * CHUNK, column, aligned=True)


class Reader:
    """A wave's way into a tile. The two halves of the wave read neighbouring planes."""

    def __init__(self, place: gcnpy.Lds[u16], plane: int) -> None:
        self.place, self.plane = place, plane

    def read(self, chunk: int, rows: int) -> list[u16]:
        first = chunk * self.plane
        return [self.place.load(first + row * CHUNK, CHUNK, aligned=True) for row in range(0, rows, SIDE)]


class Sums:
    """A wave's share of the result, in accumulation registers."""

    def __init__(self, asm: Builder, core: MatrixCore, tiling: Tiling) -> None:
        self.asm, self.core, self.tiling = asm, core, tiling
        self.blocks = [
            [asm.agpr(f32, core.result_items, init=0.0) for _ in range(0, tiling.wave_n, SIDE)]
            for _ in range(0, tiling.wave_m, SIDE)
        ]

    def accumulate(self, a: Reader, b: Reader) -> None:
        """Each pair of chunks is read while the pair before it is multiplied."""
        tiling, current = self.tiling, None
        for chunk in range(0, tiling.chunks, 2):
            following = a.read(chunk, tiling.wave_m), b.read(chunk, tiling.wave_n)
            if current:
                self.multiply(*current, still_reading=sum(map(len, following)))
            current = following
        self.multiply(*following, still_reading=0)

    def multiply(self, rows: list[u16], columns: list[u16], still_reading: int) -> None:
        self.asm.s_waitcnt(lgkmcnt=still_reading)  # one wait, in place of one for each read
        for first in range(0, CHUNK, self.core.input_items):
            part = slice(first, first + self.core.input_items)
            for row, blocks in zip(rows, self.blocks, strict=True):
                for column, block in zip(columns, blocks, strict=True):
                    self.core(row[part], column[part], block, out=block)

    def store(self, c: Ptr[f32], top: Value, left: Value, m: int, n: int) -> None:
        """Neighbouring blocks hold a lane's even and odd column. Rows past the end are outside the buffer."""
        asm, width = self.asm, math.gcd(n, 2)
        row, pair, _ = self.core.result_element(asm.lane_id, 0)
        matrix, places = asm.buffer(c, m * n), {}
        for block in range(0, len(self.blocks[0]), width):
            column = left + 2 * pair + (block // 2 * 2 * SIDE + block % 2)
            places[block] = matrix.at((top + row) * n + column, valid=column < n)
        done = 0
        for index, blocks in enumerate(self.blocks):
            for item in range(self.core.result_items):
                below = index * SIDE + self.core.result_element(0, item)[0]
                if below > done:
                    matrix.advance((below - done) * n)
                done = below
                for first, place in places.items():
                    place.store(
                        0, asm.vgpr(f32, width, init=[each[item] for each in blocks[first : first + width]])
                    )


def generate(target: Target, dtype: type[Value], m: int, n: int, k: int, tiling: Tiling) -> Program:
    def entry(
        asm: Builder,
        a: ConstPtr[T],
        b: ConstPtr[T],
        c: Ptr[f32],
        *,
        dtype: type[T],
        m: int,
        n: int,
        k: int,
        tiling: Tiling,
    ) -> None:
        """c = a·b, row-major."""
        gemm(asm, a, b, c, m, n, k, tiling)

    kernel = gcnpy.kernel(entry, name="gemm", block=tiling.threads)
    return kernel.build(target, dtype=dtype, m=m, n=n, k=k, tiling=tiling)
