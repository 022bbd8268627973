#pragma once

// The part of the CUDA Driver API that we use, as of version 12.0. It is declared here so that
// building needs no toolkit.

#include <array>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace ks {

class SharedLibrary;

namespace cu {

using Result = int;
using Handle = void*;  // A context, module, function, stream, event, memory pool, graph or node.
using Address = std::uint64_t;

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }

inline constexpr Result kSuccess = 0;
inline constexpr Result kOutOfMemory = 2;
inline constexpr Result kNotInitialized = 3;
inline constexpr Result kStubLibrary = 34;
inline constexpr Result kDeviceUnavailable = 46;  // Another process has it to itself.
inline constexpr Result kNoDevice = 100;
inline constexpr Result kInvalidImage = 200;
inline constexpr Result kNoBinaryForGpu = 209;
inline constexpr Result kInvalidSource = 300;
inline constexpr Result kDriverMismatch = 803;
inline constexpr Result kCompatNotSupported = 804;
inline constexpr Result kMpsServerNotReady = 807;
inline constexpr Result kMpsOutOfClients = 808;
inline constexpr Result kMpsOutOfConnections = 809;

enum class Attribute : int {
  Multiprocessors = 16,
  L2Bytes = 38,
  Major = 75,
  Minor = 76,
  SharedBytesByOptIn = 97,
  MemoryPools = 115,
};

inline constexpr unsigned kHostAllocDeviceMap = 2;
inline constexpr int kPoolReleaseThreshold = 4;
inline constexpr int kCaptureRelaxed = 2;
inline constexpr int kStaticSharedBytes = 1;
inline constexpr int kMostDynamicSharedBytes = 8;
inline constexpr int kClusterDimension = 4;
inline constexpr int kProgrammaticStreamSerialization = 6;
inline constexpr int kTensorOfUint8 = 0;
inline constexpr int kTensorOfUint16 = 1;
inline constexpr int kNotInterleaved = 0;
inline constexpr int kSwizzle128Bytes = 3;
inline constexpr int kPromoteTo256Bytes = 3;
inline constexpr int kFillWithZeros = 0;

struct Dim3 {
  unsigned x, y, z;
};

// A union, of which we set only a cluster's size or a flag.
struct alignas(8) AttributeValue {
  Dim3 first;
  std::array<unsigned char, 52> rest{};
};

struct LaunchAttribute {
  int id;
  AttributeValue value;
};

// Of an edge whose second kernel may start once the first has let it.
struct ProgrammaticEdge {
  unsigned char from_port = 1, to_port = 0, type = 1;
  std::array<unsigned char, 5> reserved{};
};

struct LaunchConfig {
  Dim3 grid, block;
  unsigned shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct KernelNode {
  Handle function;
  Dim3 grid, block;
  unsigned shared_bytes;
  void** arguments;
  void** extra = nullptr;
  Handle kernel = nullptr;
  Handle context = nullptr;
};

struct PoolProperties {
  int allocation_type = 1;  // Pinned.
  int handle_types = 0;
  int location_type = 1;  // A device.
  int location = 0;
  void* security_attributes = nullptr;
  std::array<unsigned char, 64> reserved{};
};

// One of the driver's functions. The name is for looking it up, and for errors.
template <typename... Parameters>
struct Function {
  const char* name;
  Result (*address)(Parameters...) = nullptr;
};

}  // namespace cu

// The machine has no NVIDIA driver or no GPU, as opposed to one that does not work.
struct NoGpu : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A driver library, initialised. Thread-safe, and never unloaded.
class CudaDriver {
 public:
  // These throw std::runtime_error, which says what to install.
  static const CudaDriver& real();
  static const CudaDriver& simulator();

  bool is_simulator() const { return last_error_ != nullptr; }
  int version() const { return version_; }  // 13000 for CUDA 13.0.
  // Graphs and captures know programmatic dependent launch only from 12.3.
  bool can_overlap_launches() const { return add_edges.address != nullptr; }
  int device_count() const;
  int attribute(int ordinal, cu::Attribute attribute) const;
  int sm(int ordinal) const;

  // Throws std::runtime_error, with all that the driver can say, unless the call succeeded.
  void check(cu::Result result, const char* function) const {
    if (result != cu::kSuccess) fail(result, function);
  }
  template <typename Function, typename... Arguments>
  void call(const Function& function, Arguments... arguments) const {
    check(function.address(arguments...), function.name);
  }

  cu::Function<int*, int> device_get{"cuDeviceGet"};
  cu::Function<char*, int, int> device_name{"cuDeviceGetName"};
  cu::Function<std::size_t*, int> total_memory{"cuDeviceTotalMem"};

  cu::Function<cu::Handle*, int> retain_context{"cuDevicePrimaryCtxRetain"};
  cu::Function<cu::Handle*> current_context{"cuCtxGetCurrent"};
  cu::Function<cu::Handle> push_context{"cuCtxPushCurrent"};
  cu::Function<cu::Handle*> pop_context{"cuCtxPopCurrent"};
  cu::Function<> synchronize_context{"cuCtxSynchronize"};

