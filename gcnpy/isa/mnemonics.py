"""Every mnemonic as a method. The generated mnemonics.pyi gives their signatures."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from gcnpy.isa import table

V = TypeVar("V")

_PREFIXES = ("s_", "v_", "ds_", "buffer_", "flat_", "global_", "scratch_")


class Mnemonics(Generic[V]):
    """The base of a class whose methods are instructions on values of type `V`."""

    def _instruction(
        self, mnemonic: str, srcs: tuple[Any, ...], out: Any, encoding: str | None, mods: dict[str, Any]
    ) -> Any:
        raise NotImplementedError

    def __getattr__(self, mnemonic: str) -> Callable[..., Any]:
        # A misspelt mnemonic gets as far as the table, which knows the close spellings.
        if not mnemonic.startswith(_PREFIXES):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {mnemonic!r}")

        def method(
            self: Mnemonics[V], *srcs: Any, out: Any = None, encoding: str | None = None, **mods: Any
        ) -> Any:
            return self._instruction(mnemonic, srcs, out, encoding, mods)

        method.__name__ = method.__qualname__ = mnemonic
        if mnemonic in table.every_mnemonic():
            setattr(Mnemonics, mnemonic, method)
        bound: Callable[..., Any] = method.__get__(self)
        return bound

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *table.every_mnemonic()})
