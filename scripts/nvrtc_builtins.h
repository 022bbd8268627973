// What NVRTC declares of itself, made from clang's own headers, so that clang-tidy can read the
// CUDA templates on a machine with no toolkit.
#pragma once
#pragma clang system_header

#define __CUDACC__ 1
#define CUDA_VERSION 12000
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__ noinline
#define __grid_constant__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

// clang-format off
#include <limits.h>
#include <math.h>
#include <stdint.h>
#include <__clang_cuda_builtin_vars.h>
#include <__clang_cuda_libdevice_declares.h>
#include <__clang_cuda_device_functions.h>
#include <__clang_cuda_math.h>
// clang-format on

// Clang's header of these needs the toolkit's headers.
struct __align__(8) uint2 {
  unsigned x, y;
};
struct __align__(16) uint4 {
  unsigned x, y, z, w;
};
__device__ size_t __cvta_generic_to_shared(const void* pointer);
__device__ void* __cvta_shared_to_generic(size_t address);
__device__ unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift);
__device__ void __syncwarp(unsigned mask = ~0U);
__device__ int __any_sync(unsigned mask, int predicate);
__device__ int atomicAdd(int* address, int value);
__device__ unsigned __reduce_max_sync(unsigned mask, unsigned value);
template <class T>
__device__ T __shfl_sync(unsigned mask, T value, int lane, int width = 32);
template <class T>
__device__ T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32);
template <class T>
__device__ T __shfl_xor_sync(unsigned mask, T value, int lanes, int width = 32);
template <class T>
__device__ void __stcs(T* address, T value);
