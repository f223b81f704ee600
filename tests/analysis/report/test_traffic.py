"""Bank conflicts and coalescing, worked out from AMD's documents.

LDS has 32 banks of 4 bytes, and serves a wave in phases of 128 bytes (ROCm Compute Profiler, "LDS examples").
The lanes of a 128-bit access go in the groups of Composable Kernel's "Understanding AMD GPU LDS and Bank
Conflicts". A cache line has 128 bytes on MI300, and 64 before (ROCm Compute Profiler, "Vector L1 cache").
"""

import numpy as np
import pytest

import gcnpy
from gcnpy import Builder, Ptr, u32
from gcnpy.analysis.report import Arguments, report

LANE = np.arange(64)
DATA = {1: "b32", 2: "b64", 4: "b128"}


@gcnpy.kernel(block=64)
def banks(asm: Builder, places: Ptr[u32], lanes: u32, *, dwords: int, write: bool) -> None:
    asm.lds(u32, 4096)
    address, data = places.load(asm.thread_id.x), asm.vgpr(u32, dwords, init=0)
    with asm.where(asm.thread_id.x < lanes):
        if write:
            getattr(asm, f"ds_write_{DATA[dwords]}")(address, data)
        else:
            getattr(asm, f"ds_read_{DATA[dwords]}")(address)


@gcnpy.kernel(block=64)
def lines(asm: Builder, places: Ptr[u32], x: Ptr[u32], size: u32, *, dwords: int) -> None:
    asm.buffer(x, size).at(places.load(asm.thread_id.x)).load(0, dwords)


def moved(places, lane, address):
    return np.where(lane == LANE, address, places)


LDS_CASES = {
    (1, False): [
        (4 * LANE, 64, 2, 2),
        (8 * LANE, 64, 4, 2),  # each half-wave has two lanes on every even bank
        (128 * LANE, 64, 64, 2),
        (132 * LANE, 64, 2, 2),  # a padded row
        (0 * LANE, 64, 2, 2),  # a broadcast
        (128 * (LANE % 2), 64, 4, 2),  # two broadcasts from one bank
        (4 * (LANE // 2) + 128 * (LANE // 32), 64, 2, 2),  # the halves never conflict with each other
        (128 * LANE, 1, 2, 2),  # these three are AMD's measurements on MI250
        (128 * LANE, 2, 3, 2),
        (128 * LANE, 20, 21, 2),
    ],
    (2, False): [(8 * LANE, 64, 4, 4), (16 * LANE, 64, 8, 4), (128 * LANE, 64, 64, 4)],
    (4, False): [
        (16 * LANE, 64, 8, 8),
        (128 * LANE, 64, 64, 8),
        (moved(16 * LANE, 4, 2048), 64, 9, 8),  # lane 4 reads with 16–19, and so meets lane 16
        (moved(moved(16 * LANE, 4, 2048), 16, 2048 + 64), 64, 8, 8),  # the two have swapped banks
    ],
    (4, True): [
        (16 * LANE, 64, 8, 8),
        (32 * LANE, 64, 16, 8),
        (moved(moved(16 * LANE, 4, 2048), 16, 2048 + 64), 64, 10, 8),  # writes go by 0–7 and 16–23
    ],
}


@pytest.mark.parametrize(("dwords", "write"), LDS_CASES)
def test_lds_cycles(dwords, write):
    program = banks.build("gfx90a", dwords=dwords, write=write)
    for places, lanes, *cycles in LDS_CASES[dwords, write]:
        [found] = report(program, Arguments(1, (places.astype("u4"), lanes))).profile.lds
        assert [found.used, found.least] == cycles, (places, lanes)


LINE_CASES = {
    ("gfx906", 1): [
        (LANE, 4096, 4, 4),
        (LANE[::-1], 4096, 4, 4),
        (LANE + 1, 4096, 5, 4),
        (2 * LANE, 4096, 8, 4),
        (32 * LANE, 4096, 64, 4),
        (0 * LANE, 4096, 1, 1),
    ],
    ("gfx906", 2): [(2 * LANE, 4096, 8, 8), (4 * LANE, 4096, 16, 8)],
    ("gfx906", 4): [(4 * LANE, 4096, 16, 16), (4 * LANE, 160, 10, 10), (8 * LANE, 320, 20, 10)],
    ("gfx942", 1): [(LANE, 4096, 2, 2), (16 * LANE, 4096, 32, 2)],
}


@pytest.mark.parametrize(("target", "dwords"), LINE_CASES)
def test_cache_lines(target, dwords):
    program = lines.build(target, dwords=dwords)
    for places, size, *count in LINE_CASES[target, dwords]:
        profile = report(program, Arguments(1, (places.astype("u4"), np.zeros(4096, "u4"), size))).profile
        [found] = (one for one in profile.memory if one.mnemonic.startswith("buffer"))
        assert [found.used, found.least] == count, (places, size)
