"""A histogram of bytes: each workgroup counts in LDS, then adds its counts to memory, all with atomics."""

import numpy as np

import gcnpy
from gcnpy import Builder, ConstPtr, Ptr, u8, u32

BINS = 256


@gcnpy.kernel(block=BINS)
def histogram(asm: Builder, data: ConstPtr[u8], counts: Ptr[u32], n: u32) -> None:
    local, thread = asm.lds(u32, BINS), asm.thread_id.x
    local.store(thread, 0)
    asm.barrier()

    with asm.loop(asm.group_id.x * BINS + thread, n, asm.group_count.x * BINS) as i:
        local.atomic_add(data.load(i), 1)
    asm.barrier()

    count = local.load(thread)
    with asm.where(count != 0):
        counts.atomic_add(thread, count)


def main(device: gcnpy.Device) -> None:
    data, counts = np.random.default_rng(0).binomial(255, 0.3, 5000).astype(u8), np.zeros(BINS, u32)

    device.launch(histogram.build(device.target), 4, (data, counts, data.size))

    np.testing.assert_array_equal(counts, np.bincount(data, minlength=BINS))
    print(f"the commonest byte is {counts.argmax()}, {counts.max()} times")


if __name__ == "__main__":
    main(gcnpy.default_device())
