"""What a wave has issued lately, and the hazards that its next instruction would run into."""

import functools
from typing import NamedTuple

from gcnpy.isa import matrix
from gcnpy.isa.forms import Form
from gcnpy.isa.hazards.masks import union
from gcnpy.isa.hazards.roles import is_mfma, leaves_function, transfers_to_lds
from gcnpy.isa.hazards.rules import REPLAYED_OVERWRITE, REPLAYED_STORE, RULES, UNKNOWN_SEQUEL, Pattern, Rule
from gcnpy.isa.instruction import Instruction
from gcnpy.isa.operands import Imm
from gcnpy.isa.targets import Target

LONGEST_NOP = 8
_LONGEST_RULE = 19
_RUN_KINDS = {"smem": "scalar", "vmem": "vector", "flat": "vector"}
_LLVM_RUN_LENGTH = 5
"""LLVM looks no further back into a run than this."""


def nop_counts(states: int) -> list[int]:
    """The operands of the s_nops that give `states` wait states."""
    return [min(left, LONGEST_NOP) - 1 for left in range(states, 0, -LONGEST_NOP)]


def place(inst: Instruction) -> str:
    """Its line if that is known, else its address."""
    return str(inst.source or f"{inst.address:#x}")


class Hazard(NamedTuple):
    rule: Rule | Pattern
    producer: Instruction
    needed: int
    """Wait states that the rule asks for."""
    missing: int

    @property
    def mend(self) -> str:
        return ", ".join(f"s_nop {count}" for count in nop_counts(self.missing))

    def __str__(self) -> str:
        return (
            f"needs {self.needed} wait state{'s' * (self.needed > 1)} after `{self.producer}` "
            f"at {place(self.producer)} and has {self.needed - self.missing} ({self.rule}); "
            f"put {self.mend} before it"
        )


class Run(NamedTuple):
    """An unbroken run of scalar, or of vector, memory instructions."""

    latest: tuple[Instruction, ...]
    reads: int
    writes: int

    def takes(self, inst: Instruction) -> bool:
        return _RUN_KINDS[self.latest[-1].form.unit] == _RUN_KINDS.get(inst.form.unit)

    def join(self, other: "Run") -> "Run":
        """Only paths that fall into a place bring a run to it, so both end in the same instruction."""
        latest = max(self.latest, other.latest, key=len)
        return Run(latest, self.reads | other.reads, self.writes | other.writes)


class History(NamedTuple):
    """All of the past that still matters. It is hashable, and `History()` is a wave's start."""

    recent: tuple[tuple[Instruction, int], ...] = ()
    """Each possible producer, with the wait states since."""
    run: Run | None = None

    def later(self, states: int) -> "History":
        """The same past, after this many wait states of NOPs."""
        return History(tuple((inst, since + states) for inst, since in self.recent))

    def join(self, other: "History") -> "History":
        """The worse of two paths that meet. It is `self` if `other` adds nothing."""
        nearest = dict(self.recent)
        nearer = {inst: since for inst, since in other.recent if since < nearest.get(inst, since + 1)}
        run = self.run.join(other.run) if self.run and other.run else self.run or other.run
        return History(tuple((nearest | nearer).items()), run) if nearer or run != self.run else self


