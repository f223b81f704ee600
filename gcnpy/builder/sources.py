"""Finding the author's line of Python behind an instruction, a value or an error."""

import ast
import contextlib
import functools
import linecache
import re
import sys
import traceback
from pathlib import Path
from types import FrameType

from gcnpy.errors import BuildError
from gcnpy.isa.operands import Source

_PACKAGE = Path(__file__).parent.parent
_MACHINERY = [_PACKAGE / folder for folder in ("builder", "isa", "passes")]
_NAMED = re.compile(r"\s*(?:(?:self\.)?(\w+)\s*(?::[^=]+)?=[^=]|with .* as (\w+):)")

_source = functools.lru_cache(maxsize=4096)(Source)


@functools.cache
def _is_machinery(file: str) -> bool:
    standard = (contextlib.__file__, functools.__file__)
    return file in standard or any(Path(file).is_relative_to(folder) for folder in _MACHINERY)


def caller() -> Source:
    frame: FrameType = sys._getframe(2)
    while _is_machinery(frame.f_code.co_filename) and frame.f_back:
        frame = frame.f_back
    return _source(frame.f_code.co_filename, frame.f_lineno)


def assigned_name(source: Source) -> str | None:
    """The variable that a line assigns to."""
    match = _NAMED.match(linecache.getline(*source))
    return match and (match[1] or match[2])


def jump_out_of(block: Source) -> str | None:
    """A `return`, `break` or `continue` that is sure to run in the `with` statement at a line."""
    jump = _jumps(tuple(linecache.getlines(block.file))).get(block.line)
    return None if jump is None else f"`{type(jump).__name__.lower()}` on line {jump.lineno}"


@functools.lru_cache(maxsize=64)
def _jumps(lines: tuple[str, ...]) -> dict[int, ast.stmt]:
    try:
        tree = ast.parse("".join(lines))
    except SyntaxError:  # a notebook's magics, or a file that has changed
        return {}
    nodes = list(ast.walk(tree))
    results = {_last(node) for node in nodes if isinstance(node, ast.FunctionDef)}
    return {
        line: statement
        for node in nodes
        if isinstance(node, ast.With)
        for statement in node.body
        if isinstance(statement, ast.Return | ast.Break | ast.Continue)
        if not (statement in results and getattr(statement, "value", None))  # a helper's result skips nothing
        for line in range(node.lineno, node.items[-1].context_expr.lineno + 1)
    }


def _last(statement: ast.stmt) -> ast.stmt:
    return _last(statement.body[-1]) if isinstance(statement, ast.FunctionDef | ast.With) else statement


def point_at(error: BuildError, source: Source | None = None) -> BuildError:
    """Put a line before an error's message: by default the author's innermost one in its traceback."""
    for frame, line in traceback.walk_tb(None if source else error.__traceback__):
        if not _is_machinery(frame.f_code.co_filename):
            source = Source(frame.f_code.co_filename, line)
    if source and not str(error).startswith(f"{source}:"):
        text = linecache.getline(*source).strip()
        error.args = (f"{source}: {error}" + (f"\n    {text}" if text else ""),)
    return error
