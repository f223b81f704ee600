"""What the tests of Copy and BatchNorm read off a program, and arrays too large for memory."""

import re

import numpy as np


def mnemonics(program):
    return [str(inst).split()[0] for inst in program.instructions]


def vgprs_named(program):
    """One more than the highest VGPR in the machine code."""
    text = " ".join(map(str, program.instructions))
    return 1 + max(int(number) for number in re.findall(r"\bv(?:\[\d+:)?(\d+)", text))


def sparse_zeros(path, shape, dtype):
    """Pages that nothing touches cost neither memory nor disk."""
    return np.memmap(path, dtype, "w+", shape=shape)