class Pipeline:
    """One target's rules: those that the checks fault by or, if `strict`, all that generated code keeps."""

    def __init__(self, target: Target, strict: bool) -> None:
        self.strict = strict
        self.replays = target.may_replay
        self.rules = [
            rule for rule in RULES if target.processor in rule.processors and (strict or rule.checked)
        ]
        self._between = functools.cache(self._rules_between)
        self._reach = functools.cache(self._longest_after)

    def hazard(self, history: History, inst: Instruction) -> Hazard | None:
        """The rule that `inst` would break by the most wait states, if issued now."""
        worst, form = None, inst.form
        missing = 0
        for producer, since in history.recent:
            for needed, rule in self._between(producer.form, form):
                if needed - since <= missing:
                    break
                if _binds(rule, producer, inst, history) and (
                    self.strict or not _hidden(rule, producer, since, inst, history)
                ):
                    missing = needed - since
                    worst = Hazard(rule, producer, needed, missing)
        if history.run and not worst and history.run.takes(inst):
            return self._replay_hazard(history.run, inst)
        if self.strict and history.recent and leaves_function(form):
            return self._unsettled(history)
        return worst

    def after(self, history: History, inst: Instruction) -> History:
        """The history once `inst` is issued."""
        form, reach = inst.form, self._reach
        if leaves_function(form):
            return History()  # LLVM keeps no rule from one function into another
        states = self._nop_states(inst) if form.mnemonic == "s_nop" else 1
        recent = [(old, since + states) for old, since in history.recent if since + states < reach(old.form)]
        if reach(form):
            recent.append((inst, 0))
        if self.replays and form.unit in _RUN_KINDS:
            return History(tuple(recent), self._longer_run(history.run, inst))
        return History(tuple(recent))

    def _unsettled(self, history: History) -> Hazard | None:
        """Any instruction at all may follow a call or a return, which is itself one wait state."""
        producer, since = max(history.recent, key=lambda entry: self._reach(entry[0].form) - entry[1])
        needed = self._reach(producer.form) - 1
        return Hazard(UNKNOWN_SEQUEL, producer, needed, needed - since) if needed > since else None

    def _nop_states(self, nop: Instruction) -> int:
        count = nop.srcs[0].bits % 16 + 1 if isinstance(nop.srcs[0], Imm) else 1
        # LLVM 22 counts up to sixteen; earlier versions stop at eight.
        return min(count, LONGEST_NOP) if self.strict else count

    def _rules_between(self, producer: Form, consumer: Form) -> tuple[tuple[int, Rule], ...]:
        """The rules that may bind two forms, with their wait states, longest first."""
        fitting = [
            rule for rule in self.rules if rule.producer.fits(producer) and rule.consumer.fits(consumer)
        ]
        return tuple(sorted(((_states(rule, producer), rule) for rule in fitting), key=lambda pair: -pair[0]))

    def _longest_after(self, form: Form) -> int:
        if is_mfma(form) and not self.strict:
            return _LONGEST_RULE  # it may yet hide an earlier MFMA
        return max((_states(rule, form) for rule in self.rules if rule.producer.fits(form)), default=0)

    def _longer_run(self, run: Run | None, inst: Instruction) -> Run:
        if not (run and run.takes(inst)):
            return Run((inst,), union(inst.srcs), union(inst.dsts))
        latest = (*run.latest, inst)[-_LLVM_RUN_LENGTH:]
        if self.strict:
            return Run(latest, run.reads | union(inst.srcs), run.writes | union(inst.dsts))
        reads = union(src for member in latest for src in member.srcs)
        return Run(latest, reads, union(dst for member in latest for dst in member.dsts))

    def _replay_hazard(self, run: Run, inst: Instruction) -> Hazard | None:
        if clash := (run.reads | union(inst.srcs)) & (run.writes | union(inst.dsts)):
            if not (run.writes or self.strict):
                return None  # LLVM lets anything follow a run of stores
            involved = [member for member in run.latest if union(member.srcs + member.dsts) & clash]
            return Hazard(REPLAYED_OVERWRITE, (involved or run.latest)[-1], 1, 1)
        stores = transfers_to_lds(inst) or not inst.form.flags.isdisjoint(("store", "atomic"))
        if self.strict and run.writes and stores:
            return Hazard(REPLAYED_STORE, run.latest[-1], 1, 1)
        return None


@functools.cache
def pipeline(target: Target, strict: bool = False) -> Pipeline:
    return Pipeline(target, strict)


def _states(rule: Rule, producer: Form) -> int:
    if isinstance(rule.states, int):
        return rule.states
    return rule.states[matrix.describe(producer.mnemonic).passes]


def _binds(rule: Rule, producer: Instruction, consumer: Instruction, history: History) -> bool:
    used = rule.consumer.registers(consumer)
    if not (used and used & rule.producer.registers(producer)):
        return False
    if rule.across and not any(since == 0 and rule.across(inst.form) for inst, since in history.recent):
        return False
    return rule.when is None or rule.when(producer, consumer)


def _hidden(rule: Rule, producer: Instruction, since: int, consumer: Instruction, history: History) -> bool:
    """For each operand LLVM heeds only the nearest MFMA, even where an earlier one takes longer."""
    if not is_mfma(producer.form):
        return False
    registers = rule.producer.registers
    shared = registers(producer) & rule.consumer.registers(consumer)
    nearer = [registers(inst) for inst, gap in history.recent if gap < since and is_mfma(inst.form)]
    operands = [bits for operand in consumer.dsts + consumer.srcs if (bits := union([operand])) & shared]
    return all(any(bits & operand for bits in nearer) for operand in operands)
