"""y = a·x + y: arguments, ids, a lane mask and one instruction."""

import math

import numpy as np

import gcnpy
from gcnpy import Builder, ConstPtr, Ptr, f32, u32

BLOCK = 256


@gcnpy.kernel(block=BLOCK)
def saxpy(asm: Builder, a: f32, x: ConstPtr[f32], y: Ptr[f32], n: u32) -> None:
    i = asm.group_id.x * BLOCK + asm.thread_id.x
    with asm.where(i < n):
        y.store(i, asm.v_fma_f32(a, x.load(i), y.load(i)))


def main(device: gcnpy.Device) -> None:
    x, y = np.random.default_rng(0).random((2, 1000), np.float32)
    expected = 2.5 * x + y

    program = saxpy.build(device.target)
    device.launch(program, grid=math.ceil(x.size / BLOCK), args=(2.5, x, y, x.size))

    np.testing.assert_allclose(y, expected, rtol=1e-6)
    print(program.text)


if __name__ == "__main__":
    main(gcnpy.default_device())
