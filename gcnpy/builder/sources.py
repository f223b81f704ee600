"""Finding the author's line of Python behind an instruction, a value or an error."""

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
    return file == contextlib.__file__ or any(Path(file).is_relative_to(folder) for folder in _MACHINERY)


def caller() -> Source:
    frame: FrameType = sys._getframe(2)
    while _is_machinery(frame.f_code.co_filename) and frame.f_back:
        frame = frame.f_back
    return _source(frame.f_code.co_filename, frame.f_lineno)


def assigned_name(source: Source) -> str | None:
    """The variable that a line assigns to."""
    match = _NAMED.match(linecache.getline(*source))
    return match and (match[1] or match[2])


def point_at(error: BuildError, source: Source | None = None) -> BuildError:
    """Put a line before an error's message: by default the author's innermost one in its traceback."""
    for frame, line in traceback.walk_tb(None if source else error.__traceback__):
        if not _is_machinery(frame.f_code.co_filename):
            source = Source(frame.f_code.co_filename, line)
    if source and not str(error).startswith(f"{source}:"):
        text = linecache.getline(*source).strip()
        error.args = (f"{source}: {error}" + (f"\n    {text}" if text else ""),)
    return error
