// Gemm's default tiling (256 x 128 x 32, 2 x 2 waves) with the MFMA builtin, for clang to compile.
#pragma OPENCL EXTENSION cl_khr_fp16 : enable

#define TILE_M 256
#define TILE_N 128
#define TILE_K 32
#define PLANE_A (TILE_M + 2)
#define PLANE_B (TILE_N + 2)
#define UNROLL _Pragma("unroll")

typedef half half2 __attribute__((ext_vector_type(2)));
typedef half half8 __attribute__((ext_vector_type(8)));
typedef float float16 __attribute__((ext_vector_type(16)));

#define BARRIER()                                                                                   \
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup", "local");                                 \
    __builtin_amdgcn_s_barrier();                                                                   \
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup", "local")

#define PREFETCH(step)                                                                              \
    UNROLL for (int j = 0; j < 4; j++)                                                              \
        staged_a[j] = *(global const half8 *)(a + (top + t / 4 + 64 * j) * K + t % 4 * 8 + (step)); \
    UNROLL for (int j = 0; j < 8; j++)                                                              \
        staged_b[j] = *(global const half2 *)(b + (t / 64 * 8 + j + (step)) * N + left + 2 * lane)

#define PUBLISH()                                                                                   \
    UNROLL for (int j = 0; j < 4; j++) tile_a[t % 4 * PLANE_A + t / 4 + 64 * j] = staged_a[j];      \
    UNROLL for (int odd = 0; odd < 2; odd++) {                                                      \
        half8 column;                                                                               \
        UNROLL for (int j = 0; j < 8; j++) column[j] = staged_b[j][odd];                            \
        tile_b[t / 64 * PLANE_B + lane + lane / 32 * 32 + 32 * odd] = column;                       \
    }

#define ACCUMULATE()                                                                                \
    UNROLL for (int chunk = 0; chunk < 4; chunk += 2) {                                             \
        half8 x[4], y[2];                                                                           \
        UNROLL for (int i = 0; i < 4; i++)                                                          \
            x[i] = tile_a[(chunk + lane / 32) * PLANE_A + row + 32 * i + lane % 32];                \
        UNROLL for (int j = 0; j < 2; j++)                                                          \
            y[j] = tile_b[(chunk + lane / 32) * PLANE_B + column + 32 * j + lane % 32];             \
        UNROLL for (int part = 0; part < 2; part++)                                                 \
        UNROLL for (int i = 0; i < 4; i++)                                                          \
        UNROLL for (int j = 0; j < 2; j++)                                                          \
            sums[i][j] = __builtin_amdgcn_mfma_f32_32x32x8f16(                                      \
                part ? x[i].hi : x[i].lo, part ? y[j].hi : y[j].lo, sums[i][j], 0, 0, 0);           \
    }

__attribute__((reqd_work_group_size(256, 1, 1), amdgpu_waves_per_eu(2)))
kernel void gemm(global const half *restrict a, global const half *restrict b, global float *restrict c) {
    local half8 tile_a[4 * PLANE_A], tile_b[4 * PLANE_B];
    unsigned long t = __builtin_amdgcn_workitem_id_x(), lane = t % 64;
    unsigned long top = __builtin_amdgcn_workgroup_id_y() * TILE_M;
    unsigned long left = __builtin_amdgcn_workgroup_id_x() * TILE_N;
    unsigned long row = t / 128 * 128, column = t / 64 % 2 * 64;
    half8 staged_a[4];
    half2 staged_b[8];
    float16 sums[4][2] = {0};

    PREFETCH(0);
    PUBLISH();
    _Pragma("nounroll") for (int step = TILE_K; step < K; step += TILE_K) {
        PREFETCH(step);
        BARRIER();
        ACCUMULATE();
        BARRIER();
        PUBLISH();
    }
    BARRIER();
    ACCUMULATE();
    UNROLL for (int i = 0; i < 4; i++)
    UNROLL for (int item = 0; item < 16; item++)
    UNROLL for (int j = 0; j < 2; j++)
        c[(top + row + 32 * i + item / 4 * 8 + lane / 32 * 4 + item % 4) * N + left + column + lane % 32 * 2 + j] =
            sums[i][j][item];
}
