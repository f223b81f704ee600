import pytest

from gcnpy.errors import BuildError
from gcnpy.isa.operands import M0, VCC, Label, Reg
from gcnpy.passes.clobbers import check_clobbers
from tests.passes.writing import Code

V0, S0 = Reg("v", 0), Reg("s", 0)
WRITERS = {
    "VCC": ("v_add_u32", [V0, VCC], [1, V0]),
    "SCC": ("s_add_u32", [S0], [S0, 1]),
    "M0": ("s_mov_b32", [M0], [16]),
}


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("VCC", ("v_cndmask_b32", [V0], [0, V0, VCC])),
        ("VCC", ("s_mov_b32", [S0], [VCC.part(1)])),
        ("VCC", ("v_div_fmas_f32", [V0], [V0, V0, V0])),
        ("SCC", ("s_cselect_b32", [S0], [0, 1])),
        ("M0", ("ds_read_b32", [V0], [V0])),
    ],
)
def test_only_the_last_writer_counts(name, reader):
    def build(*portable):
        code = Code("gfx803")
        for flag in portable[:-1]:
            code.emit(*WRITERS[name], portable=flag)
        code.emit(*reader, portable=portable[-1])
        return code

    check_clobbers(build(True, False, False))
    check_clobbers(build(False, True, True))
    with pytest.raises(BuildError, match=f"k.py:2: {reader[0]} reads {name}, but the operation at k.py:1"):
        check_clobbers(build(False, True, False))


def test_a_clobber_is_followed_round_a_loop():
    code = Code("gfx803")
    done = Label("done")
    code.emit(*WRITERS["VCC"])
    top = code.label()
    code.branch(done, "s_cbranch_vccz")
    code.emit(*WRITERS["VCC"], portable=True)
    code.branch(top, "s_branch")
    code.label(done)
    with pytest.raises(BuildError, match=r"k.py:2: s_cbranch_vccz reads VCC, .* k.py:3"):
        check_clobbers(code)


def test_the_authors_lds_instructions_may_use_the_portable_bound():
    code = Code("gfx803")
    code.emit("s_mov_b32", [M0], [-1], portable=True)
    code.emit("ds_read_b32", [V0], [V0])
    check_clobbers(code)
    code.emit("s_movrels_b32", [S0], [S0])
    with pytest.raises(BuildError, match="s_movrels_b32 reads M0"):
        check_clobbers(code)
