import itertools

import ml_dtypes
import numpy as np
import pytest

import gcnpy
from gcnpy import BuildError, ConstPtr, MatrixCore, Ptr, u32
from gcnpy.isa import table
from gcnpy.isa.matrix import describe

MATRIX_TARGETS = pytest.mark.parametrize("target", ["gfx908", "gfx90a", "gfx942"])
NUMPY = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "xf32": np.float32,
    "f64": np.float64,
    "i8": np.int8,
    "fp8": ml_dtypes.float8_e4m3fnuz,
    "bf8": ml_dtypes.float8_e5m2fnuz,
}


def every_core(target):
    for mnemonic in sorted(table.mnemonics(gcnpy.as_target(target))):
        if mnemonic.startswith("v_mfma_"):
            facts = describe(mnemonic)
            name = facts.a_type if facts.a_type == facts.b_type else f"{facts.a_type}_{facts.b_type}"
            yield facts, MatrixCore(target, name, facts.m, facts.n, facts.k, facts.blocks)


@MATRIX_TARGETS
def test_elements_invert_the_places_that_are_checked_against_amd(target):
    for facts, core in every_core(target):
        assert core.mnemonic == facts.mnemonic
        for lane, item in itertools.product(range(64), range(core.input_items)):
            assert facts.a_place(*core.input_element(lane, item))[:2] == (lane, item)
        for lane, item in itertools.product(range(64), range(core.result_items)):
            assert facts.result_place(*core.result_element(lane, item))[:2] == (lane, item)


@MATRIX_TARGETS
def test_every_shape_multiplies_as_numpy_does(device, target):
    cores = list(every_core(target))

    @gcnpy.kernel
    def products(asm, inputs: ConstPtr[u32], outputs: Ptr[u32]):
        lane = asm.thread_id.x
        for index, (facts, core) in enumerate(cores):
            a, b = (inputs.load((index * 128 + side + lane) * 2, facts.input_width) for side in (0, 64))
            result = core(a, b, core(a, b, asm.agpr(core.result_type, core.result_items, init=1)))
            goal = (outputs + index * 2048).view(core.result_type)
            for item in range(core.result_items):
                row, column, block = core.result_element(lane, item)
                goal.store((block * core.m + row) * core.n + column, result[item])

    rng, expected = np.random.default_rng(0), []
    inputs, outputs = np.zeros((len(cores), 2, 64, 2), np.uint32), np.zeros((len(cores), 2048), np.uint32)
    for index, (facts, core) in enumerate(cores):
        matrices = rng.integers(-4, 5, (2, core.blocks, core.m, core.k))
        expected.append(2 * matrices[0] @ matrices[1].swapaxes(1, 2) + 1)
        for side, name in enumerate((facts.a_type, facts.b_type)):
            for item in range(core.input_items):
                row, k, block = core.input_element(np.arange(64), item)
                inputs[index, side].view(NUMPY[name])[:, item] = matrices[side, block, row, k]
    device.launch(products.build(device.target), 1, (inputs, outputs))
    for (_, core), output, product in zip(cores, outputs, expected, strict=True):
        assert (output.view(core.result_type.numpy())[: product.size] == product.ravel()).all(), core.mnemonic


def test_the_deepest_instruction_is_the_default():
    chosen = [MatrixCore(target, gcnpy.bf16, 32, 32).mnemonic for target in ("gfx908", "gfx90a", "gfx942")]
    assert chosen == ["v_mfma_f32_32x32x4bf16", "v_mfma_f32_32x32x8bf16_1k", "v_mfma_f32_32x32x8_bf16"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("gfx906", gcnpy.f16, 32, 32), "no matrix cores; choose from gfx908, gfx90a, gfx942"),
        (("gfx908", gcnpy.f64, 16, 16), "do not take f64; choose from bf16"),
        (("gfx90a", gcnpy.f16, 8, 8), "16×16×16"),
    ],
)
def test_what_is_missing_is_named(arguments, message):
    with pytest.raises(BuildError, match=message):
        MatrixCore(*arguments)


def test_a_lane_mask_is_refused_since_the_instruction_ignores_it():
    @gcnpy.kernel
    def masked(asm):
        one, sums = asm.vgpr(gcnpy.f32, init=1), asm.agpr(gcnpy.f32, 4, init=0)
        with asm.where(asm.lane_id < 5):
            MatrixCore(asm.target, gcnpy.f32, 16, 16)(one, one, sums, out=sums)

    with pytest.raises(BuildError, match="ignore the lane mask"):
        masked.build("gfx90a")
