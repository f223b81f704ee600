"""A whole build against LLVM's share of it, and how a build scales with the kernel's length."""

import timeit
import tracemalloc

import gcnpy
from gcnpy import Builder, ConstPtr, Ptr, f32
from gcnpy.codeobject import llvm
from gcnpy.kernels import Conv1x1

TARGET = gcnpy.as_target("gfx906")
CONVOLUTION = Conv1x1(n=16, c=64, k=256, h=56, w=56, dtype="f32", tuning=(1, 16, 1, 64, 7, 2, 1, 2))
REPEATS = 15


@gcnpy.kernel
def unrolled(asm: Builder, x: ConstPtr[f32], w: ConstPtr[f32], y: Ptr[f32], *, steps: int) -> None:
    """A convolution with its channel loop unrolled, and a masked store and a real loop in every step."""
    sums, source, lane = asm.vgpr(f32, 32, init=0.0), x + asm.thread_id.x * 2, asm.thread_id.x
    for step in range(steps):
        with asm.loop(2) as half:
            inputs, weights = source.load(128 * step, 2), w.scalar_load(32 * step + 16 * half, 16)
            for k in range(32):
                asm.mix(weights[k // 2], inputs[k % 2], sums[k], out=sums[k])
        with asm.where(lane == step % 64):
            y.store(step, sums[step % 32])
    y.store(lane * 32, sums)


def best_seconds(*calls) -> list[float]:
    """The calls take turns, so that they meet the same load."""
    rounds = [[timeit.timeit(call, "gc.enable()", number=1) for call in calls] for _ in range(REPEATS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def peak_bytes(call) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> None:
    program = CONVOLUTION._generate(TARGET)
    whole, alone = best_seconds(
        lambda: CONVOLUTION._generate(TARGET), lambda: llvm.assemble(program.text, TARGET)
    )
    print(f"Conv1x1, {len(program.instructions):,} instructions")
    print(f"  whole build {1e3 * whole:.0f} ms, LLVM alone {1e3 * alone:.0f} ms: {whole / alone:.2f} times")

    builds = [lambda steps=steps: unrolled.build(TARGET, steps=steps) for steps in (26, 270)]
    short, long = (len(build().instructions) for build in builds)
    times, peaks = best_seconds(*builds), [peak_bytes(build) for build in builds]
    print(f"Unrolled, {short:,} and {long:,} instructions: {long / short:.1f} times")
    print(f"  time {times[1] / times[0]:.1f} times, Python's peak memory {peaks[1] / peaks[0]:.1f} times")


if __name__ == "__main__":
    main()
