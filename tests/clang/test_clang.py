"""What clang compiles gives the host's results, and draws no finding."""

import pytest

import gcnpy
from gcnpy.passes.check import check
from tests.clang.corpus import CASES, FILES, LEVELS, programs


def test_every_target_has_over_forty_kernels(target):
    assert sum(target in case.targets for case in CASES.values()) > 40


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("file", FILES)
def test_compiled_kernels(file, level, target, device):
    cases = {name: case for name, case in CASES.items() if case.file == file and target in case.targets}
    built = programs(target, level, [file])
    assert built.keys() == cases.keys()
    for name, case in cases.items():
        try:
            case.run(device, built[name])
        except Exception as error:
            error.add_note(f"in the kernel {name}")
            raise
    if built:
        program = next(iter(built.values()))
        assert [finding.message for finding in check(program.all_instructions, program.target)] == []


def test_a_wrong_result_is_noticed():
    other = programs("gfx906", "-O2", ["integers.cl"])["count_bits"]
    with pytest.raises(AssertionError, match="wrong; at"):
        CASES["move_bits"].run(gcnpy.Emulator("gfx906"), other)
