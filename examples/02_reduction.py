"""The sum of an array of any length: a loop, a variable, and a reduction over the workgroup."""

import numpy as np

import gcnpy
from gcnpy import Builder, ConstPtr, Ptr, f32, u32

BLOCK = 256


@gcnpy.kernel(block=BLOCK)
def total(asm: Builder, x: ConstPtr[f32], sums: Ptr[f32], n: u32) -> None:
    """Each workgroup leaves its share of the sum in sums[group]."""
    acc = asm.vgpr(f32, init=0.0)
    first = asm.group_id.x * BLOCK + asm.thread_id.x
    with asm.loop(first, n, asm.group_count.x * BLOCK) as i:  # each lane leaves when its own i reaches n
        acc += x.load(i)
    share = asm.group_sum(acc)  # DPP within each wave, then LDS between them
    with asm.where(asm.thread_id.x == 0):
        sums.store(asm.group_id.x, share)


def main(device: gcnpy.Device) -> None:
    x, groups = np.random.default_rng(0).random(10_001, np.float32), 8

    program = total.build(device.target)
    shares, result = device.empty(groups, f32), np.empty(1, f32)
    device.launch(program, groups, (x, shares, x.size))
    device.launch(program, 1, (shares, result, groups))  # the shares never leave the device

    np.testing.assert_allclose(result[0], x.sum(dtype=np.float64), rtol=1e-5)
    print(f"the sum is {result[0]}")


if __name__ == "__main__":
    main(gcnpy.default_device())
