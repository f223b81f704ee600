"""Runs code objects on the CPU, more strictly than a GPU does. `gcnpy.Emulator` is the way in."""
