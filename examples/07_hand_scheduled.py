"""Column sums by hand: pinned registers, a label, and waits that keep one load in flight.

gcnpy adds no wait or NOP here, but checks ours. Change a vmcnt to 2, and the build names the line.
"""

import numpy as np

import gcnpy
from gcnpy import Builder, ConstPtr, Ptr, f32, u32

COLUMNS = 64
ROW_BYTES = 4 * COLUMNS


@gcnpy.kernel(block=COLUMNS, waits=False, nops=False)
def column_sums(asm: Builder, x: ConstPtr[f32], sums: Ptr[f32], rows: u32) -> None:
    asm.s_waitcnt(lgkmcnt=0)  # for the arguments
    source = asm.buffer(x, rows * COLUMNS).descriptor  # rows beyond the last read as zero
    result = asm.buffer(sums, COLUMNS).descriptor
    even, odd = asm.vgpr(f32, pin=4), asm.vgpr(f32, pin=5)
    acc = asm.vgpr(f32, pin=6, init=0.0)
    done = asm.sgpr(u32, pin=20, init=0)
    column = asm.v_lshlrev_b32(2, asm.thread_id.x)
    at = asm.v_mov_b32(column)

    asm.buffer_load_dword(at, source, 0, offen=True, out=even)
    top = asm.place(asm.label("top"))
    asm.buffer_load_dword(at, source, 0, offen=True, offset=ROW_BYTES, out=odd)
    at += 2 * ROW_BYTES  # portable, since gfx803 spells this add differently
    asm.s_waitcnt(vmcnt=1)
    asm.v_add_f32(acc, even, out=acc)
    asm.buffer_load_dword(at, source, 0, offen=True, out=even)
    asm.s_add_u32(done, 2, out=done)
    asm.s_cmp_lt_u32(done, rows)
    asm.s_waitcnt(vmcnt=1)
    asm.v_add_f32(acc, odd, out=acc)
    asm.s_cbranch_scc1(top)

    asm.buffer_store_dword(acc, column, result, 0, offen=True)


def main(device: gcnpy.Device) -> None:
    x, sums = np.random.default_rng(0).random((37, COLUMNS), np.float32), np.empty(COLUMNS, f32)

    program = column_sums.build(device.target)
    device.launch(program, 1, (x, sums, len(x)))

    np.testing.assert_allclose(sums, x.sum(axis=0, dtype=np.float64), rtol=1e-5)
    print(*program.instructions, sep="\n")


if __name__ == "__main__":
    main(gcnpy.default_device())
