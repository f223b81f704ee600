"""The workloads of many Ops. They take far longer than the fit, so they can be kept in a file."""

import argparse
import pickle
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track

from gcnpy import Op
from gcnpy.analysis.timing.launches import choose_card, op_workload
from gcnpy.analysis.timing.model import FITTED, Constants, predict
from gcnpy.analysis.timing.workload import Workload
from tools.timing import rows

CARD, TARGET = choose_card(rows.GPU, None)


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("timings", type=Path, help="conv1x1_gfx906_timings.csv")
    parser.add_argument("--cache", type=Path, help="keeps the workloads; delete it when the code changes")
    parser.add_argument("--jobs", type=int, default=1)
    return parser


def measure(ops: Sequence[Op], options: argparse.Namespace) -> list[Workload]:
    cache = options.cache
    known = pickle.loads(cache.read_bytes()) if cache and cache.exists() else {}
    missing = [op for op in dict.fromkeys(ops) if op not in known]
    if missing:
        with ProcessPoolExecutor(options.jobs) as pool:
            found = track(pool.map(_one, missing), "walking", len(missing), console=Console(stderr=True))
            known.update(zip(missing, found, strict=True))
    if cache and missing:
        cache.write_bytes(pickle.dumps(known))
    return [known[op] for op in ops]


def _one(op: Op) -> Workload:
    return op_workload(op, CARD, TARGET)


def predicted_ms(workloads: Sequence[Workload], constants: Constants = FITTED) -> np.ndarray:
    return np.array([predict(workload, CARD, constants).ms for workload in workloads])


def describe_misses(predicted: np.ndarray, measured: Sequence[float]) -> str:
    median, ninetieth = np.percentile(abs(predicted / measured - 1), (50, 90))
    return f"{len(measured):5} rows: median miss {median:.1%}, 90th percentile {ninetieth:.1%}"
