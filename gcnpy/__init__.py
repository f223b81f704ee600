"""A Python-embedded assembler for AMD GCN GPUs, with a strict CPU emulator."""

from gcnpy.errors import BuildError, GcnError, KernelFault, LaunchError

__all__ = ["BuildError", "GcnError", "KernelFault", "LaunchError"]
