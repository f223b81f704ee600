import numpy as np
import pytest
from hypothesis import strategies as st

from gcnpy import BuildError, Emulator, LaunchError, testing
from gcnpy.kernels import Gemm

MATRIX_TARGETS = pytest.mark.parametrize("target", ["gfx908", "gfx90a", "gfx942"])
LARGEST = (256, 128, 32, 2, 2)
SIZES = st.integers(1, 9) | st.integers(60, 140) | st.sampled_from([64, 128])


@MATRIX_TARGETS
def test_any_shape_type_and_tuning_matches_numpy(device):
    problems = st.builds(Gemm, m=SIZES, n=SIZES, k=SIZES, dtype=st.sampled_from(["f16", "bf16"]))
    testing.check_op(problems, device, examples=8)


@MATRIX_TARGETS
@pytest.mark.parametrize("soffset_counts", [False, True])
def test_small_integers_are_exact_across_a_4_gib_line_and_no_lds_bank_is_shared(target, soffset_counts):
    op = Gemm(m=257, n=131, k=99, tuning=LARGEST if soffset_counts else (64, 64, 64, 2, 1))
    rng = np.random.default_rng(0)
    a, b = rng.integers(-9, 10, (op.m, op.k)), rng.integers(-9, 10, (op.k, op.n))
    device = Emulator(target, straddle=True, soffset_counts=soffset_counts, profile=True, seed=1)
    testing.assert_close(op(a.astype(np.float16), b.astype(np.float16), device=device), a @ b)
    cycles = device.last_run.lds_cycles.values()
    assert sum(usage.used for usage in cycles) == sum(usage.least for usage in cycles) > 0


@MATRIX_TARGETS
def test_an_infinity_reaches_only_its_own_row_and_column(device):
    op = Gemm(m=5, n=7, k=37)
    a, b = op.sample(np.random.default_rng(0))
    a[2, 0], b[3, 0] = np.inf, np.nan
    rows, columns = np.indices((op.m, op.n))
    assert (np.isfinite(op(a, b, device=device)) == ((rows != 2) & (columns != 0))).all()


def test_the_main_loop_keeps_its_loads_in_flight_behind_the_mfmas():
    program = Gemm(m=4096, n=4096, k=4096).build("gfx90a")
    loop = program.text.partition(".Lloop:")[2].partition(".Lendloop:")[0]
    assert loop.rindex("buffer_load") < loop.index("v_mfma") < loop.rindex("v_mfma") < loop.index("vmcnt(")
    assert (program.resources.scratch_bytes, program.resources.waves_per_simd) == (0, 2)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"m": 0}, "m must be an integer of at least 1"),
        ({"tile": 64}, "no parameter 'tile'; choose from m, n, k, dtype, tuning"),
        ({"dtype": "f32"}, "one of f16, bf16"),
        ({"tuning": (64, 64)}, "five integers"),
        ({"tuning": (48, 64, 32, 1, 1)}, "tile_m must be one of"),
        ({"tuning": (64, 64, 32, 1, 2)}, "at least 32 × 64"),
        ({"m": 2**15, "n": 2**15}, "c would take .* 32-bit offsets"),
    ],
)
def test_bad_fields_name_their_rule(fields, message):
    with pytest.raises(BuildError, match=message):
        Gemm(**{"m": 8, "n": 8, "k": 8} | fields)


def test_a_target_without_matrix_cores_and_wrong_inputs_are_refused():
    op = Gemm(m=8, n=4, k=2)
    a, b = op.sample(np.random.default_rng(0))
    with pytest.raises(BuildError, match="gfx906 has no matrix cores"):
        op(a, b, device=Emulator("gfx906"))
    with pytest.raises(LaunchError, match=r"b must have shape \(2, 4\)"):
        op(a, b.T, device=Emulator("gfx90a"))
