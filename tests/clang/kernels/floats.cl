#include "common.h"

VECTOR(half, 2);
VECTOR(float, 2);
#define FMA __builtin_elementwise_fma

EACH(float_arithmetic, float, float,
     PUT(x * y - z);
     PUT(FMA(-x, __builtin_fabsf(y), z));
     PUT(__builtin_ldexpf(x, (int)i - 128));
     PUT(__builtin_fminf(x, y) + 0.0f))
EACH(float_divide, float, float, PUT(x / y); PUT(1 / z))
EACH(float_root, float, float, PUT(__builtin_sqrtf(x)))

EACH(float_whole, float, float,
     PUT(__builtin_floorf(x));
     PUT(__builtin_ceilf(y));
     PUT(__builtin_rintf(z));
     PUT(__builtin_roundf(x)))

EACH(float_compare, uint, float,
     PUT((x < y) | (x >= z) << 1 | !(x > y) << 2 | (x != z) << 3 | __builtin_isunordered(x, y) << 4);
     PUT(__builtin_isinf(x) | __builtin_isnormal(y) << 1 | __builtin_issubnormal(z) << 2))

EACH(float_pairs, float2, float2,
     PUT(x * y.yx - z);
     PUT(FMA(x.xx, y, (float2)(2.0f)));
     PUT((float2)(x.y, z.x)))

EACH(double_arithmetic, double, double,
     PUT(x * y - z);
     PUT(FMA(x, y, z));
     PUT(FMA(x, y, -(x * y)));
     PUT(__builtin_trunc(x) + 0.1))
EACH(double_divide, double, double, PUT(x / y))
EACH(double_root, double, double, PUT(__builtin_sqrt(x)))

EACH(half_arithmetic, half, half,
     PUT(x * y - z);
     PUT(FMA(x, y, z));
     PUT(x / y);
     PUT(x < y ? z : -z))

EACH(half_pairs, half2, half2,
     PUT(x * y.yx + (half2)(1.0h));
     PUT(FMA(x, -y, z.xx));
     PUT((half2)(x.y + y.x, z.x)))

EACH(mixed_precision, float, half2,
     PUT(FMA((float)x.x, (float)y.y, (float)z.x * 3));
     PUT(FMA((float)x.y, -(float)y.x, 1.0f));
     PUT((half)FMA((float)x.x, (float)y.x, 0.1f)))

EACH(narrow_floats, double, double, PUT((float)x); PUT((half)(float)y); PUT((half)z))

EACH(integers_to_floats, double, long,
     PUT((float)x);
     PUT((double)(ulong)y);
     PUT((float)(uint)z);
     PUT((float)(uchar)(z >> 8)))

EACH(floats_to_integers, long, double, PUT((long)x); PUT((ulong)(float)y); PUT((int)(float)z))
