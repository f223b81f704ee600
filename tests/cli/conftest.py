import sys
from typing import NamedTuple

import pytest

from gcnpy.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delenv("GCNPY_TRACEBACK", raising=False)

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return Outcome(stop.value.code, *capsys.readouterr())

    return run
