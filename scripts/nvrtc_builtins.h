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
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))

// clang-format off
#include <limits.h>
#include <math.h>
#include <stdint.h>
using cuuint32_t = uint32_t;
#include <__clang_cuda_builtin_vars.h>
#include <__clang_cuda_libdevice_declares.h>
#include <__clang_cuda_device_functions.h>
#include <__clang_cuda_math.h>
#include <__clang_cuda_intrinsics.h>
// clang-format on

__device__ inline size_t __cvta_generic_to_shared(const void* pointer) {
  return __nv_cvta_generic_to_shared_impl(pointer);
}
__device__ inline void* __cvta_shared_to_generic(size_t address) {
  return __nv_cvta_shared_to_generic_impl(address);
}
