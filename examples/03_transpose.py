"""A transpose through LDS, so that both the loads and the stores run along rows."""

import math

import numpy as np

import gcnpy
from gcnpy import Builder, ConstPtr, Ptr, f32, u32

TILE, ROWS = 32, 8


@gcnpy.kernel(block=(TILE, ROWS))
def transpose(asm: Builder, x: ConstPtr[f32], y: Ptr[f32], height: u32, width: u32, *, pad: int = 1) -> None:
    pitch = TILE + pad  # an odd pitch spreads a column over all of the banks
    tile = asm.lds(f32, TILE * pitch)
    across, down = asm.thread_id.x, asm.thread_id.y
    top, left = asm.group_id.y * TILE, asm.group_id.x * TILE

    for step in range(0, TILE, ROWS):  # Python's `for` unrolls
        row, column = top + down + step, left + across
        with asm.where((row < height) & (column < width)):
            tile.store((down + step) * pitch + across, x.load(row * width + column))
    asm.barrier()
    for step in range(0, TILE, ROWS):
        row, column = top + across, left + down + step
        with asm.where((row < height) & (column < width)):
            y.store(column * height + row, tile.load(across * pitch + down + step))


def main(device: gcnpy.Device) -> None:
    height, width = 70, 45
    x, y = np.random.default_rng(0).random((height, width), np.float32), np.empty((width, height), f32)
    grid, args = (math.ceil(width / TILE), math.ceil(height / TILE)), (x, y, height, width)

    device.launch(transpose.build(device.target), grid, args)
    np.testing.assert_array_equal(y, x.T)

    profiler = gcnpy.Emulator(device.target, profile=True)
    for pad in (0, 1):
        usages = profiler.launch(transpose.build(device.target, pad=pad), grid, args).lds_cycles.values()
        used, least = sum(usage.used for usage in usages), sum(usage.least for usage in usages)
        print(f"pad={pad}: {used} LDS cycles, where {least} would do")


if __name__ == "__main__":
    main(gcnpy.default_device())
