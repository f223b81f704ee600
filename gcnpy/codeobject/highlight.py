"""Assembly as coloured HTML, for notebooks."""

import html

import pygments
from pygments.formatters import HtmlFormatter
from pygments.lexer import RegexLexer, bygroups
from pygments.token import Comment, Keyword, Name, Number, String, Text


class _Lexer(RegexLexer):  # type: ignore[misc]
    """Pygments' own AMDGPU lexer marks directives, labels and most modifiers as errors."""

    tokens = {  # noqa: RUF012
        "root": [
            (r"(;|//).*", Comment),
            (r'"(\\.|[^"\\\n])*"', String),
            (r"^([ \t]*)([\w.$]+:)", bygroups(Text, Name.Label)),
            (r"^([ \t]*)(\.\w+)", bygroups(Text, Comment.Preproc)),
            (r"^([ \t]*)([a-z]+_\w+)", bygroups(Text, Keyword)),
            (r"[sva](\d+\b|\[[\d:]+\])|(vcc|exec)(_lo|_hi)?\b|(m0|scc)\b", Name.Variable),
            (r"0x[0-9a-fA-F]+|\d+(\.\d+)?", Number),
            (r"[\w.$]+|.|\n", Text),
        ]
    }


def to_html(title: str, text: str) -> str:
    # Inline styles, since a notebook's output cannot bring a style sheet.
    frame = "max-height: 40em; overflow: auto; padding: 0.5em"
    colours = "color: black; background: none"  # A dark theme styles <pre> itself.
    formatter = HtmlFormatter(noclasses=True, cssstyles=frame, prestyles=colours)
    code = pygments.highlight(text, _Lexer(), formatter)
    return f"<p><b>{html.escape(title)}</b></p>{code}"
