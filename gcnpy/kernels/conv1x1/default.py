"""The default tuning, and the tunings that are worth a search."""

import functools
import itertools
from collections.abc import Iterator

from gcnpy import Target
from gcnpy.kernels.conv1x1.plan import Plan
from gcnpy.kernels.conv1x1.problem import Problem
from gcnpy.kernels.conv1x1.tuning import Tuning, broken_rule


def plans(problem: Problem, target: Target) -> Iterator[Plan]:
    per_dword = problem.format.per_dword
    for k_mult, pixels in itertools.product((16, 8), (4, 8)):
        tuning = Tuning(1, k_mult, pixels, 64, 1, per_dword, 1, 1, 1)
        if broken_rule(problem, tuning) is None:
            yield Plan(problem, tuning, target)


@functools.lru_cache(maxsize=1024)
def default_tuning(problem: Problem, target: Target) -> Tuning:
    return next(plans(problem, target)).tuning
