"""`Op`: a kernel together with its problem."""

import abc
from collections.abc import Iterable
from typing import Any, Self

import attrs
import numpy as np
from numpy.typing import ArrayLike, NDArray

from gcnpy.codeobject.program import Program
from gcnpy.devices.device import Device
from gcnpy.isa.targets import Target


class Op(abc.ABC):
    """All that the command line, the tuner and the test helpers know of a kernel.

    A subclass is a frozen attrs class, whose fields are the problem and its tuning: one Op, one program.
    """

    def validate(self, target: str | Target) -> None:  # noqa: B027 (most problems suit every target)
        """Raise a `BuildError` that names the broken rule if this cannot be built, without assembling."""

    @abc.abstractmethod
    def build(self, target: str | Target) -> Program: ...

    @abc.abstractmethod
    def grid(self, target: str | Target) -> int | tuple[int, ...]:
        """The workgroups to launch."""

    @abc.abstractmethod
    def __call__(self, *inputs: Any, device: Device | None = None, **options: Any) -> Any:
        """Run on a device, by default `default_device()`. Gives an array or a tuple of them."""

    @abc.abstractmethod
    def reference(self, *inputs: Any, **options: Any) -> Any:
        """What the call should give, computed with NumPy."""

    def tolerance(self, *inputs: Any, **options: Any) -> ArrayLike | tuple[ArrayLike, ...]:
        """The largest absolute error allowed: a number or an array, or a tuple with one for each result."""
        return 0

    @abc.abstractmethod
    def sample(self, rng: np.random.Generator) -> tuple[NDArray[Any], ...]:
        """Random inputs for the call."""

    def candidates(self, target: str | Target) -> Iterable[Self]:
        """The same problem under each tuning that is worth trying."""
        return [self]

    def parameters(self) -> dict[str, Any]:
        """The fields by name."""
        return attrs.asdict(self, recurse=False)  # type: ignore[arg-type]
