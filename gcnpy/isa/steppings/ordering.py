"""Cache controls that order global memory across the whole GPU (LLVM's AMDGPUUsage, agent scope)."""

from typing import ClassVar

from gcnpy.isa.steppings.emitter import Wrapper


class GlcOrdering(Wrapper):
    """Up to gfx90a: the L1 writes through, so a release only waits."""

    needs = "buffer_wbinvl1_vol"
    returning: ClassVar[dict[str, bool]] = {"glc": True}
    """Modifiers of an atomic that gives the old value."""
    coherent_load: ClassVar[dict[str, bool]] = {"glc": True}
    coherent_store: ClassVar[dict[str, bool]] = {}

    def release(self) -> None:
        self.emit("s_waitcnt", vmcnt=0)

    def acquire(self) -> None:
        self.emit("s_waitcnt", vmcnt=0)
        self.emit("buffer_wbinvl1_vol")


class ScopedOrdering(GlcOrdering):
    """gfx942: there are several L2 caches, and scope bits say how far an access goes."""

    needs = "buffer_inv"
    returning: ClassVar[dict[str, bool]] = {"sc0": True}
    coherent_load: ClassVar[dict[str, bool]] = {"sc1": True}
    coherent_store: ClassVar[dict[str, bool]] = {"sc1": True}

    def release(self) -> None:
        self.emit("buffer_wbl2", sc1=True)
        self.emit("s_waitcnt", vmcnt=0)

    def acquire(self) -> None:
        self.emit("s_waitcnt", vmcnt=0)
        self.emit("buffer_inv", sc1=True)
