// The Driver API as a program sees it, written from its documentation and not from sim/.
#pragma once

#include <cstddef>
#include <cstdint>

using CuHandle = void*;
using CuPointer = uint64_t;

struct CuKernelNode {
  CuHandle function;
  unsigned grid[3] = {1, 1, 1};
  unsigned block[3] = {1, 1, 1};
  unsigned shared = 0;
  void** arguments = nullptr;
  void** extra = nullptr;
  CuHandle kernel = nullptr;
  CuHandle context = nullptr;
};

struct CuLaunchAttribute {
  int id;
  alignas(8) int value[16];
};

struct CuLaunchConfig {
  unsigned grid[3] = {1, 1, 1};
  unsigned block[3] = {1, 1, 1};
  unsigned shared = 0;
  CuHandle stream = nullptr;
  const CuLaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

struct CuEdge {
  unsigned char from_port, to_port, type, reserved[5];
};

struct alignas(64) CuTensorMap {
  uint64_t opaque[16];
};

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int cuInit(unsigned flags);
int cuGetProcAddress_v2(const char* name, void** function, int version, uint64_t flags, int* found);
int cuGetErrorName(int error, const char** name);
int cuDeviceGetCount(int* count);
int cuDeviceGetName(char* name, int capacity, int device);
int cuDeviceGetAttribute(int* value, int attribute, int device);
int cuDevicePrimaryCtxRetain(CuHandle* context, int device);
int cuDevicePrimaryCtxRelease_v2(int device);
int cuDevicePrimaryCtxReset_v2(int device);
int cuCtxPushCurrent_v2(CuHandle context);
int cuCtxPopCurrent_v2(CuHandle* context);
int cuCtxSynchronize();
int cuCtxSynchronize_v2(CuHandle context);
int cuModuleLoadData(CuHandle* module, const void* image);
int cuModuleLoadDataEx(CuHandle* module, const void* image, unsigned count, int* options,
                       void** values);
int cuModuleUnload(CuHandle module);
int cuModuleGetFunction(CuHandle* function, CuHandle module, const char* name);
int cuFuncSetAttribute(CuHandle function, int attribute, int value);
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CuHandle function, int threads,
                                                size_t shared);
int cuLaunchKernel(CuHandle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                   CuHandle stream, void** arguments, void** extra);
int cuLaunchKernelEx(const CuLaunchConfig* config, CuHandle function, void** arguments,
                     void** extra);
int cuTensorMapEncodeTiled(CuTensorMap* map, int type, unsigned rank, CuPointer address,
                           const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                           const uint32_t* element_strides, int interleave, int swizzle,
                           int promotion, int fill);
int cuMemAlloc_v2(CuPointer* address, size_t bytes);
int cuMemFree_v2(CuPointer address);
int cuMemAllocAsync(CuPointer* address, size_t bytes, CuHandle stream);
int cuMemFreeAsync(CuPointer address, CuHandle stream);
int cuMemHostAlloc(void** pointer, size_t bytes, unsigned flags);
int cuMemHostGetDevicePointer_v2(CuPointer* address, void* pointer, unsigned flags);
int cuPointerGetAttribute(void* value, int attribute, CuPointer address);
int cuMemcpyHtoD_v2(CuPointer to, const void* from, size_t bytes);
int cuMemcpyDtoH_v2(void* to, CuPointer from, size_t bytes);
int cuMemcpyHtoDAsync_v2(CuPointer to, const void* from, size_t bytes, CuHandle stream);
int cuMemcpyDtoHAsync_v2(void* to, CuPointer from, size_t bytes, CuHandle stream);
int cuMemsetD32Async(CuPointer to, unsigned value, size_t count, CuHandle stream);
int cuStreamCreate(CuHandle* stream, unsigned flags);
int cuStreamDestroy_v2(CuHandle stream);
int cuStreamSynchronize(CuHandle stream);
int cuStreamQuery(CuHandle stream);
int cuStreamWaitEvent(CuHandle stream, CuHandle event, unsigned flags);
int cuStreamBeginCapture_v2(CuHandle stream, int mode);
int cuStreamEndCapture(CuHandle stream, CuHandle* graph);
int cuStreamIsCapturing(CuHandle stream, int* status);
int cuGraphCreate(CuHandle* graph, unsigned flags);
int cuGraphDestroy(CuHandle graph);
int cuGraphAddKernelNode_v2(CuHandle* node, CuHandle graph, const CuHandle* dependencies,
                            size_t count, const CuKernelNode* parameters);
int cuGraphAddDependencies_v2(CuHandle graph, const CuHandle* from, const CuHandle* to,
                              const CuEdge* edges, size_t count);
int cuGraphExecKernelNodeSetParams_v2(CuHandle executable, CuHandle node,
                                      const CuKernelNode* parameters);
int cuGraphInstantiateWithFlags(CuHandle* executable, CuHandle graph, uint64_t flags);
int cuGraphLaunch(CuHandle executable, CuHandle stream);
int cuEventCreate(CuHandle* event, unsigned flags);
int cuEventRecord(CuHandle event, CuHandle stream);
int cuEventSynchronize(CuHandle event);
int cuEventElapsedTime(float* milliseconds, CuHandle start, CuHandle end);
}
// NOLINTEND(readability-identifier-naming)

enum CuResult : int {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialized = 3,
  InvalidContext = 201,
  NoBinaryForGpu = 209,
  InvalidPtx = 218,
  InvalidHandle = 400,
  NotFound = 500,
  NotReady = 600,
  IllegalAddress = 700,
  LaunchTimeout = 702,
  AssertFailed = 710,
  IllegalInstruction = 715,
  MisalignedAddress = 716,
  LaunchFailed = 719,
  CaptureUnsupported = 900,
  CaptureInvalidated = 901,
  CaptureUnjoined = 904,
  CaptureIsolation = 905,
  CaptureImplicit = 906,
  CaptureWrongThread = 908,
};
