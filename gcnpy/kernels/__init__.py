"""The kernel library. It is written with the public interface alone."""

from gcnpy import Op

LIBRARY: dict[str, Op] = {}
"""By their names on the command line, each with its default problem."""
