import runpy
from pathlib import Path

import attrs
import numpy as np
import pytest

import gcnpy
from gcnpy.analysis.lifting import lift
from gcnpy.codeobject import llvm
from gcnpy.kernels import BatchNorm, Gemm

SOURCE = """
#define ID __builtin_amdgcn_workitem_id_x()
kernel void collatz(global uint *out, float scale) {
    local uint shared[64];
    uint steps = 0, history[8];
    for (uint n = ID + 1; n != 1; n = n % 2 ? 3 * n + 1 : n / 2) history[steps++ % 8] = n;
    shared[ID] = steps ? steps + history[(steps - 1) % 8] : 0;
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup");
    out[ID] = shared[63 - ID] * scale * 1.25f;
}
kernel void lambda(global int *out) { *out = -300; }
__attribute__((noinline)) int twice(int x) { return 2 * x; }
kernel void caller(global int *out) { *out = twice(*out); }
constant int primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
kernel void looks_up(global int *out) { *out = primes[*out]; }
""".replace("uint", "unsigned")

MACROS = """
.macro scale reg
    v_mul_f32_e64 \\reg, 0.5, -|\\reg|   ; halve it \"\"\" é
.endm
start:
    v_mov_b32 v0, lit(1)     // a literal that could be inline
.rept COUNT
    scale v0
.endr
    s_mov_b32 exec_hi, 0x12345
    s_cbranch_vccz start
    global_load_dword v1, v[2:3], off offset:-4
    v_mov_b32 v2, v1
    s_branch start
"""


def assert_equivalent(original, rebuilt):
    assert (rebuilt.name, rebuilt.machine_code) == (original.name, original.machine_code)
    assert attrs.evolve(rebuilt.descriptor, code_offset=0) == attrs.evolve(original.descriptor, code_offset=0)
    assert {key: rebuilt.metadata.get(key) for key in original.metadata} == original.metadata


def rebuild(program, name):
    names = {}
    exec(lift(program), names)
    return names[name].build(names["TARGET"])


def test_a_compiled_kernel_lifts_and_still_runs(cli, device, target):
    Path("kernels.co").write_bytes(llvm.compile_source(SOURCE, target, "-O2"))
    assert cli("lift kernels.co --name collatz -o lifted.py").status == 0
    rebuilt = runpy.run_path("lifted.py")["collatz"].build(target)
    assert_equivalent(gcnpy.load("kernels.co", name="collatz"), rebuilt)

    def steps(n):
        return 0 if n == 1 else 1 + steps(3 * n + 1 if n % 2 else n // 2)

    out = np.zeros(64, np.uint32)
    device.launch(rebuilt, 1, (out, 4.0), block=64)
    assert out.tolist() == [5 * (steps(n) + 2 * (n > 1)) for n in range(64, 0, -1)]


@pytest.mark.parametrize(
    ("op", "target"), [(Gemm(m=9, n=9, k=64), "gfx90a:xnack-"), (BatchNorm(n=9, c=1, h=99, w=99), "gfx942")]
)
def test_library_kernels_lift(op, target):
    original = gcnpy.load(op.build(target).code_object)
    assert_equivalent(original, rebuild(original, original.name))


def test_macro_assembly_lifts_with_its_comments_and_its_faults(cli):
    Path("old.s").write_text(MACROS, encoding="utf-8")
    lifted = cli("lift old.s --target gfx900 -D COUNT=2").out
    assert "# a literal that could be inline" in lifted
    assert "check=False" in lifted
    names = {}
    exec(lifted, names)
    (kernel,) = (value for value in names.values() if isinstance(value, gcnpy.Kernel))
    assert kernel.build("gfx900").machine_code == gcnpy.assemble(MACROS, "gfx900", {"COUNT": 2}).machine_code


def test_names_and_refusals(cli):
    code_object = llvm.compile_source(SOURCE, "gfx803", "-O2")
    keyword = gcnpy.load(code_object, name="lambda")
    assert_equivalent(keyword, rebuild(keyword, "lambda_"))
    Path("kernels.co").write_bytes(code_object)
    for name, reason in (("caller", "calls another function"), ("looks_up", "constant data")):
        outcome = cli(f"lift kernels.co --name {name} -o lifted.py")
        assert (outcome.status, reason in outcome.err, Path("lifted.py").exists()) == (2, True, False)
    with pytest.raises(gcnpy.BuildError, match="leaves the kernel"):
        lift(gcnpy.assemble("s_branch 100\ns_endpgm", "gfx906"))
    with pytest.raises(gcnpy.BuildError, match="data among its instructions"):
        lift(gcnpy.assemble("s_branch 1\n.long -1\ns_endpgm", "gfx906"))
    with pytest.raises(gcnpy.BuildError, match="bits set"):
        lift(gcnpy.assemble(".long 0x7e000001  ; v_nop with a source\ns_endpgm", "gfx906"))
