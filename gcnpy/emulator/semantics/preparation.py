"""From an instruction to its Operation."""

import functools
from collections.abc import Callable, Sequence

from gcnpy.emulator.semantics.compare import COMPARE
from gcnpy.emulator.semantics.convert import CONVERT
from gcnpy.emulator.semantics.destinations import Destinations, Writer
from gcnpy.emulator.semantics.division import DIVISION
from gcnpy.emulator.semantics.eight_bit import EIGHT_BIT
from gcnpy.emulator.semantics.floating import FLOATING
from gcnpy.emulator.semantics.integer import BEFORE_GFX9, INTEGER
from gcnpy.emulator.semantics.meaning import Meaning, Spread, unsupported
from gcnpy.emulator.semantics.mfma import prepare_mfma
from gcnpy.emulator.semantics.numerics import Function, complete
from gcnpy.emulator.semantics.operation import Array, Mode, Operation
from gcnpy.emulator.semantics.scalar import SCALAR
from gcnpy.emulator.semantics.sources import Reader, Sources
from gcnpy.emulator.semantics.taint import Taint
from gcnpy.isa.forms import Form
from gcnpy.isa.instruction import Instruction
from gcnpy.isa.operands import Operand, Reg
from gcnpy.isa.targets import Target

_MEANINGS = SCALAR | INTEGER | FLOATING | DIVISION | CONVERT | EIGHT_BIT | COMPARE


def meaning_of(mnemonic: str, target: Target) -> Meaning | None:
    if target.generation >= 9:
        return _MEANINGS.get(mnemonic)
    meaning = BEFORE_GFX9.get(mnemonic) or _MEANINGS.get(mnemonic)
    return meaning._replace(half="zero") if meaning else None


def prepare(inst: Instruction, target: Target, mode: Mode) -> Operation:
    """Raises an `unsupported` KernelFault for what has no meaning here."""
    return _prepare(inst.form, inst.dsts, inst.srcs, tuple(inst.mods.items()), target, mode)


@functools.lru_cache(maxsize=2048)
def _prepare(
    form: Form,
    dsts: tuple[Reg, ...],
    srcs: tuple[Operand, ...],
    mods: tuple[tuple[str, object], ...],
    target: Target,
    mode: Mode,
) -> Operation:
    """Keyed by content, since the same instructions recur within a kernel and from launch to launch."""
    inst = Instruction(form, dsts, srcs, dict(mods))
    if form.unit == "mfma":
        return prepare_mfma(inst, target, mode)
    meaning = meaning_of(inst.mnemonic, target)
    if meaning is None:
        raise unsupported(inst)
    sources = Sources(inst)
    readers = [sources.take(operand) for operand in meaning.operands]
    destinations = Destinations(sources, meaning.half)
    writers = [destinations.take(result) for result in meaning.results]
    clamp = "clamp" in inst.mods
    function = complete(meaning, target, mode, clamp, inst.mods.get("mul", 1) / inst.mods.get("div", 1))
    spread = meaning.spread
    if clamp and spread is Spread.UPWARD:
        if not (meaning.saturates or meaning.clamped):
            raise unsupported(inst, "clamp")
        spread = Spread.WHOLE
    return Operation(
        tuple(sources.inputs),
        tuple(destinations.outputs),
        _chain(readers, function, writers),
        Taint(meaning, spread, readers, function, writers),
        meaning.ignores_exec,
    )


def _chain(
    readers: Sequence[Reader], function: Function, writers: Sequence[Writer]
) -> Callable[..., tuple[Array, ...]]:
    if len(writers) == 1:
        (write,) = writers
        return lambda *inputs: (write(function(*[read(inputs) for read in readers])[0], inputs),)

    def compute(*inputs: Array) -> tuple[Array, ...]:
        results = function(*[read(inputs) for read in readers])
        return tuple([write(result, inputs) for write, result in zip(writers, results, strict=True)])

    return compute
