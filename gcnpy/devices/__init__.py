"""Where programs run: the emulator, or a GPU through HIP."""
