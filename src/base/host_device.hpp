#pragma once

// Marks a function that GPU kernels call too. Its header must be valid C++20, for nvcc.
#ifdef __CUDACC__
#define DUNLIN_HOST_DEVICE __host__ __device__ __forceinline__
#define DUNLIN_UNROLL _Pragma("unroll")
#else
#define DUNLIN_HOST_DEVICE inline
#define DUNLIN_UNROLL
#endif
