"""`BatchNorm`: its fields, its call and its reference."""

import itertools
from collections.abc import Iterator
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import NDArray

from gcnpy import Device, Program, Target, as_target, f16, f32, kernel
from gcnpy.kernels.batchnorm import accuracy, layout
from gcnpy.kernels.batchnorm.kernel import RECORD, batchnorm
from gcnpy.kernels.batchnorm.layout import Layout, Shape
from gcnpy.kernels.common import LANES, Array, Call, LibraryOp, ceil_div, choice, integer, require

_DTYPES = {"f16": np.float16, "f32": np.float32}
_MAX_CHANNELS = 2**22 - 1
"""A grid has fewer than 2³² threads along an axis."""
_MAX_VALUES = 2**30
"""A channel's vectors are numbered in 32 bits, with room for a last round that overruns."""


@attrs.frozen(kw_only=True)
class BatchNorm(LibraryOp):
    """Spatial batch normalisation of an NCHW tensor, forward training."""

    n: int = integer()
    c: int = integer(most=_MAX_CHANNELS)
    h: int = integer()
    w: int = integer()
    dtype: str = choice(_DTYPES, "f32")
    groups_per_channel: int | None = integer(None, most=layout.MAX_GROUPS)
    """Above one, the workgroups meet at a grid barrier, and the launch is cooperative."""
    block: int | None = integer(None, least=LANES, most=1024)
    loads: int | None = integer(None, most=layout.MAX_LOADS)
    """The most vectors that a thread holds at once. A channel that needs more is read twice."""

    def __attrs_post_init__(self) -> None:
        values = self._shape.values
        require(values > 1, "one value per channel has no variance; n · h · w must be at least 2")
        require(values <= _MAX_VALUES, f"n · h · w is {values}, and a channel holds at most 2³⁰ values")
        require((self.block or 0) % LANES == 0, f"block must be a multiple of {LANES}, not {self.block}")

    def validate(self, target: str | Target) -> None:
        target = as_target(target)
        chosen = self._layout(target)
        require(
            chosen.groups == 1 or target.cooperative,
            f"{target} has no cooperative launch, so groups_per_channel must be 1, not {chosen.groups}",
        )
        require(
            chosen.groups_per_cu(target) > 0,
            f"a block of {chosen.block} with {chosen.loads} loads may take {chosen.vgprs} VGPRs, "
            f"which do not fit a compute unit of {target}; lower block or loads",
        )

    def _generate(self, target: Target) -> Program:
        chosen = self._layout(target)
        element = f16 if self.dtype == "f16" else f32
        return kernel(batchnorm, block=chosen.block).build(target, dtype=element, layout=chosen)

    def grid(self, target: str | Target) -> tuple[int, int]:
        return self.c, self._layout(as_target(target)).groups

    def __call__(
        self,
        x: Any,
        scale: Any,
        bias: Any,
        running_mean: Any = None,
        running_var: Any = None,
        momentum: float = 0.1,
        eps: float = 1e-5,
        *,
        save: bool = True,
        device: Device | None = None,
    ) -> Any:
        """y, the mean and the inverse standard deviation; or y alone, without `save`.

        Running statistics, if given, are updated in place.
        """
        call, each = Call(self, device), (self.c,)
        x = call.input("x", x, self._tensor, _DTYPES[self.dtype])
        affine = call.input("scale", scale, each, np.float32), call.input("bias", bias, each, np.float32)
        running = self._running(call, running_mean, running_var)
        numbers = call.number("momentum", momentum, 0, 1), call.number("eps", eps, 0, 1e38)

        y = call.output(x.shape, x.dtype)
        saved = [call.output(each, np.float32) if save else None for _ in range(2)]
        call.launch(x, y, *affine, *saved, *running, *self._workspace(call), *numbers)
        results = tuple(call.result(output) for output in (y, *saved) if output is not None)
        return results if save else results[0]

    def reference(
        self,
        x: NDArray[Any],
        scale: NDArray[Any],
        bias: NDArray[Any],
        running_mean: object = None,
        running_var: object = None,
        momentum: float = 0.1,
        eps: float = 1e-5,
        *,
        save: bool = True,
    ) -> Any:
        """The call's results in float64. It leaves the running statistics alone."""
        results = accuracy.exact(x, scale, bias, eps)
        return results if save else results[0]

    def tolerance(
        self,
        x: NDArray[Any],
        scale: NDArray[Any],
        bias: NDArray[Any],
        running_mean: object = None,
        running_var: object = None,
        momentum: float = 0.1,
        eps: float = 1e-5,
        *,
        save: bool = True,
    ) -> Any:
        """Bounds that hold on every target, so they take the longest sums that any default has."""
        shape = self._shape
        loads = min(self.loads or layout.MAX_LOADS, ceil_div(shape.vectors, self.block or LANES))
        least_round = (self.block or layout.SPLIT_BLOCK) * (self.loads or layout.USUAL_LOADS // 2)
        rounds = ceil_div(shape.vectors, least_round)
        results = accuracy.bounds(x, scale, bias, eps, loads * shape.width, rounds)
        return results if save else results[0]

    def sample(self, rng: np.random.Generator) -> tuple[NDArray[Any], ...]:
        means, deviations = rng.uniform(-4, 4, (self.c, 1, 1)), rng.uniform(0.5, 2, (self.c, 1, 1))
        x = rng.standard_normal(self._tensor, np.float32)
        x *= deviations
        x += means
        scale, bias = rng.uniform(-2, 2, (2, self.c)).astype(np.float32)
        return x.astype(_DTYPES[self.dtype], copy=False), scale, bias

    def candidates(self, target: str | Target) -> Iterator[Self]:
        target, shape = as_target(target), self._shape
        default = layout.choose(shape, target, None, None, None)
        splits = sorted({default.groups, 1, 2, 4, 8, 16, 32, 64})
        tunings = itertools.product(splits, (64, 128, 256, 512, 1024), (None, 2, 4, 8))
        for one in dict.fromkeys([default, *(layout.choose(shape, target, *tuning) for tuning in tunings)]):
            if one.is_resident(target) and one.threads - LANES < shape.vectors:
                yield attrs.evolve(self, groups_per_channel=one.groups, block=one.block, loads=one.loads)

    @property
    def _tensor(self) -> tuple[int, int, int, int]:
        return self.n, self.c, self.h, self.w

    @property
    def _shape(self) -> Shape:
        return Shape(self.n, self.c, self.h * self.w, self.dtype)

    def _layout(self, target: Target) -> Layout:
        return layout.choose(self._shape, target, self.groups_per_channel, self.block, self.loads)

    def _running(self, call: Call, mean: Any, variance: Any) -> tuple[Array | None, Array | None]:
        if mean is None and variance is None:
            return None, None
        if mean is None or variance is None or mean is variance:
            raise call.refusal("running_mean and running_var must be two arrays, or both None")
        return (
            call.input("running_mean", mean, (self.c,), np.float32),
            call.input("running_var", variance, (self.c,), np.float32),
        )

    def _workspace(self, call: Call) -> tuple[Array | None, Array | None]:
        """The workgroups' partial statistics, and a barrier for each channel."""
        groups = self._layout(call.device.target).groups
        if groups == 1:
            return None, None
        room = call.device.resident_workgroups(self.build(call.device.target))
        if self.c * groups > room:
            raise call.refusal(
                f"all c · groups_per_channel = {self.c * groups} workgroups must be resident at once, and "
                f"{call.device.name} holds {room}; lower groups_per_channel"
            )
        return call.output((self.c, groups, RECORD), np.float32), np.zeros((self.c, 2), np.uint32)
