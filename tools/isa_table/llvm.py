"""The questions that the generator puts to LLVM."""

import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tools.check_encodings import assemble_lines


class Description(NamedTuple):
    size: int
    text: str
    results: int
    properties: list[str]
    reads: list[str]
    writes: list[str]


def _output(*command: str | Path, lines: Iterable[str] = ()) -> str:
    text = "".join(f"{line}\n" for line in lines)
    return subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout


class Llvm:
    def __init__(self, root: Path, scratch: Path) -> None:
        self._assembler = root / "bin/llvm-mc"
        self._describer = scratch / "describe"
        flags = _output(root / "bin/llvm-config", "--cxxflags", "--ldflags", "--libs").split()
        _output("c++", "-w", Path(__file__).with_name("describe.cpp"), *flags, "-o", self._describer)

    def describe(self, processor: str, words: list[int]) -> list[Description | None]:
        """What each 64-bit word disassembles to."""
        answers = _output(self._describer, processor, lines=(w.to_bytes(8, "little").hex() for w in words))
        return [_description(line) if line else None for line in answers.splitlines()]

    def assemble(self, processor: str, lines: list[str]) -> dict[str, bytes]:
        """The bytes of each line that assembles; empty if only the constant bus, `select`'s job, forbids."""
        answers = zip(lines, assemble_lines(str(self._assembler), processor, lines), strict=True)
        return {
            line: answer if isinstance(answer, bytes) else b""
            for line, answer in answers
            if isinstance(answer, bytes) or "constant bus" in answer
        }


def _description(line: str) -> Description:
    size, text, results, properties, reads, writes = line.split("\t")
    return Description(int(size), text, int(results), properties.split(), reads.split(), writes.split())
