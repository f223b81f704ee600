#include "common.h"

VECTOR(short, 2);
VECTOR(ushort, 2);
VECTOR(uchar, 4);

EACH(divide_u32, uint, uint, PUT(x / y); PUT(x % y); PUT(z / 7))
EACH(divide_i32, int, int, PUT(x / y); PUT(x % y); PUT(z / -10))
EACH(divide_u64, ulong, ulong, PUT(x / y); PUT(z % 1000003))
EACH(divide_i64, long, long, PUT(x % y))
EACH(divide_i16, short, short, PUT(x / y); PUT(x % y))

// Uniform operands keep the whole division on the scalar unit, as far as it can go.
KERNEL divide_uniform(global ulong *out, global const ulong *in) {
  ulong x = in[GROUP], y = in[N + GROUP];
  out[GROUP] = x / y + (uint)x % ((uint)y | 1);
}

EACH(wide_arithmetic, ulong, ulong,
     PUT(x * y + z);
     PUT(x - y);
     PUT(x << (z & 63) ^ (ulong)((long)y >> (z & 63)));
     PUT((long)(int)x * (int)y + z);
     PUT(MIN((long)x, (long)y) + (x < z)))

EACH(count_bits, uint, uint,
     PUT(__builtin_popcount(x) + y);
     PUT(x ? __builtin_clz(x) : 32);
     PUT(__builtin_ctzl((ulong)x << 32 | y | 1ul << 63));
     PUT(__builtin_bitreverse32(x)))

EACH(move_bits, uint, uint,
     PUT(__builtin_bswap32(x));
     PUT(__builtin_rotateright32(x, y));
     PUT(x & y | ~x & z);
     PUT((int)(x << 7) >> 19);
     PUT((x >> 8 & 255) * (y >> 16) + (z & 0xffffff) * (y & 0xffffff)))

EACH(saturate, int, int,
     PUT(__builtin_elementwise_add_sat(x, y));
     PUT(__builtin_elementwise_sub_sat((uint)x, (uint)y));
     PUT(MIN(MAX(x, -100), 1000));
     PUT(MAX(MAX(x, y), z)))

EACH(shorts, ushort, ushort,
     PUT(x * y + z);
     PUT((short)x >> (y & 15));
     PUT(MIN((short)x, (short)y) - z))

EACH(short_pairs, short2, short2,
     PUT(x * y + z);
     PUT(MAX(x, y.yx) - (short2)(1, -2));
     PUT(x >> (y & (short)15));
     PUT(__builtin_elementwise_sub_sat(x, z)))

EACH(byte_vectors, uchar4, uchar4,
     PUT(x + y.wzyx);
     PUT((uchar4)(x.z, y.x, z.w, x.y)))
