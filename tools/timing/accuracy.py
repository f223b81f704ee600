"""How far to trust the timing model, on rows whose channels and image size were not in the fit."""

import itertools
import random
from argparse import Namespace

import attrs
import numpy as np

from gcnpy import BuildError
from gcnpy.kernels.conv1x1 import Conv1x1
from gcnpy.kernels.conv1x1.tuning import CHOICES
from tools.timing import rows, workloads
from tools.timing.rows import Row

RIVALS = 50


def misses(sample: list[Row], options: Namespace) -> None:
    predicted = workloads.predicted_ms(workloads.measure([row.op for row in sample], options))
    measured = np.array([row.ms for row in sample])
    print("all          ", workloads.describe_misses(predicted, measured))
    for kind in itertools.product(("f32", "f16"), ("forward", "backward")):
        among = [(row.dtype, row.direction) == kind for row in sample]
        if any(among):
            print(f"{' '.join(kind):13}", workloads.describe_misses(predicted[among], measured[among]))


def ranking(sample: list[Row], options: Namespace) -> None:
    rng = random.Random(rows.SEED)
    ops = [op for row in sample for op in (row.op, *rivals(row.op, rng))]
    times = workloads.predicted_ms(workloads.measure(ops, options)).reshape(len(sample), -1)
    faster = (times[:, 1:] < times[:, :1]).sum(axis=1)
    print(
        f"AMD's tuning is predicted among the best fifth of {RIVALS} random ones in "
        f"{(faster < RIVALS / 5).sum()} of {len(sample)} problems; {np.median(faster):g} beat it (median)"
    )


def rivals(op: Conv1x1, rng: random.Random) -> list[Conv1x1]:
    """Uniform draws from the valid tunings of MIOpen's eight parameters."""
    found: list[Conv1x1] = []
    while len(found) < RIVALS:
        try:
            rival = attrs.evolve(op, tuning=[rng.choice(values) for values in list(CHOICES.values())[:8]])
            rival.validate(rows.TARGET)
        except BuildError:
            continue
        if rival != op and rival not in found:
            found.append(rival)
    return found


def defaults(sample: list[Row], options: Namespace) -> None:
    ops = [op for row in sample for op in (row.op, attrs.evolve(row.op, tuning=None))]
    amd, default = workloads.predicted_ms(workloads.measure(ops, options)).reshape(-1, 2).T
    ratios = default / amd
    print(
        f"The default tuning is predicted to take {np.exp(np.log(ratios).mean()):.3f} × the time of AMD's "
        f"(geometric mean of {len(sample)} rows; from {ratios.min():.2f} to {ratios.max():.2f}, "
        f"above 1.1 in {(ratios > 1.1).sum()})"
    )


def main() -> None:
    parser = workloads.parser(__doc__)
    parser.add_argument("--rows", type=int, default=1400, help="for the miss of the measured time")
    parser.add_argument("--problems", type=int, default=40, help="for the rank of AMD's tuning")
    parser.add_argument("--defaults", type=int, default=300, help="for the default tuning against AMD's")
    options = parser.parse_args()
    _, held_out = rows.split(rows.read(options.timings))
    for report, count in ((misses, options.rows), (ranking, options.problems), (defaults, options.defaults)):
        if count:
            report(held_out[:count], options)


if __name__ == "__main__":
    main()
