"""A missing barrier, which a GPU may hide while the waves happen to keep pace. The emulator does not."""

import numpy as np

import gcnpy
from gcnpy import Builder, Ptr, u32

BLOCK = 128


@gcnpy.kernel(block=BLOCK)
def reverse(asm: Builder, x: Ptr[u32], *, barrier: bool) -> None:
    shared, thread = asm.lds(u32, BLOCK), asm.thread_id.x
    shared.store(thread, x.load(thread))
    if barrier:  # Python's `if` chooses at build time
        asm.barrier()
    x.store(thread, shared.load(BLOCK - 1 - thread))


def main(device: gcnpy.Device) -> None:
    x = np.arange(BLOCK, dtype=np.uint32)

    try:
        gcnpy.Emulator(device.target).launch(reverse.build(device.target, barrier=False), 1, (x.copy(),))
    except gcnpy.KernelFault as fault:
        print(fault)
    else:
        raise AssertionError("the race went unnoticed")

    device.launch(reverse.build(device.target, barrier=True), 1, (x,))
    np.testing.assert_array_equal(x, np.arange(BLOCK)[::-1])


if __name__ == "__main__":
    main(gcnpy.default_device())
