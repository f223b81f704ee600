"""The calibration scripts, on made-up timings."""

import itertools

import attrs
import pytest

from gcnpy.analysis.timing.model import Constants
from gcnpy.analysis.timing.timeline import Need, Timeline, Wait
from gcnpy.analysis.timing.workload import Workload
from tools.timing import rows, workloads


def test_the_two_sides_share_no_image_size_and_no_channels(tmp_path):
    lines = ["dtype,direction,n,c,k,h,w,tuning,ms,best_ms"]
    for c, k, size in itertools.product((8, 16, 24, 32), (8, 16, 24, 32), (7, 14, 28, 56)):
        lines.append(f"f32,forward,1,{c},{k},{size},{size},1-8-1-64-1-2-1-1,0.5,0.5")
    (tmp_path / "t.csv").write_text("\r\n".join(lines), encoding="utf-8-sig")
    fitted, held_out = rows.split(rows.read(tmp_path / "t.csv"))
    assert len(fitted) + len(held_out) == 32
    assert min(len(fitted), len(held_out)) > 0
    for a, b in itertools.product(fitted, held_out):
        assert a.h != b.h
        assert {a.c, a.k} != {b.c, b.k}


def test_the_fit_recovers_the_constants_behind_its_timings():
    pytest.importorskip("scipy")
    from tools.timing.fit import fit

    work = [
        Workload(
            groups=groups,
            waves_per_group=4,
            groups_per_cu=4,
            instructions=0,
            busy={"valu": groups * valu, "mfma": 0, "salu": 0, "lds": 0, "vmem": 0},
            misaligned=groups * odd,
            timelines=(Timeline(valu / 4, [Wait(5, (Need(unit, 0, 0, 8),))]),),
            l2_bytes=groups * l2,
            memory_bytes=groups * memory,
            assumptions=(),
        )
        for unit, groups, valu, odd, l2, memory in itertools.product(
            ("vmem", "smem"), (1, 900), (1e3, 4e4), (0, 300), (0, 2e5), (0, 1e5)
        )
    ]
    truth = Constants(5, 0.8, 0.7, 20, 700, 50, 30, 2.5)
    found = fit(work, list(workloads.predicted_ms(work, truth)))
    assert attrs.astuple(found) == pytest.approx(attrs.astuple(truth), rel=0.02)
