"""Handing other people's assembly to LLVM, so that errors and instructions keep their file and line."""

import operator
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from gcnpy.codeobject import llvm
from gcnpy.codeobject.files import read_text
from gcnpy.errors import BuildError
from gcnpy.isa.targets import TARGETS, Target, as_target

UNNAMED = "<assembly>"

_INCLUDE = re.compile(r'^[ \t]*\.include[ \t]+"([^"\n]+)".*', re.M)
_TARGET = re.compile(r'^[ \t]*\.amdgcn_target[ \t]+"amdgcn-amd-amdhsa-[^-"]*-([^"\n]*)"', re.M)
_V4_METADATA = re.compile(r"^amdhsa\.version:[\s\[-]*1[\s,-]+1\b", re.M)
_V2_DIRECTIVE = re.compile(
    r"^[ \t]*(\.(?:hsa_code_object_(?:version|isa)|amdgpu_hsa_kernel"
    r"|amd_kernel_code_t|amd_amdgpu_hsa_metadata))\b",
    re.M,
)
# Before an `.include` of a file that is still being read, which LLVM would repeat until memory ran out.
_CYCLE_GUARD = """\
.ifndef .Lgcnpy.cycles
.set .Lgcnpy.cycles, 0
.endif
.set .Lgcnpy.cycles, .Lgcnpy.cycles + 1
.if .Lgcnpy.cycles > 1000
{marker}
.error "this file is included again without end; guard it with .ifndef"
.else
{include}
.endif"""
_ADVICE = {
    "reserve_xnack_mask does not match": "Add :xnack- to the target if that directive is 0, or delete it.",
    "Code Object Version": "Set .amdhsa_code_object_version to 5.",
}


def build(
    text: str,
    path: Path | None,
    target: str | Target | None,
    defines: Mapping[str, int],
    include_dirs: Iterable[str | os.PathLike[str]],
) -> bytes:
    """The code object, with a line table."""
    name = str(path) if path else UNNAMED
    if isinstance(include_dirs, str | os.PathLike):
        include_dirs = [include_dirs]
    folders = [path.parent if path else Path(), *map(Path, include_dirs)]
    for folder in folders:
        if not folder.is_dir():
            raise BuildError(f"the include folder {folder} does not exist")
    sources = _Sources(folders)
    staged = _symbols(defines) + sources.stage(text, name, folders[0])
    options = ["-g", "-gdwarf-4", "-fdebug-compilation-dir=.", *(f"-I{f.absolute()}" for f in folders)]
    if _V4_METADATA.search(text):
        options.append("-mcode-object-version=4")
    try:
        return llvm.assemble(staged, _target(sources.texts, target, name), options, sources.files)
    except BuildError as error:
        raise BuildError(_v2_advice(sources.texts, str(error)) or _explained(str(error))) from None


def reconcile(stated: Target, wanted: str | Target, name: str) -> Target:
    """The target that a file states, unless it contradicts the one asked for."""
    wanted = as_target(wanted)
    if wanted.processor != stated.processor or any(
        getattr(wanted, setting) not in (None, getattr(stated, setting)) for setting in wanted.settings
    ):
        raise BuildError(f"{name} is for {stated}, not {wanted}; ask for {stated}, or leave the target out")
    return stated


def _target(texts: Mapping[str, str], wanted: str | Target | None, name: str) -> Target:
    # Macro assembly may state several, each under its own `.if`.
    stated = {target_id for text in texts.values() for target_id in _TARGET.findall(text)}
    if len(stated) == 1:
        target = as_target(stated.pop())
        return target if wanted is None else reconcile(target, wanted, name)
    if wanted is None:
        raise BuildError(f"{name} does not say which target it is for; choose from {', '.join(TARGETS)}")
    return as_target(wanted)


def _symbols(defines: Mapping[str, int]) -> str:
    lines = []
    for symbol, value in defines.items():
        if not re.fullmatch(r"[A-Za-z_.][\w.$]*", str(symbol), re.ASCII):
            raise BuildError(f"cannot define {symbol!r}: a symbol holds letters, digits, `_`, `.` and `$`")
        try:
            lines.append(f".set {symbol}, {operator.index(value):d}\n")
        except TypeError:
            raise BuildError(f"cannot define {symbol} as {value!r}: a symbol is an integer") from None
    return "".join(lines)


class _Sources:
    """Clean copies of a file and all that it includes.

    LLVM's line table puts every instruction in the main file unless line markers say otherwise,
    so each copy starts with one, and has one after each `.include`.
    """

    def __init__(self, folders: list[Path]) -> None:
        self.folders = folders
        self.texts: dict[str, str] = {}
        self.files: dict[str, bytes] = {}
        self._copies: dict[Path, str] = {}

    def stage(self, text: str, name: str, folder: Path) -> str:
        self.texts[name] = text
        quoted = re.sub(r'["\\\n]', "_", name.replace(os.sep, "/"))

        def redirect(match: re.Match[str]) -> str:
            found = (f / match[1] for f in [folder, *self.folders] if (f / match[1]).is_file())
            if (path := next(found, None)) is None:
                return match[0]  # LLVM reports it, unless an `.if` skips it.
            line = text.count("\n", 0, match.start()) + 1
            copy = self._copy(path)
            include = f'.include "{copy}"'
            if copy not in self.files:
                include = _CYCLE_GUARD.format(include=include, marker=f'# {line} "{quoted}"')
            return f'{include}\n# {line + 1} "{quoted}"'

        return f'# 1 "{quoted}"\n{_INCLUDE.sub(redirect, text)}\n'

    def _copy(self, path: Path) -> str:
        key = path.resolve()
        if key not in self._copies:
            self._copies[key] = copy = f"included-{len(self._copies)}.s"
            self.files[copy] = self.stage(read_text(path), str(path), path.parent).encode(errors="replace")
        return self._copies[key]


def _v2_advice(texts: Mapping[str, str], log: str) -> str | None:
    for name, text in texts.items():
        for match in _V2_DIRECTIVE.finditer(text):
            if match[1] in log or "does not say which target" in log:
                line = text.count("\n", 0, match.start()) + 1
                return (
                    f"{name}:{line}: {match[1]} belongs to code object v2, which LLVM dropped in version 18. "
                    "Keep the instructions; delete .hsa_code_object_version, .hsa_code_object_isa and "
                    ".amdgpu_hsa_kernel, replace .amd_kernel_code_t with an .amdhsa_kernel block, and list "
                    "the arguments in an .amdgpu_metadata block. `gcnpy emit copy` prints an example of both."
                )
    return None


def _explained(log: str) -> str:
    """LLVM's messages, less the lines that name our copies, and with the way out where they give none."""
    advice = [text for symptom, text in _ADVICE.items() if symptom in log]
    return "\n".join([re.sub(r"(?m)^Included from (kernel|included-\d+)\.s:\d+:\n", "", log), *advice])
