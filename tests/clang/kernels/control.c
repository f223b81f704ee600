// Plain C, so every pointer is generic.
#include "common.h"

#define CALLED static __attribute__((noinline))
VECTOR(uint, 16);

EACH(common_divisor, uint, uint,
     while (x != y) { if (x > y) x -= y; else y -= x; }
     PUT(x))

EACH(leave_loops_early, uint, uint,
     uint total = 0;
     for (uint a = 0; a < x; a++) {
       if (a == y) continue;
       for (uint b = 0; b < 2; b++) {
         if (a + b == z) goto done;
         total += a * 10 + b + 1;
       }
     }
     done: PUT(total))

EACH(choose_by_switch, uint, uint,
     switch (x % 8) {
     case 0: y += z;
     case 1: y *= 3; break;
     case 2: return;
     case 5: y = z; break;
     default: y = ~y;
     }
     PUT(y))

EACH(private_array, uint, uint,
     uint counts[40] = {0};
     counts[x % 40] += y;
     counts[y % 40] += z;
     PUT(counts[z % 40] + counts[x % 40]))

EACH(private_bytes, int, uint,
     volatile union { uint words[2]; signed char bytes[8]; ushort halves[4]; } u;
     u.words[0] = x, u.words[1] = y;
     u.bytes[z & 7] = z >> 8;
     PUT(u.bytes[y & 7] + u.halves[x & 3]))

// A uniform index into registers: movrel on gfx803, and the GPR index mode later.
KERNEL index_registers(uint16 *out, const uint16 *in, uint from, uint to) {
  uint16 values = in[THREAD];
  values[to] = values[from] + 1;
  out[THREAD] = values;
}

static const ushort primes[] = {2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53};
static const char *const words[] = {"wave", "lane", "group", "grid"};
EACH(constant_data, uint, uint, PUT(primes[x % 16] * primes[GROUP]); PUT(words[y % 4][z % 4]))

typedef struct { uint low, high; double scale; } Record;
CALLED Record order(uint a, uint b) { return (Record){MIN(a, b), MAX(a, b), 0.5}; }
CALLED void bump(uint *where, uint by) { *where += by; }
EACH(call_functions, uint, uint,
     Record record = order(x, y);
     if (z & 1) bump(&record.low, z);
     bump(out, 7);
     PUT(*out + record.low + (uint)(record.high * record.scale)))

CALLED uint depth_sum(uint n, uint x) { return n ? depth_sum(n - 1, x * 3) * 5 ^ x : 1; }
EACH(recurse, uint, uint, PUT(depth_sum(x % 4, y)))

CALLED uint twice(uint x) { return 2 * x; }
CALLED uint invert(uint x) { return ~x; }
EACH(call_through_pointer, uint, uint, PUT((x & 1 ? twice : invert)(y)))

typedef struct { char small; double large; short middle[3]; } Mixed;
KERNEL mixed_arguments(double *out, char a, Mixed b, ushort c, float d) {
  out[THREAD] = a + b.small + b.large + b.middle[THREAD % 3] + c + d;
}

EACH(variable_length_array, uint, uint,
     volatile uint values[GROUP + 2];
     values[0] = x, values[GROUP + 1] = y;
     PUT(values[z & 1 ? 0 : GROUP + 1]))

uint mailbox[N] = {[7] = 5};
EACH(global_variable, uint, uint,
     volatile uint *box = &mailbox[i];
     uint before = *box;
     *box = x;
     PUT(*box + before);
     *box = before)

// The clobbers leave no register for what is live across them, so it is spilled.
#define TEN(file, tens) file #tens "0", file #tens "1", file #tens "2", file #tens "3", file #tens "4", \
                        file #tens "5", file #tens "6", file #tens "7", file #tens "8", file #tens "9"
__attribute__((amdgpu_num_vgpr(40)))
KERNEL spill_registers(uint16 *out, const uint16 *in) {
  uint16 values = *(const volatile uint16 *)&in[THREAD];
  __asm__ volatile("" ::: "v5", "v6", "v7", "v8", "v9", TEN("v", 1), TEN("v", 2), TEN("v", 3));
  out[THREAD] = values.sfedcba9876543210;
}
