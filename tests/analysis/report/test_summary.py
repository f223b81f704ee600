import attrs
import numpy as np
import pytest

import gcnpy
from gcnpy import Builder, Ptr, f32, u32
from gcnpy.analysis.report import Arguments, report, sampling
from gcnpy.analysis.report.picture.ranges import ranges
from gcnpy.kernels import BatchNorm
from gcnpy.passes.liveness import liveness

NESTED = """\
k:
    v_mov_b32 v1, 0
outer:
    s_load_dword s4, s[0:1], 0
    s_waitcnt lgkmcnt(0)
inner:
    ds_read_b32 v2, v0
    s_waitcnt lgkmcnt(0)
    v_add_f32 v1, v1, v2
    s_sub_u32 s4, s4, 1
    s_cbranch_scc0 inner
    s_nop 0
    s_cbranch_vccz outer
    global_store_dword v0, v1, s[0:1]
    s_endpgm
"""


@gcnpy.kernel(block=64)
def repeat(asm: Builder, x: Ptr[f32], trips: u32) -> None:
    total = asm.vgpr(f32, init=0.0)
    with asm.loop(trips):
        for _ in range(10):
            asm.v_add_f32(1.0, total, out=total)
    x.store(asm.group_id.x * 64 + asm.thread_id.x, total)


@pytest.fixture(scope="module")
def program():
    return repeat.build("gfx906")


def launch(grid, trips, size=None):
    return Arguments(grid, (np.zeros(size or 64 * grid, "f4"), trips))


def present(mix):
    return {kind: count for kind, count in mix.kinds.items() if count}


def test_each_loop_has_its_mix():
    found = report(gcnpy.assemble(NESTED, "gfx906"))
    outer, inner = found.loops
    assert (outer.depth, outer.first, outer.last, outer.place.line) == (1, 1, 9, 13)
    assert (inner.depth, inner.first, inner.last, inner.place.line) == (2, 3, 7, 11)
    assert present(inner.mix) == {"lds": 1, "wait": 1, "valu": 1, "salu": 1, "branch": 1}
    assert present(outer.mix) == {"lds": 1, "wait": 2, "valu": 1, "salu": 1, "branch": 2, "smem": 1, "nop": 1}
    assert (found.mix.instructions, found.mix.kinds["vmem"]) == (12, 1)
    assert (found.peaks["VGPRs"].live, found.peaks["VGPRs"].place.line) == (3, 7)
    assert found.profile is found.predicted is found.grid is None


def test_a_range_belongs_to_the_write_that_made_its_value():
    program = gcnpy.assemble(NESTED, "gfx906")
    found = ranges(liveness(program.instructions), "v", report(program).loops)
    assert [(one.register, one.start, one.end, one.writer and one.writer.mnemonic) for one in found] == [
        (0, -0.5, 10, None),
        (1, 0, 0.5, "v_mov_b32"),
        (1, 0.5, 10, "v_add_f32"),
        (2, 3, 5, "ds_read_b32"),
    ]


def test_a_value_lives_across_a_masked_write():
    @gcnpy.kernel(block=64)
    def choose(asm: Builder, x: Ptr[f32]) -> None:
        value = asm.vgpr(f32, init=1.0, pin=9)
        with asm.where(asm.thread_id.x < 7):
            value.assign(2.0)
        x.store(0, value)

    program = choose.build("gfx906")
    old, new = (one for one in ranges(liveness(program.instructions), "v", ()) if one.register == 9)
    assert old.start + 1 < old.end == new.start


def test_a_run_gives_trips_and_the_hottest_line(program):
    found = report(program, launch(3, trips=5))
    [loop], hottest = found.loops, found.profile.lines[0]
    assert (found.profile.workgroups, found.profile.waves, loop.iterations) == (3, 3, 15)
    assert (hottest.place.text, hottest.executed) == ("asm.v_add_f32(1.0, total, out=total)", 150)
    assert sum(line.executed for line in found.profile.lines) == found.profile.executed
    assert found.predicted.ms == gcnpy.estimate(program, 3, (None, 5)).ms


def test_a_large_grid_is_sampled(program):
    arguments = launch(5000, trips=1)
    found = report(program, arguments)
    ran = arguments.values[0].reshape(-1, 64).any(axis=1)
    assert (found.grid.workgroups, found.profile.workgroups, ran.sum()) == (5000, 32, 32)
    assert ran[:2500].any() and ran[2500:].any()
    assert report(program, launch(100, trips=1), whole=True).profile.workgroups == 100


def test_a_cooperative_launch_runs_whole():
    op = BatchNorm(n=8, c=10, h=16, w=16, groups_per_channel=4, block=64)
    found = report(op.build("gfx906"), op)
    assert (found.error, found.grid.cooperative, found.profile.workgroups) == (None, True, 40)


def test_a_long_run_is_cut_short_and_says_so(program, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_STEPS", 500)
    found = report(program, launch(1, trips=200))
    assert (found.error, found.profile.cut_at) == (None, 500)
    assert 500 < found.profile.executed < 2000
    assert any("--whole" in note for note in found.notes)
    assert report(program, launch(1, trips=200), whole=True).loops[0].iterations == 200


def test_a_fault_leaves_the_rest(program):
    found = report(program, launch(2, trips=1, size=100))
    assert (found.error.kind, found.profile) == ("out-of-bounds", None)
    assert found.loops[0].mix.mnemonics["v_add_f32"] == 10


@attrs.frozen
class Repeat(gcnpy.Op):
    lds_bytes: int = 0
    launches: bool = True

    def build(self, target):
        return repeat.build(target)

    def grid(self, target):
        return 1

    def __call__(self, x, device=None):
        if self.launches:
            device.launch(self.build(device.target), 1, (x, 1), lds_bytes=self.lds_bytes)

    def reference(self, x):
        return x + 10

    def sample(self, rng):
        return (np.zeros(64, "f4"),)


def test_an_ops_dynamic_lds_limits_its_occupancy(program):
    fit = report(program, Repeat(lds_bytes=16384)).occupancy
    assert (fit.workgroups_per_cu, fit.limited_by) == (4, ("LDS bytes",))


def test_an_op_that_never_launches_is_an_error(program):
    found = report(program, Repeat(launches=False))
    assert "never launched repeat" in str(found.error)
    assert found.predicted is None
