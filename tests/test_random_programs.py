"""Random programs give on the device what a direct NumPy evaluation gives.

`Program` makes its choices from a seed, the same for either machine.
Set GCNPY_RANDOM_PROGRAMS for a longer run.
"""

import operator
import os
import random

import attrs
import numpy as np

import gcnpy
from gcnpy import Builder, ConstPtr, Ptr, u32
from gcnpy.passes.check import check
from tests.random_machines import CELLS, FIELDS, RESULTS, Emitting, Evaluating

PROGRAMS = int(os.environ.get("GCNPY_RANDOM_PROGRAMS", "7"))
TABLE = 256
ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.xor, operator.and_, operator.or_]
UPDATES = [operator.iadd, operator.isub, operator.ixor]
COMPARISONS = [operator.lt, operator.ge, operator.eq, operator.ne]


@attrs.frozen
class Scope:
    """What code may use. Both machines' values are tuples of dwords that slice like lists."""

    rng: random.Random
    depth: int
    masked: bool
    converged: bool
    """Every thread of the workgroup comes here equally often."""
    vectors: list
    scalars: list
    writable_scalars: list
    constants: list
    """Per-lane values that cannot be written."""

    def inner(self, seed, *, masks, converged=False):
        return Scope(
            random.Random(seed),
            self.depth + 1,
            self.masked or masks,
            self.converged and converged,
            list(self.vectors),
            list(self.scalars),
            [] if masks else list(self.writable_scalars),
            list(self.constants),
        )

    def part(self, values, width=1):
        value = self.rng.choice([value for value in values if len(value) >= width])
        first = self.rng.randrange(len(value) - width + 1)
        return value[first : first + width]

    def out(self, width=1):
        return self.part(self.vectors, width)

    def vector(self):
        return self.part(self.vectors + self.constants)

    def scalar(self):
        return self.part(self.scalars)

    def number(self):
        return self.rng.choice([0, 1, 7, 64, 1000, 2**31, 2**32 - 1, self.rng.getrandbits(32)])

    def operand(self):
        return self.rng.choice([self.vector, self.vector, self.scalar, self.number])()

    def condition(self, uniform=False):
        pick = self.scalar if uniform else self.vector
        test = self.rng.choice(COMPARISONS)(pick() & 3, pick() >> 4 & 3 if self.rng.random() < 0.5 else 2)
        if self.rng.random() < 0.25:
            return self.rng.choice([operator.and_, operator.or_])(~test, self.condition(uniform))
        return test

    def add_scalar(self, value):
        if sum(map(len, self.scalars)) < 30:
            self.scalars.append(value)
            self.writable_scalars.append(value)


