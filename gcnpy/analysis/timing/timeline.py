"""One wave with the GPU to itself: the cycles that it issues for, and the loads that it waits for."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import attrs

from gcnpy.isa.instruction import Instruction

_COUNTERS = {"vmem": "vmcnt", "flat": "vmcnt", "smem": "lgkmcnt", "lds": "lgkmcnt"}


class Need(NamedTuple):
    """The latest access of one unit that a wait is for."""

    unit: str
    since: int
    """How many waits came before the access."""
    cover: float
    """The cycles of other instructions in between."""
    accesses: int = 1
    """Of that unit, with the earlier ones that the wait is also for."""


class Wait(NamedTuple):
    weight: float
    needs: tuple[Need, ...]


@attrs.define
class Timeline:
    issue_cycles: float = 0
    waits: list[Wait] = attrs.Factory(list)

    def accesses(self, unit: str) -> float:
        return sum(
            weight * need.accesses for weight, needs in self.waits for need in needs if need.unit == unit
        )

    def stall_cycles(self, latencies: Mapping[str, float]) -> float:
        """A stall also covers the other loads that are in flight, which is how prefetching pays."""
        total, delays = 0.0, [0.0]
        for weight, needs in self.waits:
            delay = delays[-1]
            ready = max(delays[since] + latencies[unit] - cover for unit, since, cover, _ in needs)
            delays.append(max(delay, ready))
            total += weight * (delays[-1] - delay)
        return total


class Recorder:
    """Makes the timeline of a path, an instruction at a time."""

    def __init__(self, max_vmcnt: int) -> None:
        self.timeline = Timeline()
        self._clock = self._matrix_free = 0.0
        self._max_vmcnt = max_vmcnt
        self._in_flight: dict[str, deque[tuple[str, int, float]]] = {"vmcnt": deque(), "lgkmcnt": deque()}

    def issue(self, inst: Instruction, cycles: float, weight: float) -> None:
        unit = inst.form.unit
        if unit == "mfma":  # The wave goes on while the matrix unit works.
            start = max(self._clock, self._matrix_free)
            self._matrix_free, cycles = start + cycles, start - self._clock + 4
        self._clock += cycles
        self.timeline.issue_cycles += weight * cycles
        if unit in _COUNTERS:
            queue = self._in_flight[_COUNTERS[unit]]
            queue.append(("vmem" if unit == "flat" else unit, len(self.timeline.waits), self._clock))
            if len(self._in_flight["vmcnt"]) > self._max_vmcnt:
                self.wait({"vmcnt": self._max_vmcnt}, weight)

    def wait(self, counts: Mapping[str, int], weight: float) -> None:
        needs: dict[str, Need] = {}
        for counter, queue in self._in_flight.items():
            while len(queue) > counts.get(counter, len(queue)):
                unit, since, clock = queue.popleft()
                count = needs[unit].accesses + 1 if unit in needs else 1
                needs[unit] = Need(unit, since, self._clock - clock, count)
        if needs:
            self.timeline.waits.append(Wait(weight, tuple(needs.values())))
