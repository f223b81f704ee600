// What the kernels share. They use no library, so clang alone can build them.

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#define VECTOR(T, n) typedef T T##n __attribute__((ext_vector_type(n)))

#ifdef __OPENCL_C_VERSION__
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define KERNEL kernel void
#else
#define KERNEL __attribute__((amdgpu_kernel)) void
#define global
#endif

#define N 256
#define THREAD __builtin_amdgcn_workitem_id_x()
#define GROUP __builtin_amdgcn_workgroup_id_x()
#define MIN __builtin_elementwise_min
#define MAX __builtin_elementwise_max

// A kernel whose thread i has x, y and z from three rows of N, and fills a row of `out` with each PUT.
#define EACH(name, Result, T, ...)                       \
  KERNEL name(global Result *out, global const T *in) {  \
    uint i = GROUP * 64 + THREAD;                        \
    T x = in[i], y = in[N + i], z = in[2 * N + i];       \
    out += i;                                            \
    __VA_ARGS__;                                         \
  }
#define PUT(value) (*out = (value), out += N)