class Program:
    def __init__(self, machine, seed):
        self.m = m = machine
        self.digest = m.variable([m.thread])
        vectors = [m.load(m.thread, 4), m.load(m.thread + 9, 2), m.variable([m.thread * 2654435761])]
        scalar = m.scalar_variable(m.wave * 40503 + m.argument)
        for memory in "lds", "global":
            m.put(memory, 0, vectors[0])
        results = [self.digest, *vectors]
        scope = Scope(
            random.Random(seed), 0, False, True, vectors, [scalar, m.argument], [scalar], [m.thread]
        )
        self.region(scope)
        m.finish(results)

    def region(self, s):
        steps = [self.compute] * 3 + [self.update, self.observe] * 2
        steps += [self.partial_write, self.tuples, self.load, self.memory, self.scalars, self.across_lanes]
        controls = [self.where, self.where, self.if_, self.counted_loop, self.divergent_loop]
        outer = len(s.vectors)
        for _ in range(s.rng.randint(2, 7) if s.depth else 16):
            s.rng.choice(controls if s.rng.random() < (0.35, 0.25, 0.15, 0)[s.depth] else steps)(s)
        # The rest die unread, loads in flight among them.
        for value in s.vectors[outer:]:
            if s.rng.random() < 0.7:
                self.m.update(operator.iadd, self.digest, s.part([value]))
        self.observe(s)

    def body(self, s, *, masks, converged=False):
        """A region that makes the same choices each time that it runs."""
        seed = s.rng.random()

        def run(counter=None):
            inner = s.inner(seed, masks=masks, converged=converged)
            if counter is not None:
                (inner.constants if masks else inner.scalars).append(counter)
            self.region(inner)

        return run

    def observe(self, s):
        self.m.assign(self.digest, self.digest * 31 + s.out() + s.scalar())

    def compute(self, s):
        a, kind = s.vector(), s.rng.randrange(6)
        if kind == 0:
            s.vectors.append(self.m.select(s.condition(), a, s.operand()))
        elif kind == 1:
            divide = s.rng.choice([operator.floordiv, operator.mod, operator.lshift, operator.rshift])
            s.vectors.append(divide(a, s.rng.randint(1, 20)))
        else:
            s.vectors.append(s.rng.choice(ARITHMETIC)(a, s.operand()))

    def update(self, s):
        if s.rng.random() < 0.4:
            self.m.assign(s.out(), s.operand())
        else:
            self.m.update(s.rng.choice(UPDATES), s.out(), s.operand())

    def partial_write(self, s):
        rng, m, kind = s.rng, self.m, s.rng.randrange(4)
        if kind == 0:
            m.sdwa(s.out(), rng.choice(list(FIELDS)), s.vector(), rng.choice(list(FIELDS)))
        elif kind == 1:
            m.mix(s.out(), rng.randrange(2), [s.vector() & 15 for _ in range(3)])
        elif kind == 2:
            bits = rng.choice([8, 16])
            m.copy_element(bits, s.out(), rng.randrange(32 // bits), s.vector(), rng.randrange(32 // bits))
        else:
            # What a lane gets from one that is off is documented only with bound_ctrl.
            zero_fill = s.masked or rng.random() < 0.5
            m.row_shr(
                s.out(), s.vector(), rng.randint(1, 15), rng.randint(1, 15), rng.randint(1, 15), zero_fill
            )

    def tuples(self, s):
        width, kind = s.rng.randint(2, 4), s.rng.randrange(4)
        if kind == 0:
            s.vectors.append(self.m.variable([s.operand() for _ in range(width)]))
        elif kind == 1:
            self.m.assign(s.out(width), s.out(width))
        elif kind == 2:
            s.vectors.append(self.m.add_wide(s.out(2), s.out(2)))
        else:
            s.vectors.append(self.m.accumulator(s.vector()))

    def load(self, s):
        width, index = s.rng.randint(1, 4), s.vector() & TABLE - 1
        if s.rng.random() < 0.4:
            self.m.load(index, width, out=s.out(width))
        else:
            s.vectors.append(self.m.load(index, width))

    def memory(self, s):
        memory, width, kind = s.rng.choice(["lds", "global"]), s.rng.randint(1, CELLS), s.rng.randrange(4)
        cell = s.rng.randint(0, CELLS - width)
        if kind == 0:
            self.m.put(memory, cell, s.out(width))
        elif kind == 1:
            self.m.get(memory, cell, width, out=s.out(width))
        elif kind == 2 or not s.converged:
            s.vectors.append(self.m.get(memory, cell, width))
        else:
            s.vectors.append(self.m.get_from_thread(s.vector() & 127))

    def scalars(self, s):
        kind = s.rng.randrange(3)
        if kind == 0 and s.writable_scalars:
            self.m.update(s.rng.choice(UPDATES), s.part(s.writable_scalars), s.scalar() * 3)
        elif kind == 1:
            s.add_scalar(self.m.scalar_load(s.scalar() & TABLE - 1, s.rng.randint(1, 4)))
        else:
            s.add_scalar(s.rng.choice(ARITHMETIC)(s.scalar(), s.rng.choice([s.scalar, s.number])()))

    def across_lanes(self, s):
        s.add_scalar(s.rng.choice([self.m.wave_sum, self.m.first_lane])(s.vector()))

    def where(self, s):
        self.branches(s, s.condition(), masks=True)

    def if_(self, s):
        condition = self.m.any(s.vector() & 63 == 0) if s.rng.random() < 0.3 else s.condition(uniform=True)
        self.branches(s, condition, masks=False)

    def branches(self, s, condition, *, masks):
        bodies = [self.body(s, masks=masks) for _ in range(s.rng.randint(1, 2))]
        if len(bodies) == 1:
            self.m.branches(condition, masks, *bodies)
            return
        # A variable that has no value until each side gives it one.
        result = self.m.unset()

        def side(body, value):
            return lambda: (body(), self.m.assign(result, value))

        self.m.branches(condition, masks, *[side(body, s.operand()) for body in bodies])
        s.vectors.append(result)

    def counted_loop(self, s):
        fixed = s.rng.random() < 0.5
        stop = s.rng.randint(1, 3) if fixed else s.scalar() & 3
        self.m.loop(stop, self.body(s, masks=False, converged=fixed))

    def divergent_loop(self, s):
        repeat = s.rng.choice([self.m.loop, self.m.count_down])
        repeat(s.vector() & 3, self.body(s, masks=True))


def build(target, seed):
    @gcnpy.kernel(block=random.Random(seed).choice([128, 160]))
    def random_program(asm: Builder, table: ConstPtr[u32], cells: Ptr[u32], results: Ptr[u32], argument: u32):
        Program(Emitting(asm, table, cells, results, argument), seed)

    return random_program.build(target)


def check_program(device, seed):
    program = build(device.target, seed)
    assert not check(program.instructions, device.target), f"seed {seed}"
    threads = program.block[0]
    table = np.random.default_rng(seed).integers(2**32, size=TABLE + 4, dtype=np.uint32)
    expected = Evaluating(threads, table, argument=seed)
    Program(expected, seed)
    cells, results = np.zeros((threads, CELLS), np.uint32), np.zeros((threads, RESULTS), np.uint32)
    device.launch(program, grid=1, args=(table, cells, results, seed))
    np.testing.assert_array_equal(results, expected.results.T[:threads], f"seed {seed}")
    np.testing.assert_array_equal(cells, expected.memories["global"].T[:threads], f"seed {seed}")


def test_random_programs_match_numpy(device):
    first = device.target.elf_machine * 100_000
    for seed in range(first, first + PROGRAMS):
        check_program(device, seed)
