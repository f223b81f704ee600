"""Buffer accesses at constant distances from one offset in each lane."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

from gcnpy import Builder, ConstPtr, Ptr, Value, u8, u32, u64

IMMEDIATES = range(4096)
_SUFFIXES = {1: "byte", 2: "short", 4: "dword", 8: "dwordx2", 12: "dwordx3", 16: "dwordx4"}


class Rows:
    """The distances go in the immediate and the scalar offset, so that they cost no vector work.

    Every access lies inside the tensor, so it does not matter whether the range check counts the scalar offset.
    """

    def __init__(
        self, asm: Builder, start: ConstPtr[Any] | Ptr[Any], size: int, lane_offset: Value, *, keep: int = 0
    ) -> None:
        """`keep` scalar offsets stay in SGPRs from their first use."""
        self._asm = asm
        self._descriptor = asm.buffer(start.view(u8), size).descriptor
        self._lane_offset = lane_offset
        self._keep = keep
        self._kept: dict[int, Value | int] = {0: 0}

    def fork(self) -> "Rows":
        other = copy.copy(self)
        other._kept = dict(self._kept)
        return other

    def advance(self, distance: int) -> None:
        base = self._descriptor[0:2].view(u64)
        base += distance

    def load(self, accesses: list[tuple[int, int]], into: Iterable[Value | None]) -> list[Value]:
        """Each access is a distance and a size."""
        places = self._places(at for at, _ in accesses)
        return [
            self._access(f"load_{'u' * (size < 4)}{_SUFFIXES[size]}", *place, out=out)
            for (_, size), place, out in zip(accesses, places, into, strict=False)
        ]

    def store(self, accesses: list[tuple[int, int]], data: Iterable[Value]) -> None:
        places = self._places(at for at, _ in accesses)
        for (_, size), place, value in zip(accesses, places, data, strict=True):
            self._access(f"store_{_SUFFIXES[size]}", *place, value)

    def _access(
        self, operation: str, scalar: Value | int, offset: int, *data: Value, **out: Value | None
    ) -> Any:
        instruction = getattr(self._asm, f"buffer_{operation}")
        return instruction(
            *data, self._lane_offset, self._descriptor, scalar, offen=True, offset=offset, **out
        )

    def _places(self, distances: Iterable[int]) -> Iterator[tuple[Value | int, int]]:
        latest: dict[int, Value | int] = {}
        for distance in distances:
            known = self._kept | latest
            base = next((base for base in known if distance - base in IMMEDIATES), distance)
            if base not in known:
                known[base] = scalar = self._asm.sgpr(u32, init=base)
                latest = {base: scalar}
                if len(self._kept) <= self._keep:
                    self._kept[base] = scalar
            yield known[base], distance - base
