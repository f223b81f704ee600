"""Programs from anyone's assembly or code object."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from gcnpy.codeobject import elf, files, llvm, macro_assembly
from gcnpy.codeobject.program import Program, kernel_names, parse
from gcnpy.errors import BuildError
from gcnpy.isa.targets import Target

File = str | os.PathLike[str]


def assemble(
    text: str | os.PathLike[str],
    target: str | Target | None = None,
    defines: Mapping[str, int] | None = None,
    include_dirs: Iterable[File] = (),
    name: str | None = None,
) -> Program:
    """Assemble text, or the file at a `Path`.

    `target` may be left out if the text has an `.amdgcn_target`. `defines` sets integer symbols,
    and `name` chooses among several kernels.
    """
    return choose(assemble_all(text, target, defines, include_dirs), name)


def load(file: File | bytes, name: str | None = None) -> Program:
    """Load a kernel from a code object (v4 to v6), given as a path or as bytes."""
    return choose(load_all(file), name)


def assemble_all(
    text: str | os.PathLike[str],
    target: str | Target | None = None,
    defines: Mapping[str, int] | None = None,
    include_dirs: Iterable[File] = (),
) -> list[Program]:
    if isinstance(text, os.PathLike):
        path, source = Path(text), files.read_text(Path(text))
    elif isinstance(text, str):
        if re.fullmatch(r"\S+\.(s|S|asm|inc)", text):
            raise BuildError(f"assemble takes a str as the assembly itself; for a file, pass Path({text!r})")
        path, source = None, files.clean(text)
    else:
        raise BuildError(f"assemble takes text or a Path, not {type(text).__name__}")
    data = macro_assembly.build(source, path, target, defines or {}, include_dirs)
    try:
        return _programs(data, source)
    except BuildError as error:
        raise BuildError(f"{path or macro_assembly.UNNAMED}: {error}") from None


def load_all(file: File | bytes) -> list[Program]:
    if isinstance(file, bytes | bytearray | memoryview):
        return _programs(bytes(file))
    if not isinstance(file, str | os.PathLike):
        raise BuildError(f"load takes a path or bytes, not {type(file).__name__}")
    data = files.read_bytes(Path(file), elf.MAX_FILE_BYTES)
    try:
        return _programs(data)
    except BuildError as error:
        raise BuildError(f"{os.fspath(file)}: {error}") from None


def open_all(
    file: File,
    target: str | Target | None = None,
    defines: Mapping[str, int] | None = None,
    include_dirs: Iterable[File] = (),
) -> list[Program]:
    """The kernels of a file that holds either a code object or assembly."""
    if ".py:" in f"{Path(file).name}:":
        raise BuildError(
            f"{file} is Python, and this takes a .s file or a code object; `gcnpy emit` writes one"
        )
    data = files.read_bytes(Path(file), elf.MAX_FILE_BYTES)
    if data.startswith((elf.MAGIC, *elf.BUNDLE_MAGICS)) or Path(file).suffix in (".co", ".hsaco", ".o"):
        programs = load_all(file)
        if target is not None:
            macro_assembly.reconcile(programs[0].target, target, os.fspath(file))
        return programs
    return assemble_all(Path(file), target, defines, include_dirs)


def choose(programs: list[Program], name: str | None) -> Program:
    """The program of that name, or the only one."""
    named = [program for program in programs if name in (None, program.name)]
    if len(named) == 1:
        return named[0]
    problem = "there are several kernels" if name is None else f"there is no kernel {name!r}"
    raise BuildError(f"{problem}; choose a name from {', '.join(program.name for program in programs)}")


def _programs(data: bytes, text: str | None = None) -> list[Program]:
    if elf.is_relocatable(data):
        elf.identify(data)
        data = llvm.link(data)
    parsed = parse(data)
    names = kernel_names(parsed) or _bare_names(parsed)
    programs = [Program(name, parsed.target, data, text) for name in names]
    for program in programs:
        _ = program.entry_address  # Refuse a damaged file now, rather than at its launch.
    return programs


def _bare_names(parsed: elf.CodeObject) -> list[str]:
    """Without descriptors, each function stands for a kernel; without functions, all the code does."""
    if parsed.metadata.get("amdhsa.kernels"):
        raise BuildError("the metadata lists kernels, but none has a descriptor (`.amdhsa_kernel`)")
    if not parsed.text.size:
        raise BuildError("there are no instructions in it")
    names = sorted(parsed.functions, key=parsed.functions.__getitem__)
    if all(function.address != parsed.text.address for function in parsed.functions.values()):
        labels = (name for name, symbol in parsed.symbols.items() if symbol.address == parsed.text.address)
        names.insert(0, next(labels, "kernel"))
    return names
