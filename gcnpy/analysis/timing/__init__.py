"""Predicting the time of a launch from its program and its grid.

`walk` follows a sample of waves through the code, computing addresses and conditions but no data. `workload`
boils that down to cycles, bytes and waits, and `model` turns those into a time with a few fitted constants.
"""

from gcnpy.analysis.timing.launches import estimate
from gcnpy.analysis.timing.model import Estimate

__all__ = ["Estimate", "estimate"]
