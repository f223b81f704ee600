"""What a wave has issued lately, and the hazards that its next instruction would run into."""

import functools
from collections.abc import Collection
from typing import NamedTuple

from gcnpy.errors import counted
from gcnpy.isa import matrix
from gcnpy.isa.forms import Form
from gcnpy.isa.hazards.masks import AGPRS, VGPRS, union
from gcnpy.isa.hazards.roles import Registers, Role, is_mfma, leaves_function, transfers_to_lds
from gcnpy.isa.hazards.rules import REPLAYED_OVERWRITE, REPLAYED_STORE, RULES, UNKNOWN_SEQUEL, Pattern, Rule
from gcnpy.isa.instruction import Instruction
from gcnpy.isa.operands import Imm
from gcnpy.isa.targets import Target

LONGEST_NOP = 8
_LONGEST_RULE = 19
_NOT_VECTOR = ~(VGPRS | AGPRS)
RUN_KINDS = {"smem": "scalar", "vmem": "vector", "flat": "vector"}
"""By unit. XNACK replays consecutive memory instructions of one kind together."""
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
            f"needs {counted(self.needed, 'wait state')} after `{self.producer}` "
            f"at {place(self.producer)} and has {self.needed - self.missing} ({self.rule}); "
            f"put {self.mend} before it"
        )


class Run(NamedTuple):
    """An unbroken run of scalar, or of vector, memory instructions."""

    latest: tuple[Instruction, ...]
    reads: int
    writes: int

    def takes(self, inst: Instruction) -> bool:
        return RUN_KINDS[self.latest[-1].form.unit] == RUN_KINDS.get(inst.form.unit)

    def join(self, other: "Run") -> "Run":
        """Only paths that fall into a place bring a run to it, so both end in the same instruction."""
        latest = max(self.latest, other.latest, key=len)
        return Run(latest, self.reads | other.reads, self.writes | other.writes)


class Producer(NamedTuple):
    """An instruction that some rule may yet bind."""

    inst: Instruction
    reach: int
    """The most wait states that any rule asks after it."""
    registers: int
    """Those of all its roles."""


class History(NamedTuple):
    """All of the past that still matters. It is hashable, and `History()` is a wave's start."""

    recent: tuple[tuple[Producer, int], ...] = ()
    """Each with the wait states since."""
    run: Run | None = None

    def later(self, states: int) -> "History":
        """The same past, after this many wait states of NOPs."""
        return History(
            tuple((old, since + states) for old, since in self.recent if since + states < old.reach)
        )

    def join(self, other: "History") -> "History":
        """The worse of two paths that meet. It is `self` if `other` adds nothing."""
        nearest = dict(self.recent)
        nearer = {old: since for old, since in other.recent if since < nearest.get(old, since + 1)}
        run = self.run.join(other.run) if self.run and other.run else self.run or other.run
        return History(tuple((nearest | nearer).items()), run) if nearer or run != self.run else self


_CLEAR = History()


class _Traits(NamedTuple):
    reach: int
    roles: set[Registers]
    leaves: bool


