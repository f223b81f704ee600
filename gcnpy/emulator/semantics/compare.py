"""Vector comparisons."""

from collections.abc import Callable

import numpy as np

from gcnpy.emulator.semantics.meaning import Meaning, Table
from gcnpy.emulator.semantics.operation import Array
from gcnpy.emulator.semantics.rounding import is_signalling

Relation = Callable[[Array, Array], Array]


def _negated(relation: Relation) -> Relation:
    return lambda a, b: ~relation(a, b)


def _never(a: Array, b: Array) -> Array:
    return np.zeros((1, 1, 1), bool)


def _unordered(a: Array, b: Array) -> Array:
    return np.isnan(a) | np.isnan(b)


def _in_class(x: Array, classes: Array) -> Array:
    """Bits 0 and 1 stand for signalling and quiet NaNs, and bits 2 to 9 run from −∞ to +∞."""
    size = np.abs(x)
    rank = (size > 0).astype(np.int32) + (size >= np.finfo(x.dtype).tiny) + np.isinf(x)
    bit = np.where(np.isnan(x), ~is_signalling(x), np.where(np.signbit(x), 5 - rank, 6 + rank))
    return (classes >> bit & 1) != 0


_ORDER: dict[str, Relation] = {
    "lt": np.less,
    "eq": np.equal,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_INTEGER: dict[str, Relation] = _ORDER | {"ne": np.not_equal, "f": _never, "t": _negated(_never)}
_ORDERED: dict[str, Relation] = _ORDER | {"lg": lambda a, b: (a < b) | (a > b)}
_FLOAT: dict[str, Relation] = {
    **_ORDERED,
    **{f"n{name}": _negated(relation) for name, relation in _ORDERED.items()},
    "u": _unordered,
    "o": _negated(_unordered),
    "f": _never,
    "tru": _negated(_never),
}


def _both_forms(name: str, meaning: Meaning) -> Table:
    """`v_cmpx` writes the mask to EXEC as well."""
    return {
        f"v_cmp_{name}": meaning,
        f"v_cmpx_{name}": meaning._replace(
            signature=meaning.signature.replace("<-", "mask@exec <-"),
            function=lambda a, b: (meaning.function(a, b),) * 2,
        ),
    }


COMPARE: Table = {}
for _size in (16, 32, 64):
    for _t, _relations in ((f"i{_size}", _INTEGER), (f"u{_size}", _INTEGER), (f"f{_size}", _FLOAT)):
        for _name, _relation in _relations.items():
            COMPARE |= _both_forms(f"{_name}_{_t}", Meaning(f"mask <- {_t} {_t}", _relation))
    COMPARE |= _both_forms(f"class_f{_size}", Meaning(f"mask <- f{_size} u10", _in_class, denormals="keep"))
