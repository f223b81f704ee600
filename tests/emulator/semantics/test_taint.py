"""Undefined bits reach what depends on them, and nothing that compilers know to be independent."""

import numpy as np
import pytest

from tests.emulator.semantics.bench import LANE, Bench, assert_same

ALL, HIGH = 0xFFFFFFFF, 0xFFFF0000
X = LANE * 0x01010101 + 0x3C003C00


def bits(value):
    return np.full(64, value, np.uint32)


@pytest.mark.parametrize(
    ("mnemonic", "sources", "mods", "taints", "expected"),
    [
        ("v_mov_b32", [X], {}, {0: 0x00F0}, 0x00F0),
        ("v_and_b32", [0xFFFF, X], {}, {1: ALL}, 0xFFFF),
        ("v_or_b32", [0xFF, X], {}, {1: 0xFFF}, 0xF00),
        ("v_xor_b32", [X, X], {}, {0: 3, 1: 6}, 7),
        ("v_lshlrev_b32", [16, X], {}, {1: HIGH | 1}, 0x10000),
        ("v_ashrrev_i32", [4, X], {}, {1: 1 << 31}, 0xF8000000),
        ("v_lshlrev_b32", [X, X], {}, {0: 1}, ALL),
        ("v_lshlrev_b32", [X, X], {}, {0: ALL - 31}, 0),
        ("v_bfe_u32", [X, 8, 8], {}, {0: HIGH}, 0),
        ("v_perm_b32", [X, X, bits(0x05040100)], {}, {0: HIGH | 1, 1: HIGH}, 0x10000),
        ("v_add_u32", [X, X], {"target": "gfx900"}, {0: 0x10000}, HIGH),
        ("v_add_u32", [X, X], {"target": "gfx900", "clamp": True}, {0: 0x10000}, ALL),
        ("v_mul_u32_u24", [X, X], {}, {0: 0xFF000000}, 0),
        ("v_mul_f32", [X, 0], {}, {0: 1}, ALL),
        ("v_add_f16", [X, X], {}, {0: HIGH, "old": ALL}, 0),
        ("v_fma_f16", [X, X, X], {"target": "gfx900"}, {0: HIGH, "old": ALL}, HIGH),
        ("v_fma_mixhi_f16", [X, X, X], {"op_sel_hi": (1, 1, 1)}, {2: HIGH, "old": ALL}, 0xFFFF),
        ("v_pk_add_f16", [X, X], {}, {0: 1 << 20}, HIGH),
        ("v_pk_add_f16", [X, X], {"op_sel_hi": (0, 1)}, {0: HIGH}, 0),
        ("v_cvt_pkrtz_f16_f32", [X, X], {}, {1: ALL}, HIGH),
        ("v_dot2_f32_f16", [X, X, X], {}, {1: 1 << 20}, ALL),
        ("v_cvt_f32_ubyte1", [X], {}, {0: HIGH | 0xFF}, 0),
        ("v_mov_b32", [X], {"src0_sel": "BYTE_0", "dst_sel": "BYTE_1"}, {0: HIGH, "old": ALL}, 0xFFFF00FF),
    ],
)
def test_bits_within_a_lane(mnemonic, sources, mods, taints, expected):
    bench = Bench(mnemonic, *sources, old=X, **mods)
    assert_same(bench.undefined({place: bits(value) for place, value in taints.items()}), expected)


def test_a_byte_converted_to_a_float_is_undefined_as_a_whole():
    assert_same(Bench("v_cvt_f32_ubyte1", X).undefined({0: bits(0x100)}), ALL)


def test_a_select_passes_on_only_what_it_picks():
    odd = LANE % 2 == 1
    assert_same(Bench("v_cndmask_b32", X, X, odd).undefined({1: bits(ALL)}), odd * ALL)
    assert_same(Bench("v_cndmask_b32", 0, 1, odd).undefined({2: LANE == 9}), LANE == 9)


def test_a_comparison_is_undefined_only_in_lanes_that_are_on():
    bench = Bench("v_cmp_eq_u32", X, 5, on=LANE < 40)
    assert_same(bench.undefined({0: np.uint32(LANE > 30)}, bool), (LANE > 30) & (LANE < 40))


def test_lanes_carry_their_taint_with_them():
    one_lane = np.uint32(LANE == 7) * 0xFF
    assert [Bench("v_readlane_b32", X, lane).undefined({0: one_lane})[0] for lane in (7, 8)] == [0xFF, 0]
    assert_same(Bench("v_writelane_b32", 1, 7, old=X).undefined({"old": bits(ALL)}), (LANE != 7) * ALL)
    shifted = Bench("v_mov_b32", X, old=X, row_shr=1).undefined({0: one_lane, "old": bits(ALL)})
    assert_same(shifted, np.where(LANE % 16 == 0, ALL, (LANE == 8) * 0xFF))


def test_the_low_half_of_a_wide_sum_ignores_the_high_half():
    bench = Bench("v_mad_u64_u32", X, X, X.astype(np.uint64))
    assert_same(bench.undefined({2: np.uint64([ALL << 32])}, "u8"), ALL << 32)


def test_scc_is_defined_once_a_defined_bit_settles_it():
    mask, undefined = np.uint64([0b01, 0b11, 0b10]), np.uint64([0b10] * 3)
    result, scc = Bench("s_and_b64", np.uint64([0b01] * 3), mask).undefined({0: undefined}, "u8", "u4")
    assert result.tolist() == [0, 0b10, 0b10]
    assert scc.tolist() == [0, 0, 1]
