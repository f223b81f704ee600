"""Fit the bundles of one register file into as few registers as can be found."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from gcnpy.passes.bundles import Bundle
from gcnpy.passes.liveness import Span

_CHUNK = 16
_USUAL_ATTEMPTS = 4
_DESPERATE_ATTEMPTS = 40


class Packing(NamedTuple):
    registers: int
    starts: dict[Bundle, int]


def pack(bundles: Sequence[Bundle], slots: int, goal: int, limit: int) -> Packing:
    """The best of a few first-fit packings. It stops at `goal` registers, and tries harder above `limit`."""
    attempts = _attempts(bundles, slots, goal)
    best = next(attempts)
    for number in range(1, _DESPERATE_ATTEMPTS):
        if best.registers <= goal or (number >= _USUAL_ATTEMPTS and best.registers <= limit):
            break
        best = min(best, next(attempts), key=lambda packing: packing.registers)
    return best


def _attempts(bundles: Sequence[Bundle], slots: int, goal: int) -> Iterator[Packing]:
    pinned = [bundle for bundle in bundles if bundle.pin is not None]
    free = [bundle for bundle in bundles if bundle.pin is None]
    packings = []
    for key in _ORDERS:
        order = sorted(free, key=key)
        packings.append((_first_fit(pinned, order, slots, goal), order))
        yield packings[-1][0]
    packing, order = min(packings, key=lambda pair: pair[0].registers)
    while True:
        # What stuck out goes first next time.
        starts = packing.starts
        order = sorted(order, key=lambda bundle: starts[bundle] + len(bundle.dwords) <= goal)
        packing = _first_fit(pinned, order, slots, goal)
        yield packing


def _birth(bundle: Bundle) -> int:
    return min(filter(None, bundle.dwords))[0][0]


def _length(bundle: Bundle) -> int:
    return max(sum(end - start for start, end in spans) for spans in bundle.dwords)


_ORDERS: tuple[Callable[[Bundle], tuple[int, ...]], ...] = (
    lambda bundle: (-len(bundle.dwords), _birth(bundle)),
    lambda bundle: (-_length(bundle), -len(bundle.dwords)),
    lambda bundle: (_birth(bundle),),
)


def _first_fit(pinned: list[Bundle], order: list[Bundle], slots: int, goal: int) -> Packing:
    timeline = _Timeline(slots)
    starts: dict[Bundle, int] = {}

    def place(bundle: Bundle, start: int) -> None:
        starts[bundle] = start
        for register, spans in enumerate(bundle.dwords, start):
            timeline.occupy(spans, 1 << register)

    for bundle in pinned:
        assert bundle.pin is not None
        place(bundle, bundle.pin)
    for bundle in order:
        hint = bundle.hint
        if hint is not None and 0 <= hint <= goal - len(bundle.dwords) and timeline.room(bundle) >> hint & 1:
            place(bundle, hint)
    for bundle in order:
        if bundle not in starts:
            room = timeline.room(bundle)
            # With no room at all, the count only has to be past every limit.
            place(bundle, (room & -room).bit_length() - 1 if room else bundle.allowed.bit_length())
    return Packing(max((start + len(bundle.dwords) for bundle, start in starts.items()), default=0), starts)


class _Timeline:
    """The registers that are occupied in each slot, as bit masks. Long spans are kept by the chunk."""

    def __init__(self, slots: int) -> None:
        chunks = slots // _CHUNK + 1
        self._slots = [0] * (chunks * _CHUNK)
        self._throughout = [0] * chunks
        self._somewhere = [0] * chunks

    def room(self, bundle: Bundle) -> int:
        """A bit for each register that the bundle could start at."""
        blocked = busy = 0
        previous = None
        for offset, spans in enumerate(bundle.dwords):
            if spans != previous:
                busy, previous = self._busy(spans), spans
            blocked |= busy >> offset
        return bundle.allowed & ~blocked

    def _busy(self, spans: list[Span]) -> int:
        slots, busy = self._slots, 0
        for start, end in spans:
            first, last = start // _CHUNK, (end - 1) // _CHUNK
            busy |= self._throughout[first] | self._throughout[last]
            if last - first < 2:
                masks = slots[start:end]
            else:
                masks = slots[start : (first + 1) * _CHUNK] + slots[last * _CHUNK : end]
                masks += self._somewhere[first + 1 : last]
            busy = reduce(or_, filter(None, masks), busy)
        return busy

    def occupy(self, spans: list[Span], bit: int) -> None:
        slots, throughout, somewhere = self._slots, self._throughout, self._somewhere
        for start, end in spans:
            first, last = start // _CHUNK, (end - 1) // _CHUNK
            somewhere[first] |= bit
            somewhere[last] |= bit
            if last - first >= 2:
                for slot in range(start, (first + 1) * _CHUNK):
                    slots[slot] |= bit
                for chunk in range(first + 1, last):
                    throughout[chunk] |= bit
                    somewhere[chunk] |= bit
                start = last * _CHUNK
            for slot in range(start, end):
                slots[slot] |= bit
