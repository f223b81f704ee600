"""The 1×1 convolution."""

from gcnpy.kernels.conv1x1.op import Conv1x1

__all__ = ["Conv1x1"]