class Pipeline:
    """Holds each instruction against a history, by some rules and, if it `replays`, by XNACK's."""

    def __init__(self, rules: tuple[Rule, ...], replays: bool, strict: bool) -> None:
        self.rules = rules
        self.replays = replays
        self.strict = strict
        self._between = functools.cache(self._rules_between)
        self._traits = functools.cache(self._traits_of)

    def hazard(self, history: History, inst: Instruction) -> Hazard | None:
        """The rule that `inst` would break by the most wait states, if issued now."""
        worst, form = None, inst.form
        missing = named = 0
        for old, since in history.recent:
            # A consumer meets a vector register only by naming it, which rules out most pairs at once.
            if named and not old.registers & named:
                continue
            for needed, rule in self._between(old.inst.form, form):
                named = named or union(inst.srcs + inst.dsts) | _NOT_VECTOR
                if needed - since <= missing or not old.registers & named:
                    break
                if _binds(rule, old.inst, inst, history) and (
                    self.strict or not _hidden(rule, old.inst, since, inst, history)
                ):
                    missing = needed - since
                    worst = Hazard(rule, old.inst, needed, missing)
        if history.run and not worst and history.run.takes(inst):
            return self._replay_hazard(history.run, inst)
        if self.strict and history.recent and self._traits(form).leaves:
            return _unsettled(history)
        return worst

    def after(self, history: History, inst: Instruction) -> History:
        """The history once `inst` is issued."""
        form = inst.form
        reach, roles, leaves = self._traits(form)
        in_run = self.replays and form.unit in RUN_KINDS
        # LLVM keeps no rule from one function into another.
        if leaves or not (roles or in_run or history.recent):
            return _CLEAR
        states = self._nop_states(inst) if form.mnemonic == "s_nop" else 1
        recent = [(old, since + states) for old, since in history.recent if since + states < old.reach]
        registers = 0
        for role in roles:
            registers |= role(inst)
        if registers:
            recent.append((Producer(inst, reach, registers), 0))
        return History(tuple(recent), self._longer_run(history.run, inst) if in_run else None)

    def _nop_states(self, nop: Instruction) -> int:
        count = nop.srcs[0].bits % 16 + 1 if isinstance(nop.srcs[0], Imm) else 1
        # LLVM 22 counts up to sixteen; earlier versions stop at eight.
        return min(count, LONGEST_NOP) if self.strict else count

    def _rules_between(self, producer: Form, consumer: Form) -> tuple[tuple[int, Rule], ...]:
        """The rules that may bind two forms, with their wait states, longest first."""
        first, second = _roles(producer), _roles(consumer)
        fitting = [rule for rule in self.rules if rule.producer in first and rule.consumer in second]
        return tuple(sorted(((_states(rule, producer), rule) for rule in fitting), key=lambda pair: -pair[0]))

    def _traits_of(self, form: Form) -> _Traits:
        rules = [rule for rule in self.rules if rule.producer in _roles(form)]
        reach = max((_states(rule, form) for rule in rules), default=0)
        if is_mfma(form) and not self.strict:
            reach = _LONGEST_RULE  # it may yet hide an earlier MFMA
        return _Traits(reach, {rule.producer.registers for rule in rules}, leaves_function(form))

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


def pipeline(target: Target, strict: bool = False, forms: Collection[Form] | None = None) -> Pipeline:
    """The rules that checks fault by or, if `strict`, all that generated code keeps.

    Knowing the `forms` of all the code to come makes it faster, since most rules then drop out.
    """
    rules = [rule for rule in RULES if target.processor in rule.processors and (strict or rule.checked)]
    if forms is not None and not any(map(leaves_function, forms)):
        played = frozenset[Role]().union(*map(_roles, forms))
        rules = [rule for rule in rules if rule.producer in played and rule.consumer in played]
    return _pipeline(tuple(rules), target.may_replay, strict)


_pipeline = functools.lru_cache(maxsize=256)(Pipeline)
_ROLES = {role for rule in RULES for role in (rule.producer, rule.consumer)}


@functools.cache
def _roles(form: Form) -> frozenset[Role]:
    return frozenset(role for role in _ROLES if role.fits(form))


def _states(rule: Rule, producer: Form) -> int:
    if isinstance(rule.states, int):
        return rule.states
    return rule.states[matrix.describe(producer.mnemonic).passes]


def _unsettled(history: History) -> Hazard | None:
    """Any instruction at all may follow a call or a return, which is itself one wait state."""
    old, since = max(history.recent, key=lambda entry: entry[0].reach - entry[1])
    needed = old.reach - 1
    return Hazard(UNKNOWN_SEQUEL, old.inst, needed, needed - since) if needed > since else None


def _binds(rule: Rule, producer: Instruction, consumer: Instruction, history: History) -> bool:
    used = rule.consumer.registers(consumer) & rule.producer.among
    if not (used and used & rule.producer.registers(producer)):
        return False
    if rule.across and not any(since == 0 and rule.across(old.inst.form) for old, since in history.recent):
        return False
    return rule.when is None or rule.when(producer, consumer)


def _hidden(rule: Rule, producer: Instruction, since: int, consumer: Instruction, history: History) -> bool:
    """For each operand LLVM heeds only the nearest MFMA, even where an earlier one takes longer."""
    if not is_mfma(producer.form):
        return False
    registers = rule.producer.registers
    shared = registers(producer) & rule.consumer.registers(consumer)
    nearer = [registers(old.inst) for old, gap in history.recent if gap < since and is_mfma(old.inst.form)]
    operands = [bits for operand in consumer.dsts + consumer.srcs if (bits := union([operand])) & shared]
    return all(any(bits & operand for bits in nearer) for operand in operands)
