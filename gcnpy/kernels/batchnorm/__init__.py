"""Spatial batch normalisation, forward training."""

from gcnpy.kernels.batchnorm.op import BatchNorm

__all__ = ["BatchNorm"]
