"""One wave with the GPU to itself: the cycles that it issues for, and the loads that it waits for."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

import attrs

from gcnpy.isa.instruction import Instruction

QUEUES = {"vmem": "vmcnt", "flat": "vmcnt", "smem": "lgkmcnt", "lds": "lgkmcnt"}


class Need(NamedTuple):
    """The latest access of one unit that a wait is for."""

    unit: str
    since: int
    """How many waits came before the access."""
    cover: float
    """The cycles of other instructions in between."""


class Wait(NamedTuple):
    weight: float
    needs: tuple[Need, ...]


@attrs.define
class Timeline:
    issue_cycles: float = 0
    waits: list[Wait] = attrs.Factory(list)

    def stall_cycles(self, latencies: Mapping[str, float]) -> float:
        """A stall also covers the other loads that are in flight, which is how prefetching pays."""
        total, delays = 0.0, [0.0]
        for weight, needs in self.waits:
            delay = delays[-1]
            ready = max(delays[since] + latencies[unit] - cover for unit, since, cover in needs)
            delays.append(max(delay, ready))
            total += weight * (delays[-1] - delay)
        return total


class Recorder:
    """Makes the timeline of a path, an instruction at a time."""

    def __init__(self, max_vmcnt: int) -> None:
        self.timeline = Timeline()
        self._clock = self._matrix_free = 0.0
        self._max_vmcnt = max_vmcnt
        self._in_flight: dict[str, deque[Need]] = {"vmcnt": deque(), "lgkmcnt": deque()}

    def issue(self, inst: Instruction, cycles: float, weight: float) -> None:
        unit = inst.form.unit
        if unit == "mfma":  # The wave goes on while the matrix unit works.
            start = max(self._clock, self._matrix_free)
            self._matrix_free, cycles = start + cycles, start - self._clock + 4
        self._clock += cycles
        self.timeline.issue_cycles += weight * cycles
        if unit in QUEUES:
            queue = self._in_flight[QUEUES[unit]]
            queue.append(Need("vmem" if unit == "flat" else unit, len(self.timeline.waits), self._clock))
            if len(self._in_flight["vmcnt"]) > self._max_vmcnt:
                self.wait({"vmcnt": self._max_vmcnt}, weight)

    def wait(self, counts: Mapping[str, int], weight: float) -> None:
        needs = {}
        for counter, queue in self._in_flight.items():
            while len(queue) > counts.get(counter, len(queue)):
                need = queue.popleft()
                needs[need.unit] = need._replace(cover=self._clock - need.cover)
        if needs:
            self.timeline.waits.append(Wait(weight, tuple(needs.values())))
