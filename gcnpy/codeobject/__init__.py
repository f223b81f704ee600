"""Programs: argument layout, assembly text, running LLVM and reading the ELF."""
