#include "common.h"

VECTOR(uint, 4);
VECTOR(ushort, 2);
#define BARRIER()                                          \
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");   \
  __builtin_amdgcn_s_barrier();                            \
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")
#define ATOMIC(operation, where, value) __atomic_fetch_##operation(where, value, __ATOMIC_RELAXED)
#define DPP __builtin_amdgcn_update_dpp

KERNEL tree_sum(global uint *out, global const uint *in) {
  local uint sums[128];
  uint t = THREAD;
  sums[t] = in[GROUP * 128 + t];
  for (uint step = 64; step >= 16; step /= 2) {
    BARRIER();
    if (t < step) sums[t] += sums[t + step];
  }
  if (t < 16) out[GROUP * 16 + t] = sums[t];
}

KERNEL transpose_tile(global ushort *out, global const ushort *in) {
  local ushort tile[16][17];
  uint x = THREAD, y = __builtin_amdgcn_workitem_id_y();
  tile[y][x] = in[y * 16 + x];
  BARRIER();
  out[y * 16 + x] = tile[x][y];
}

KERNEL dynamic_lds(global uint4 *out, global const uint4 *in, local uint4 *first, local ulong *second) {
  local uchar fixed[100];
  uint t = THREAD;
  first[t] = in[t], second[t] = t * 0x100000001ul, fixed[t] = t;
  BARRIER();
  out[t] = first[99 - t] + (uint)(second[99 - t] >> 32) + fixed[99 - t];
}

// Each load fills half of a register, where the target has d16 loads.
KERNEL gather_halves(global ushort2 *out, global const ushort *in) {
  local ushort shared[64];
  uint t = THREAD;
  shared[t] = in[t];
  BARRIER();
  out[t] = (ushort2)(shared[t ^ 9], shared[63 - t]);
  out[64 + t] = (ushort2)(in[t / 2], in[t ^ 33]);
}

// Loads past the end of a buffer give zero.
KERNEL buffer_range(global uint *out, global uint *in) {
  __amdgpu_buffer_rsrc_t buffer = __builtin_amdgcn_make_buffer_rsrc(in, 0, 40 * 4, 0x20000);
  out[THREAD] = __builtin_amdgcn_raw_buffer_load_b32(buffer, THREAD * 4 + 8, 0, 0) + 1;
}

// One pointer reaches LDS, scratch or global memory, lane by lane.
KERNEL generic_pointer(global uint *out, global const uint *in) {
  local uint shared[64];
  uint t = THREAD, own = t * 2;
  shared[t] = t * 3;
  const uint *where = t % 3 == 0 ? (const uint *)&shared[t] : t % 3 == 1 ? (const uint *)&own : &in[t];
  out[t] = *(const volatile uint *)where;
}

KERNEL lds_histogram(global uint *out, global const uint *in) {
  local uint bins[16];
  uint t = THREAD, x = in[t];
  if (t < 16) bins[t] = 0;
  BARRIER();
  ATOMIC(add, &bins[x % 8], 1);
  ATOMIC(max, &bins[8 + x % 8], x);
  BARRIER();
  if (t < 16) out[t] = bins[t];
}

KERNEL global_atomics(global long *out, global const int *in) {
  int x = in[GROUP * 64 + THREAD];
  ATOMIC(add, &out[x & 3], x);
  ATOMIC(min, (global int *)&out[4 + (x & 1)], x);
  ATOMIC(xor, (global int *)&out[6 + (x & 1)], x);
}

// Whatever the order, the tickets are all different, so each slot is marked once.
KERNEL take_tickets(global uint *out) {
  if (THREAD % 4) out[1 + __atomic_fetch_add(out, 1, __ATOMIC_SEQ_CST)] += 1;
}

// A compare-and-swap loop on most targets. The sums are exact, so their order does not matter.
KERNEL float_atomics(global float *out, global const float *in) {
  uint i = GROUP * 64 + THREAD;
  ATOMIC(add, &out[i / 2 % 64], in[i]);
}

EACH(vote, ulong, uint,
     if (x & 1) {
       ulong mask = __builtin_amdgcn_ballot_w64(y > z);
       PUT(mask);
       PUT(__builtin_amdgcn_mbcnt_hi(mask >> 32, __builtin_amdgcn_mbcnt_lo(mask, 0)));
       PUT((uint)__builtin_amdgcn_readfirstlane(y));
     })

EACH(shuffle, int, int,
     PUT(__builtin_amdgcn_ds_bpermute(y * 4, x));
     PUT(__builtin_amdgcn_ds_permute((i * 5 + 3) * 4, x));
     PUT(__builtin_amdgcn_ds_swizzle(x, 0x141f));  // lane ^ 5
     PUT(__builtin_amdgcn_readlane(z, GROUP + 30)))

EACH(prefix_sum, int, int,
     x += DPP(0, x, 0x111, 15, 15, 0);  // row_shr:1
     x += DPP(0, x, 0x112, 15, 15, 1);
     x += DPP(0, x, 0x114, 15, 15, 0);
     x += DPP(0, x, 0x118, 15, 15, 1);
     x += DPP(0, x, 0x142, 10, 15, 0);  // row_bcast:15
     x += DPP(0, x, 0x143, 12, 15, 0);  // row_bcast:31
     PUT(x);
     PUT(DPP(z, y, 0x138, 15, 15, 0));  // wave_shr:1
     PUT(DPP(z, y, 0x1b, 15, 5, 0)))    // quad_perm:[3,2,1,0]

// A 5×3×2 workgroup fills less than half a wave.
KERNEL grid_3d(global uint *out) {
  uint x = GROUP * 5 + THREAD;
  uint y = __builtin_amdgcn_workgroup_id_y() * 3 + __builtin_amdgcn_workitem_id_y();
  uint z = __builtin_amdgcn_workgroup_id_z() * 2 + __builtin_amdgcn_workitem_id_z();
  out[(z * 9 + y) * 10 + x] += z * 10000 + y * 100 + x;
}

// The sizes come from hidden arguments from v5 on, and from the dispatch packet before.
KERNEL launch_shape(global uint *out) {
  constant ushort *packet = (constant ushort *)__builtin_amdgcn_dispatch_ptr();
  constant uint *hidden = (constant uint *)__builtin_amdgcn_implicitarg_ptr();
  out[0] = __builtin_amdgcn_workgroup_size_x();
  out[1] = __builtin_amdgcn_workgroup_size_z();
  out[2] = __builtin_amdgcn_grid_size_y();
  out[3] = packet[3];
  out[4] = packet[1] & 3;
#if VERSION >= 5
  out[5] = hidden[1];
  out[6] = hidden[10];
#else
  out[5] = __builtin_amdgcn_grid_size_y() / packet[3];
  out[6] = hidden[0];
#endif
}
