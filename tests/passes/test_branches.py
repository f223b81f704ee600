import numpy as np
import pytest

import gcnpy
from gcnpy import BuildError, Ptr, u32
from gcnpy.isa.operands import Label
from gcnpy.isa.targets import as_target
from gcnpy.passes import branches
from tests.passes.snippets import built


def test_loops_and_conditions_work_through_hops(monkeypatch):
    monkeypatch.setattr(branches, "_REACH", range(-256, 256))
    monkeypatch.setattr(branches, "_SPACING", 16)

    @gcnpy.kernel
    def long(asm, out: Ptr[u32], rounds: u32):
        total = asm.vgpr(u32, init=0)

        def add(amount):
            for _ in range(50):
                asm.v_add_u32(amount, total, out=total)

        with asm.loop(rounds) as i:
            with asm.if_(i % 2 == 0):
                add(1000)
            with asm.otherwise(), asm.where(asm.thread_id.x + 2 < i):
                add(100)
        out.store(asm.thread_id.x, total)

    program, out = long.build("gfx906"), np.ones(64, np.uint32)
    assert max(abs(i.branch_target - i.address) for i in program.instructions if i.branch_target) < 256
    for rounds in (0, 6):
        gcnpy.Emulator("gfx906").launch(program, 1, (out, rounds))
        steps = [[100 * (lane + 2 < i) if i % 2 else 1000 for i in range(rounds)] for lane in range(64)]
        assert out.tolist() == [50 * sum(each) for each in steps]


@pytest.mark.parametrize(
    "wide", ["v_mov_b32 v0, 99", "v_fma_f32 v0, 1.0, v0, v0", "v_mov_b32_dpp v0, v1 row_shr:1"]
)
def test_an_authors_branch_reaches_32767_dwords_and_no_further(wide):
    branch, wide, narrow, end = built(f"s_branch end; {wide}; v_mov_b32 v0, 64; end:", "gfx906")
    assert isinstance(end, Label)
    code = [branch, *[wide] * 16383, narrow, end]
    assert branches.relay_branches(code, as_target("gfx906")) == code
    with pytest.raises(BuildError, match=r"k\.s:1: .*131,072 away; use asm\.branch"):
        branches.relay_branches([*code[:-1], narrow, end], as_target("gfx906"))
