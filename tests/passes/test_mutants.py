"""A quick sample of the mutation study, tools/mutate.py."""

import itertools

import pytest

from tools import mutate


def verdicts(subjects, every):
    turns = itertools.count()
    return [one for subject in subjects for one in mutate.study(subject, lambda: next(turns) % every == 0)]


def assert_caught(found):
    """A wait that a kernel places itself may have slack, and the emulator sees only the paths taken."""
    assert {one.mutant.original.mnemonic for one in found} == {"s_waitcnt", "s_nop"}
    assert sum(one.static for one in found) > 0.9 * len(found)
    assert all(one.static for one in found if one.emulated)
    assert sum(one.emulated for one in found) > 0.75 * len(found)


@pytest.mark.parametrize("target", ["gfx803", "gfx90a"])
def test_the_librarys_waits_and_nops_are_needed(target):
    found = verdicts(itertools.islice(mutate.subjects("gcnpy", target), 0, None, 2), every=7)
    assert_caught(found)


def test_both_checks_catch_mutants_of_clangs_matrix_code():
    found = verdicts(mutate.subjects("clang-O2", "gfx90a", ["products.cl"]), every=7)
    assert_caught(found)


def test_what_is_missed_around_calls_is_accounted_for():
    subjects = mutate.subjects("clang-O2", "gfx906", ["control.c"])
    found = verdicts((subject for subject in subjects if subject.program.name == "call_functions"), every=1)
    kinds = {one.kind.partition(":")[0] for one in found}
    assert (
        {"", "calling convention"}
        <= kinds
        <= {"", "calling convention", "a flat access that might reach LDS"}
    )
