"""The meaning of every instruction that only computes, apart from fetch, EXEC, scheduling and checks."""

from gcnpy.emulator.semantics.operation import Mode, Operation

__all__ = ["Mode", "Operation"]
