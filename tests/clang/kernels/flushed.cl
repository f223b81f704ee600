// Built with f32 denormals flushed: clang then picks v_mad, and switches the mode around a division.
#include "common.h"

EACH(flushed_arithmetic, float, float, PUT(x * y + z); PUT(x * 0.75f - 100.0f); PUT(x - y))
EACH(flushed_divide, float, float, PUT(x / y))
