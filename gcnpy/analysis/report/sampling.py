"""Running enough of a launch to profile it, and no more."""

import contextlib
import math
from collections.abc import Callable

import attrs
import numpy as np

from gcnpy.codeobject.program import Program
from gcnpy.devices.device import Device
from gcnpy.devices.emulator import EmulatedRun, Emulator
from gcnpy.devices.launch import Launch
from gcnpy.errors import KernelFault, LaunchError
from gcnpy.isa.gpus import Gpu
from gcnpy.isa.targets import waves_in

SAMPLED_WAVES = 32
MOST_STEPS = 30_000
"""Of one wave."""
MOST_INSTRUCTIONS = 1_500_000
"""Of all waves together, which counts where a launch cannot be sampled."""
MATRIX_SLOWDOWN = 6
"""Roughly how much longer the emulator takes over the instructions of a loop that feeds the matrix cores."""


@attrs.define
class Trial:
    """What became of a launch. Each field is filled in as the launch gets that far."""

    launch: Launch | None = None
    workgroups: int = 0
    """How many were to run."""
    run: EmulatedRun | None = None
    cut_at: int | None = None
    """The limit on a wave's instructions, if one reached it."""
    error: Exception | None = None


def try_out(program: Program, call: Callable[[Device], object], gpu: Gpu, whole: bool, seed: int) -> Trial:
    """Profile the first launch of `program` that `call` makes. A failure is recorded, and not raised."""
    device = _Sampler(program, gpu, whole, seed)
    try:
        with contextlib.suppress(_Seen):
            call(device)
            raise LaunchError(f"the Op's call never launched {program.name} on the device that it was given")
    except Exception as error:  # An Op's call is the user's code.
        device.trial.error = error
    return device.trial


class _Seen(BaseException):
    """Ends an Op's call at its launch, since a sample leaves no results worth returning."""


class _Sampler(Emulator):
    def __init__(self, program: Program, gpu: Gpu, whole: bool, seed: int) -> None:
        super().__init__(program.target, gpu=gpu.name)
        self.trial = Trial()
        self._program, self._whole, self._rng = program, whole, np.random.default_rng(seed)

    def _run(self, launch: Launch) -> EmulatedRun:
        if (launch.program.name, launch.program.image) != (self._program.name, self._program.image):
            return super()._run(launch)
        trial, total = self.trial, math.prod(launch.grid)
        trial.launch, trial.workgroups = launch, total
        self._options = attrs.evolve(self._options, profile=True)
        if not self._whole:
            self._economise(launch)
        try:
            trial.run = super()._run(launch)
        except KernelFault as fault:
            if self._whole or fault.kind != "step-limit":
                raise
            trial.run, trial.cut_at = self.last_run, self._options.max_steps
        raise _Seen

    def _economise(self, launch: Launch) -> None:
        trial, waves_per_group = self.trial, waves_in(math.prod(launch.block))
        wanted = SAMPLED_WAVES // waves_per_group
        if trial.workgroups > wanted and not launch.cooperative:
            # At random, since an even stride can keep to one edge of a grid.
            chosen = self._rng.choice(trial.workgroups, wanted, replace=False).tolist()
            self._options, trial.workgroups = attrs.evolve(self._options, workgroups=tuple(chosen)), wanted
        steps = min(MOST_STEPS, MOST_INSTRUCTIONS // (trial.workgroups * waves_per_group))
        if any(inst.form.unit == "mfma" for inst in launch.program.instructions):
            steps //= MATRIX_SLOWDOWN
        self._options = attrs.evolve(self._options, max_steps=max(steps, 1))
