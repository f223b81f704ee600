import re
import subprocess
import sys
from pathlib import Path

import pytest

from gcnpy.isa import mnemonics, table
from tools.isa_table.signatures import stub

STUB = Path(mnemonics.__file__).with_suffix(".pyi")


class Recorder(mnemonics.Mnemonics):
    def _instruction(self, *call):
        return call


def test_a_call_is_forwarded_whole():
    for asm in (Recorder(), Recorder()):
        call = asm.v_add_f32(1, 2, out="x", encoding="e64", clamp=True)
        assert call == ("v_add_f32", (1, 2), "x", "e64", {"clamp": True})


def test_a_misspelt_mnemonic_reaches_the_table_but_another_name_does_not():
    assert Recorder().v_ad_f32(1, 2)[0] == "v_ad_f32"
    assert not hasattr(Recorder(), "thread_idx")


def test_every_mnemonic_completes():
    assert set(dir(Recorder())) >= table.every_mnemonic() >= {"s_endpgm", "v_mfma_f32_32x32x8_f16"}
    assert set(re.findall(r"def ([a-z]\w+)", STUB.read_text())) == table.every_mnemonic()


def test_the_signatures_are_those_of_the_table():
    assert STUB.read_text() == stub()


CALLS = """\
from gcnpy.isa.mnemonics import Mnemonics
from gcnpy.isa.operands import Label
class Value: ...
def kernel(asm: Mnemonics[Value], x: Value, top: Label) -> None:
    x = asm.v_fma_f32(x, 2.0, x, neg=(0, 0, 1), clamp=True)
    x, carry = asm.v_add_co_u32(x, 1, out=(x, None))
    x = asm.v_mov_b32(x, row_shr=1, bound_ctrl=True, encoding="dpp")
    x = asm.global_load_dword(x, offset=16)
    x = asm.global_atomic_add(x, x, None, glc=True)
    asm.v_mac_f32(x, x, out=x)
    asm.s_cbranch_scc1(top)
    asm.s_waitcnt(vmcnt=0)
    asm.v_ad_f32(x, x)  # attr-defined
    asm.v_fma_f32(x, x)  # call-arg
    asm.v_add_f32(x, x, clmp=True)  # call-arg
    asm.v_mac_f32(x, x)  # call-arg
    asm.v_add_u32(x, 1.5)  # arg-type
    asm.v_add_f32(x, x, dst_sel="WORD_2")  # arg-type
    asm.v_fma_f32(x, x, x, encoding="e32")  # arg-type
    asm.v_pk_add_f16(x, x, op_sel=(1, 0, 0))  # arg-type
    asm.ds_write_b32(x, 1)  # arg-type
    asm.s_branch(x)  # arg-type
    x = asm.v_add_co_u32(x, x)  # assignment
    print(asm.ds_write_b32(x, x))  # func-returns-value
"""


def test_mypy_rejects_the_wrong_calls_and_no_others(tmp_path):
    pytest.importorskip("mypy")
    # The stub alone, beside the little that it imports, takes a second instead of ten.
    package = tmp_path / "gcnpy" / "isa"
    package.mkdir(parents=True)
    for folder in (package, package.parent):
        (folder / "__init__.py").touch()
    for source in (STUB, STUB.with_name("operands.py")):
        (package / source.name).write_text(source.read_text())
    (tmp_path / "calls.py").write_text(CALLS)
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", tmp_path / "cache", "calls.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    found = re.findall(r"^(\S+):(\d+): error: .*\[([\w-]+)\]$", output, re.MULTILINE)
    marked = [(number, line.partition("# ")[2]) for number, line in enumerate(CALLS.splitlines(), 1)]
    assert found == [("calls.py", str(number), code) for number, code in marked if code], output
