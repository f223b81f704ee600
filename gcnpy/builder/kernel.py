"""`kernel`, and the way from a Python function to a program."""

import inspect
import math
import typing
from collections.abc import Callable, Sequence
from typing import Any, TypedDict, Unpack, overload

import attrs

from gcnpy.builder import sources
from gcnpy.builder.abi import Abi
from gcnpy.builder.arrivals import Arrivals, Declared
from gcnpy.builder.builder import Builder
from gcnpy.builder.lds import unbound_m0
from gcnpy.builder.pointers import ConstPtr, Ptr
from gcnpy.builder.trace import Trace
from gcnpy.builder.values import Mask, Value
from gcnpy.codeobject.listing import Listing
from gcnpy.codeobject.program import Program, link
from gcnpy.errors import BuildError
from gcnpy.isa.instruction import Instruction, Item
from gcnpy.isa.operands import Source
from gcnpy.isa.targets import MAX_BLOCK, Target, as_target
from gcnpy.passes.allocation import allocate
from gcnpy.passes.check import check
from gcnpy.passes.clobbers import check_clobbers
from gcnpy.passes.nops import insert_nops
from gcnpy.passes.prune import prune
from gcnpy.passes.waits import insert_waits

Function = Callable[..., None]


def _as_block(block: int | Sequence[int] | None) -> tuple[int, int, int] | None:
    if block is None:
        return None
    sizes = tuple(block) if isinstance(block, Sequence) else (block,)
    if not 1 <= len(sizes) <= 3 or not all(hasattr(size, "__index__") and size > 0 for size in sizes):
        raise BuildError(f"block is a positive number of threads, or up to three of them, not {block!r}")
    if math.prod(sizes) > MAX_BLOCK:
        raise BuildError(f"a workgroup has at most {MAX_BLOCK} threads, not {math.prod(sizes)}")
    x, y, z = (*map(int, sizes), 1, 1)[:3]
    return x, y, z


@attrs.frozen(slots=False)
class Kernel:
    """A kernel function with its options. `build` runs the function, once for each program."""

    function: Function
    block: tuple[int, int, int] | None = attrs.field(default=(64, 1, 1), converter=_as_block)
    """Threads in a workgroup. With an `abi`, None leaves that to the launch."""
    name: str = attrs.Factory(lambda self: self.function.__name__, takes_self=True)
    waves_per_simd: int | None = None
    """An occupancy that the registers must allow."""
    flush_denormals: bool = False
    waits: bool = True
    nops: bool = True
    """False leaves `s_waitcnt`, or `s_nop`, to the author."""
    check: bool = True
    """Whether the author's own waits and NOPs are checked."""
    abi: Abi | None = None

    def __attrs_post_init__(self) -> None:
        if self.block is None and self.abi is None:
            raise BuildError("block is the number of threads in a workgroup, such as block=256")

    def __call__(self, *arguments: object, **keywords: object) -> typing.NoReturn:
        raise BuildError(
            f"a kernel is not called; launch it: device.launch({self.name}.build(device.target), grid, args)"
        )

    def build(self, target: str | Target, /, **constants: Any) -> Program:
        """Generate and assemble. `constants` are the function's keyword-only parameters."""
        return link(self._listing(as_target(target), constants))

    @property
    def _source(self) -> Source:
        code = inspect.unwrap(self.function).__code__
        return Source(code.co_filename, code.co_firstlineno)

    def _listing(self, target: Target, constants: dict[str, Any]) -> Listing:
        try:
            declared, constants = _read_signature(self.function, constants)
        except BuildError as error:
            raise sources.point_at(error, self._source) from None
        abi = self.abi or Abi()
        trace = Trace(target, self.block or (abi.max_block, 1, 1), self.flush_denormals)
        trace.lds_bytes, trace.author_sets_exec = abi.lds_bytes, self.block is None
        arrivals = Arrivals(trace, declared, self._source)
        entry, code = arrivals.settle(self._run(trace, arrivals, constants))
        if self.abi and arrivals.is_used:
            message = "with abi=, read ids and arguments from their registers, as in asm.v[0]"
            raise sources.point_at(BuildError(message), self._source)
        code = unbound_m0(prune(code), target)
        check_clobbers(code)
        allocation = allocate(code, target, waves_per_simd=self.waves_per_simd, threads=trace.threads)
        placed = allocation.code
        if self.waits:
            placed = insert_waits(placed, target)
        if self.nops:
            placed = insert_nops(placed, target)
        if self.check and not (self.waits and self.nops) and (findings := check(placed, target)):
            raise BuildError("\n".join(map(str, findings)))
        listing = Listing(
            self.name,
            target,
            placed,
            arrivals.arguments,
            self.block,
            entry,
            allocation.vgprs,
            allocation.sgprs,
            allocation.agprs,
            trace.lds_bytes,
            self.flush_denormals,
            constants,
            allocation.places,
            trace.cooperative,
            inspect.getdoc(self.function),
        )
        return self.abi._applied(listing) if self.abi else listing

    def _run(self, trace: Trace, arrivals: Arrivals, constants: dict[str, Any]) -> list[Item]:
        asm = Builder(trace, arrivals)
        try:
            returned = typing.cast(object, self.function(asm, *arrivals.values, **constants))
        except BuildError as error:
            raise sources.point_at(error)  # noqa: B904 (the same error)
        if returned is not None:
            message = "a kernel returns nothing; store its result through a Ptr"
            raise sources.point_at(BuildError(message), self._source)
        asm._control.check_complete()
        last = trace.code[-1] if trace.code else None
        if not (isinstance(last, Instruction) and ("end" in last.form.flags or self.abi)):
            trace.emit("s_endpgm")
            typing.cast(Instruction, trace.code[-1]).source = self._source
        return trace.finish()


