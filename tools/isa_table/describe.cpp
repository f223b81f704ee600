// Disassembles one hexadecimal word a line for the processor in argv[1], and prints what LLVM knows of it:
// size, text, number of results, properties, implicit reads and implicit writes, separated by tabs.
// A word that is no instruction gives an empty line.

#include <iostream>

#include "llvm/ADT/StringExtras.h"
#include "llvm/MC/MCAsmInfo.h"
#include "llvm/MC/MCContext.h"
#include "llvm/MC/MCDisassembler/MCDisassembler.h"
#include "llvm/MC/MCInst.h"
#include "llvm/MC/MCInstPrinter.h"
#include "llvm/MC/MCInstrInfo.h"
#include "llvm/MC/MCRegisterInfo.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/MCTargetOptions.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"

using namespace llvm;

constexpr uint64_t TRANS = 1 << 16;  // SIInstrFlags::TRANS, in SIDefines.h

int main(int, char **argv) {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUDisassembler();
  Triple triple("amdgcn-amd-amdhsa");
  std::string error, line;
  const Target *target = TargetRegistry::lookupTarget(triple, error);
  auto *registers = target->createMCRegInfo(triple);
  auto *syntax = target->createMCAsmInfo(*registers, triple, MCTargetOptions());
  auto *subtarget = target->createMCSubtargetInfo(triple, argv[1], "");
  auto *instructions = target->createMCInstrInfo();
  MCContext context(triple, syntax, registers, subtarget);
  auto *disassembler = target->createMCDisassembler(*subtarget, context);
  auto *printer = target->createMCInstPrinter(triple, 0, *syntax, *instructions, *registers);

  while (std::getline(std::cin, line)) {
    MCInst inst;
    uint64_t size;
    std::string bytes = fromHex(line), text;
    if (disassembler->getInstruction(inst, size, arrayRefFromStringRef(bytes), 0, nulls())) {
      raw_string_ostream stream(text);
      printer->printInst(&inst, 0, "", *subtarget, stream);
      const MCInstrDesc &desc = instructions->get(inst.getOpcode());
      outs() << size << '\t' << StringRef(text).trim() << '\t' << desc.getNumDefs() << '\t';
      for (unsigned i = 0; i < desc.getNumOperands(); ++i) {
        if (desc.getOperandConstraint(i, MCOI::TIED_TO) >= 0) outs() << "tied ";
        if (desc.getOperandConstraint(i, MCOI::EARLY_CLOBBER) >= 0) outs() << "early_clobber ";
      }
      if (desc.mayLoad()) outs() << "load ";
      if (desc.mayStore()) outs() << "store ";
      if (desc.TSFlags & TRANS) outs() << "trans ";
      outs() << '\t';
      for (MCPhysReg reg : desc.implicit_uses()) outs() << registers->getName(reg) << ' ';
      outs() << '\t';
      for (MCPhysReg reg : desc.implicit_defs()) outs() << registers->getName(reg) << ' ';
    }
    outs() << '\n';
  }
}
