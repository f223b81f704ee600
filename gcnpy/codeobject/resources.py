"""What a kernel takes from a compute unit."""

import attrs

from gcnpy.isa.targets import Target, waves_on_fullest_simd


@attrs.frozen
class Resources:
    """Registers are those used, before rounding to the hardware's granule."""

    vgprs: int
    sgprs: int
    """Without the reserved ones: VCC, the XNACK mask and flat scratch."""
    agprs: int
    lds_bytes: int
    scratch_bytes: int
    waves_per_simd: int

    def __str__(self) -> str:
        agprs = f", {self.agprs} AGPRs" if self.agprs else ""
        return (
            f"{self.vgprs} VGPRs{agprs}, {self.sgprs} SGPRs, {self.lds_bytes} bytes of LDS, "
            f"{self.scratch_bytes} of scratch, {self.waves_per_simd} waves per SIMD"
        )


def waves_per_simd(target: Target, threads: int, vgprs: int, sgprs: int, lds_bytes: int, agprs: int) -> int:
    """Waves on the fullest SIMD, when the compute unit holds all the workgroups that it can."""
    return waves_on_fullest_simd(target.groups_per_cu(threads, vgprs, sgprs, lds_bytes, agprs), threads)
