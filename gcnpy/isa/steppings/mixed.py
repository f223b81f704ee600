"""a·b + c in f32, where each source and the result may be an f16."""

from typing import ClassVar

from gcnpy.isa.operands import Imm, Reg
from gcnpy.isa.steppings.emitter import SDWA_SELECT, Emitter, Half, Src, Wrapper, in_file, to_register

MixSrc = Src | Half


def widen(emitter: Emitter, src: MixSrc) -> Src:
    if not isinstance(src, Half):
        return src
    if not src.high:
        return emitter.emit("v_cvt_f32_f16", src.reg)
    if src.reg.file == "s":
        return emitter.emit("v_cvt_f32_f16", emitter.emit("s_lshr_b32", src.reg, 16))
    return emitter.emit("v_cvt_f32_f16", src.reg, src0_sel="WORD_1")


def accumulates_in_place(a: Src, b: Src, c: Src, out: Reg | None) -> bool:
    """Whether the short, two-source form of a multiply-add applies."""
    return out == c and (in_file(a, "v") or in_file(b, "v"))


class ConvertingMix(Wrapper):
    """gfx8: convert, then multiply and add with two roundings."""

    needs = "v_mac_f32"

    def mix(self, a: MixSrc, b: MixSrc, c: MixSrc, out: Reg | Half) -> None:
        sources = [widen(self.emitter, src) for src in (a, b, c)]
        if not isinstance(out, Half):
            self.single(*sources, out=out)
            return
        result = self.single(*sources, out=None)
        if out.shared:
            select = SDWA_SELECT[16 * out.high, 16]
            self.emit("v_cvt_f16_f32", result, out=out.reg, dst_sel=select, dst_unused="UNUSED_PRESERVE")
        else:
            self.emit("v_cvt_f16_f32", result, out=out.reg)

    def single(self, a: Src, b: Src, c: Src, *, out: Reg | None) -> Reg:
        """The multiply-add of three f32 values."""
        # v_mad flushes denormals whatever the mode, so it serves only kernels that flush.
        if self.emitter.flush_denormals:
            if accumulates_in_place(a, b, c, out):
                return self.emit("v_mac_f32", a, b, out=out)
            return self.emit("v_mad_f32", a, b, c, out=out)
        return self.emit("v_add_f32", self.emit("v_mul_f32", a, b), c, out=out)


class UnfusedMix(ConvertingMix):
    """gfx900: `mad_mix` rounds the product, and flushes f32 denormals in every mode."""

    needs = "v_mad_mix_f32"
    stem: ClassVar[str] = "v_mad_mix"

    def mix(self, a: MixSrc, b: MixSrc, c: MixSrc, out: Reg | Half) -> None:
        sources = (a, b, c)
        if not any(isinstance(operand, Half) for operand in (*sources, out)):
            super().mix(a, b, c, out)
            return
        suffix = ("hi_f16" if out.high else "lo_f16") if isinstance(out, Half) else "_f32"
        self.emit(
            self.stem + suffix,
            *map(self._operand, sources),
            out=out.reg if isinstance(out, Half) else out,
            op_sel=tuple(int(isinstance(src, Half) and src.high) for src in sources),
            op_sel_hi=tuple(int(isinstance(src, Half)) for src in sources),
        )

    def _operand(self, src: MixSrc) -> Src:
        # The assembler takes these constants for f16, and only zero has the same bits in both types.
        if isinstance(src, Imm):
            return to_register(self.emitter, src) if src.bits else src
        return src.reg if isinstance(src, Half) else src


class FusedMix(UnfusedMix):
    """gfx906 and later: `fma_mix` rounds once."""

    needs = "v_fma_mix_f32"
    stem = "v_fma_mix"

    def single(self, a: Src, b: Src, c: Src, *, out: Reg | None) -> Reg:
        if accumulates_in_place(a, b, c, out):
            return self.emit("v_fmac_f32", a, b, out=out)
        return self.emit("v_fma_f32", a, b, c, out=out)