class Options(TypedDict, total=False):
    block: int | Sequence[int] | None
    name: str
    waves_per_simd: int | None
    flush_denormals: bool
    waits: bool
    nops: bool
    check: bool
    abi: Abi | None


@overload
def kernel(function: Function, /, **options: Unpack[Options]) -> Kernel: ...


@overload
def kernel(**options: Unpack[Options]) -> Callable[[Function], Kernel]: ...


def kernel(
    function: Function | None = None, /, **options: Unpack[Options]
) -> Kernel | Callable[[Function], Kernel]:
    """Make a kernel of a function `(asm, arguments..., *, constants...)`. `Kernel` describes the options."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise BuildError(
            f"kernel has no option {min(unknown)!r}; choose from {', '.join(Options.__annotations__)}"
        )

    def decorate(function: Function) -> Kernel:
        if not inspect.isfunction(function):
            raise BuildError(f"kernel takes a function, and options by keyword (block=256), not {function!r}")
        return Kernel(function, **options)

    return decorate if function is None else decorate(function)


def _read_signature(function: Function, given: dict[str, Any]) -> tuple[list[Declared], dict[str, Any]]:
    """The arguments, and every constant with its default filled in."""
    parameters = list(inspect.signature(function).parameters.values())
    positional = [each for each in parameters if each.kind is not each.KEYWORD_ONLY]
    if not positional or _annotation(function, positional[0]) not in (Builder, inspect.Parameter.empty):
        raise BuildError("a kernel's first parameter is the builder: `asm: Builder`")
    defaults = {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}
    if unknown := given.keys() - defaults.keys():
        choices = (
            f"choose from {', '.join(defaults)}" if defaults else "constants are keyword-only parameters"
        )
        raise BuildError(f"{function.__name__} has no constant {min(unknown)!r}; {choices}")
    constants = defaults | given
    for name, value in constants.items():
        if value is inspect.Parameter.empty:
            raise BuildError(f"{function.__name__} needs the constant {name!r}; give it as {name}=...")
    return [_declared(each.name, _annotation(function, each)) for each in positional[1:]], constants


def _annotation(function: Function, parameter: inspect.Parameter) -> object:
    if not isinstance(parameter.annotation, str):
        return parameter.annotation
    try:
        return eval(parameter.annotation, function.__globals__, inspect.getclosurevars(function).nonlocals)
    except NameError as error:
        raise BuildError(f"the annotation of {parameter.name!r} cannot be resolved: {error}") from None


def _declared(name: str, annotation: object) -> Declared:
    pointer = typing.get_origin(annotation)
    dtype = typing.get_args(annotation)[0] if pointer in (Ptr, ConstPtr) else annotation
    if not (isinstance(dtype, type) and issubclass(dtype, Value)) or dtype in (Value, Mask):
        raise BuildError(
            f"annotate the argument {name!r} with a gcnpy type such as u32, f32, Ptr[f32] or ConstPtr[f32]; "
            "a Python number known at generation time goes after `*`"
        )
    return name, dtype, pointer
