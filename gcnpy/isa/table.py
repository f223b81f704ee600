"""The instruction table, read from table.txt a mnemonic at a time.

A row's columns: mnemonic, encoding, format, opcode, processors, results, sources, modifiers, flags, implicit
reads and implicit writes. An operand is `field:dtype:dwords:kinds`, then the source modifiers that it takes.
"""

import difflib
import functools
from pathlib import Path

from gcnpy.errors import BuildError
from gcnpy.isa.forms import Form, Slot
from gcnpy.isa.modifiers import DPP_CONTROLS, DPP_MASKS, WAIT_COUNTERS
from gcnpy.isa.operands import EXEC, FLAT_SCRATCH, M0, SCC, VCC
from gcnpy.isa.targets import TARGETS, Target

TABLE = Path(__file__).with_name("table.txt")
ENCODINGS = ("", "e32", "e64", "sdwa", "dpp")

_KINDS = {"s": "s", "v": "v", "a": "a", "c": "vcc", "m": "m0", "e": "exec", "t": "state"}
_KINDS |= {"i": "inline", "l": "literal", "n": "imm", "b": "label", "o": "off"}
_SOURCE_MODIFIERS = {"-": "neg", "+": "abs", "x": "sext"}
_IMPLICIT = {"exec": EXEC, "vcc": VCC, "scc": SCC, "m0": M0, "flat_scratch": FLAT_SCRATCH}
_UNITS = {"SMEM": "smem", "MFMA": "mfma", "DS": "lds", "FLAT": "flat"}
_UNITS |= dict.fromkeys(("MUBUF", "GLOBAL", "SCRATCH"), "vmem")


def forms(target: Target, mnemonic: str) -> tuple[Form, ...]:
    """The encodings of an instruction, shortest first."""
    found = _forms(target.processor, mnemonic)
    if not found:
        raise BuildError(_absence(target, mnemonic))
    return found


def has(target: Target, mnemonic: str) -> bool:
    return mnemonic in _rows(target.processor)


def mnemonics(target: Target) -> tuple[str, ...]:
    return tuple(_rows(target.processor))


@functools.cache
def every_mnemonic() -> frozenset[str]:
    """The mnemonics that any target has."""
    return frozenset(line.partition("|")[0] for line in _lines())


def by_opcode(target: Target, format: str, encoding: str, opcode: int) -> Form | None:
    mnemonic = _opcodes(target.processor).get((format, encoding, str(opcode)))
    if mnemonic is None:
        return None
    return next(form for form in _forms(target.processor, mnemonic) if form.encoding == encoding)


@functools.cache
def _lines() -> list[str]:
    return TABLE.read_text().splitlines()[1:]


@functools.cache
def _rows(processor: str) -> dict[str, list[list[str]]]:
    name = processor.removeprefix("gfx")
    rows: dict[str, list[list[str]]] = {}
    for line in _lines():
        row = line.split("|", 5)
        if name in row[4]:
            rows.setdefault(row[0], []).append(row)
    return rows


@functools.cache
def _opcodes(processor: str) -> dict[tuple[str, str, str], str]:
    rows = (row for group in _rows(processor).values() for row in group)
    return {(format, encoding, opcode): mnemonic for mnemonic, encoding, format, opcode, _, _ in rows}


@functools.cache
def _forms(processor: str, mnemonic: str) -> tuple[Form, ...]:
    rows = _rows(processor).get(mnemonic, ())
    return tuple(_form(TARGETS[processor], row, suffixed=len(rows) > 1) for row in rows)


def _form(target: Target, row: list[str], suffixed: bool) -> Form:
    mnemonic, encoding, format, opcode, _, rest = row
    results, sources, listed, flags, reads, writes = (column.split() for column in rest.split("|"))
    srcs = tuple(map(_slot, sources))
    modifiers = set(listed).union(*(slot.modifiers for slot in srcs))
    if encoding == "dpp":
        modifiers |= {*DPP_MASKS, "bound_ctrl"}
    if "dpp" in modifiers:
        modifiers = modifiers - {"dpp"} | set(DPP_CONTROLS) - {"row_newbcast"}
    if mnemonic == "s_waitcnt":
        modifiers |= set(WAIT_COUNTERS)
    if mnemonic == "s_endpgm":
        modifiers.add("code")
    return Form(
        mnemonic,
        encoding,
        format,
        int(opcode),
        _UNITS.get(format, "valu" if encoding else "salu"),
        tuple(map(_slot, results)),
        srcs,
        tuple(_IMPLICIT[name] for name in reads),
        tuple(_IMPLICIT[name] for name in writes),
        frozenset(modifiers),
        frozenset(flags),
        target,
        f"{mnemonic}_{encoding}" if suffixed and (srcs or encoding != "e32") else mnemonic,
    )


@functools.cache
def _slot(text: str) -> Slot:
    name, dtype, width, kinds, *marks = text.split(":")
    modifiers = frozenset(_SOURCE_MODIFIERS[mark] for mark in "".join(marks))
    return Slot(name, frozenset(_KINDS[kind] for kind in kinds), int(width), dtype, modifiers)


def _absence(target: Target, mnemonic: str) -> str:
    others = [name for name, other in TARGETS.items() if has(other, mnemonic)]
    stem, _, suffix = mnemonic.rpartition("_")
    if suffix in ENCODINGS[1:] and has(target, stem):
        return f'there is no instruction {mnemonic}; write {stem}(..., encoding="{suffix}")'
    close = difflib.get_close_matches(mnemonic, mnemonics(target), cutoff=0.8)
    hint = f"; close spellings on {target.processor}: {', '.join(close)}" if close else ""
    if others:
        return f"{target.processor} has no {mnemonic}; it is on {', '.join(others)}{hint}"
    return f"there is no instruction {mnemonic}{hint}"
