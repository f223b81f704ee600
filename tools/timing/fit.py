"""Fits the timing model's constants to AMD's timings. See docs/tuning.md."""

import json

import attrs
import numpy as np
from scipy.optimize import least_squares

from gcnpy.analysis.timing.model import FITTED_FILE, Constants
from gcnpy.analysis.timing.workload import Workload
from tools.timing import rows, workloads

# Where the search starts, and the range in which each constant still means what its name says.
START = Constants(4, 0.9, 0.8, 32, 500, 20, 16, 3)
LEAST = Constants(1, 0.5, 0.3, 8, 100, 1, 1, 1)
MOST = Constants(20, 1, 0.9, 64, 2000, 200, 128, 8)
OUTLIER = 0.1
"""Beyond this logarithmic miss, a row counts linearly: some may have been timed at another tuning."""


def fit(work: list[Workload], measured: list[float]) -> Constants:
    def misses(logarithms: np.ndarray) -> np.ndarray:
        return np.log(workloads.predicted_ms(work, Constants(*np.exp(logarithms).tolist())) / measured)

    start, *bounds = (np.log(attrs.astuple(constants)) for constants in (START, LEAST, MOST))
    best = least_squares(misses, start, bounds=bounds, loss="soft_l1", f_scale=OUTLIER, ftol=1e-5)
    return Constants(*(float(f"{value:.3g}") for value in np.exp(best.x)))


def main() -> None:
    parser = workloads.parser(__doc__)
    parser.add_argument("--rows", type=int, default=800)
    parser.add_argument("--write", action="store_true", help="make these the constants that gcnpy uses")
    options = parser.parse_args()
    sample = rows.split(rows.read(options.timings))[0][: options.rows]
    work, measured = workloads.measure([row.op for row in sample], options), [row.ms for row in sample]
    constants = fit(work, measured)
    text = json.dumps(attrs.asdict(constants), indent=2) + "\n"
    print(text + "fitted on", workloads.describe_misses(workloads.predicted_ms(work, constants), measured))
    if options.write:
        FITTED_FILE.write_text(text)


if __name__ == "__main__":
    main()
