"""A matrix product on the matrix cores."""

from gcnpy.kernels.gemm.op import Gemm

__all__ = ["Gemm"]