  cu::Function<cu::Address*, std::size_t> allocate{"cuMemAlloc"};
  cu::Function<cu::Address> free{"cuMemFree"};
  cu::Function<cu::Address, const void*, std::size_t> upload{"cuMemcpyHtoD"};
  cu::Function<void*, cu::Address, std::size_t> download{"cuMemcpyDtoH"};
  cu::Function<cu::Address, unsigned char, std::size_t, cu::Handle> fill{"cuMemsetD8Async"};
  cu::Function<void**, std::size_t, unsigned> allocate_host{"cuMemHostAlloc"};
  cu::Function<cu::Address*, void*, unsigned> map_host{"cuMemHostGetDevicePointer"};
  cu::Function<void*> free_host{"cuMemFreeHost"};

  cu::Function<cu::Handle*, const cu::PoolProperties*> create_pool{"cuMemPoolCreate"};
  cu::Function<cu::Handle, int, void*> set_pool_attribute{"cuMemPoolSetAttribute"};
  cu::Function<cu::Address*, std::size_t, cu::Handle, cu::Handle> allocate_from_pool{
      "cuMemAllocFromPoolAsync"};
  cu::Function<cu::Address, cu::Handle> free_to_pool{"cuMemFreeAsync"};
  cu::Function<cu::Handle, std::size_t> trim_pool{"cuMemPoolTrimTo"};

  cu::Function<cu::Handle*, const void*> load_module{"cuModuleLoadData"};
  cu::Function<cu::Handle*, cu::Handle, const char*> find_function{"cuModuleGetFunction"};
  cu::Function<cu::Handle> unload_module{"cuModuleUnload"};
  cu::Function<int*, int, cu::Handle> function_attribute{"cuFuncGetAttribute"};
  cu::Function<cu::Handle, int, int> set_function_attribute{"cuFuncSetAttribute"};
  cu::Function<const cu::LaunchConfig*, cu::Handle, void**, void**> launch{"cuLaunchKernelEx"};
  cu::Function<void*, int, unsigned, cu::Address, const std::int64_t*, const std::int64_t*,
               const int*, const int*, int, int, int, int>
      encode_tensor_map{"cuTensorMapEncodeTiled"};

  cu::Function<cu::Handle*, unsigned> create_graph{"cuGraphCreate"};
  cu::Function<cu::Handle*, cu::Handle, const cu::Handle*, std::size_t, const cu::KernelNode*>
      add_kernel_node{"cuGraphAddKernelNode"};
  cu::Function<cu::Handle, int, const cu::AttributeValue*> set_node_attribute{
      "cuGraphKernelNodeSetAttribute"};
  cu::Function<cu::Handle, const cu::Handle*, const cu::Handle*, const cu::ProgrammaticEdge*,
               std::size_t>
      add_edges{"cuGraphAddDependencies"};
  cu::Function<cu::Handle*, cu::Handle, std::uint64_t> instantiate_graph{
      "cuGraphInstantiateWithFlags"};
  cu::Function<cu::Handle, cu::Handle, const cu::KernelNode*> update_kernel_node{
      "cuGraphExecKernelNodeSetParams"};
  cu::Function<cu::Handle, cu::Handle> launch_graph{"cuGraphLaunch"};
  cu::Function<cu::Handle> destroy_graph{"cuGraphDestroy"};
  cu::Function<cu::Handle> destroy_executable_graph{"cuGraphExecDestroy"};

  cu::Function<cu::Handle> synchronize_stream{"cuStreamSynchronize"};
  cu::Function<cu::Handle> query_stream{"cuStreamQuery"};
  cu::Function<cu::Handle, int*> capture_status{"cuStreamIsCapturing"};
  cu::Function<int*> exchange_capture_mode{"cuThreadExchangeStreamCaptureMode"};
  cu::Function<cu::Handle*, unsigned> create_event{"cuEventCreate"};
  cu::Function<cu::Handle, cu::Handle> record_event{"cuEventRecord"};
  cu::Function<float*, cu::Handle, cu::Handle> elapsed_milliseconds{"cuEventElapsedTime"};
  cu::Function<cu::Handle> destroy_event{"cuEventDestroy"};

 private:
  CudaDriver(const SharedLibrary& library, const std::string& name);
  [[noreturn]] void fail(cu::Result result, const char* function) const;

  cu::Function<unsigned> initialize_{"cuInit"};
  cu::Function<int*> get_version_{"cuDriverGetVersion"};
  cu::Function<int*> count_devices_{"cuDeviceGetCount"};
  cu::Function<int*, cu::Attribute, int> get_attribute_{"cuDeviceGetAttribute"};
  cu::Function<cu::Result, const char**> error_name_{"cuGetErrorName"};
  const char* (*last_error_)() = nullptr;
  int version_ = 0;
};

}  // namespace ks
