"""Each example checks itself against NumPy; here it does so on every target."""

import functools
import re
import runpy
from pathlib import Path

import pytest

import gcnpy

FOLDER = Path(__file__).parent.parent / "examples"
SCRIPTS = sorted(script.name for script in FOLDER.glob("*.py"))


@functools.cache
def example(script):
    return runpy.run_path(str(FOLDER / script))


@pytest.mark.parametrize("script", SCRIPTS)
def test_an_example_agrees_with_numpy(script, device):
    example(script)["main"](device)
    assert device.last_run


def test_an_example_runs_as_a_script(capsys):
    runpy.run_path(str(FOLDER / "09_caught_bug.py"), run_name="__main__")
    assert re.match(r"race: .*09_caught_bug.py:14.*09_caught_bug.py:17\n$", capsys.readouterr().out, re.S)


def test_the_index_lists_every_example():
    assert re.findall(r"\((\w+\.py)\)", (FOLDER / "README.md").read_text(encoding="utf-8")) == SCRIPTS


@pytest.mark.parametrize("wait", [0, 1])
def test_the_hand_placed_waits_are_as_loose_as_they_can_be(wait, tmp_path):
    parts = (FOLDER / "07_hand_scheduled.py").read_text(encoding="utf-8").split("vmcnt=1")
    loosened = tmp_path / "loosened.py"
    loosened.write_text("vmcnt=1".join(parts[: wait + 1]) + "vmcnt=2" + "vmcnt=1".join(parts[wait + 1 :]))
    with pytest.raises(gcnpy.BuildError, match=r"loosened.py:\d+: missing-wait.*vmcnt\(1\)"):
        runpy.run_path(str(loosened))["column_sums"].build("gfx906")
