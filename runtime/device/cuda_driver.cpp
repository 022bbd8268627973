#include "runtime/device/cuda_driver.h"

#include <fmt/core.h>

#include <stdexcept>

#include "runtime/device/device.h"
#include "runtime/support/fork.h"
#include "runtime/support/shared_library.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

// A kernel's faults: a bad address, a timeout, an assertion, and from a stack error to any other.
bool is_sticky(int result) {
  return result == 700 || result == 702 || result == 710 || (result >= 714 && result <= 719);
}

// Functions are asked for as they were at this version. Later ones gave some more parameters.
constexpr int kApiVersion = 12000;
constexpr int kVersionWithEdgeData = 12030;

std::string_view advice_on(cu::Result result) {
  switch (result) {
    case cu::kNotInitialized:
      return fork_count() > 0 ? "CUDA cannot be used in a process forked after it started" : "";
    case cu::kStubLibrary:
      return "this is the toolkit's stub of libcuda; take its folder off LD_LIBRARY_PATH";
    case cu::kNoDevice:
      return "the driver sees no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES";
    case cu::kDriverMismatch:
    case cu::kCompatNotSupported:
      return "libcuda does not match the kernel's driver; reboot, or reinstall the driver";
    default:
      return "";
  }
}

bool may_pass(cu::Result result) {
  return result == cu::kOutOfMemory || result == cu::kDeviceUnavailable ||
         result == cu::kMpsServerNotReady || result == cu::kMpsOutOfClients ||
         result == cu::kMpsOutOfConnections;
}

SharedLibrary open_real_driver() {
  try {
    return SharedLibrary::open("libcuda.so.1");  // "libcuda.so" may be the toolkit's stub.
  } catch (const std::runtime_error& error) {
    throw NoGpu(error.what());
  }
}

SharedLibrary open_simulator() {
  if (const std::string path = simulator_path(); !path.empty()) return SharedLibrary::open(path);
  throw std::runtime_error(
      "libkernsmith-sim.so was not found. Build or install it, or set KERNSMITH_SIM to its path");
}

std::string unusable(const std::runtime_error& cause) {
  return fmt::format(
      "no usable NVIDIA GPU ({}). Install NVIDIA's driver, 525 or later, or use the device 'cpu' "
      "or 'sim'",
      cause.what());
}

}  // namespace

const CudaDriver& CudaDriver::real() {
  try {
    static const CudaDriver driver(open_real_driver(), "libcuda.so.1");
    return driver;
  } catch (const NoGpu& error) {
    throw NoGpu(unusable(error));
  } catch (const DeviceUnavailable&) {
    throw;  // There is nothing to install.
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(unusable(error));
  }
}

const CudaDriver& CudaDriver::simulator() {
  static const CudaDriver driver(open_simulator(), "the simulator");
  return driver;
}

CudaDriver::CudaDriver(const SharedLibrary& library, const std::string& name) {
  last_error_ = library.find<const char*()>("kernsmithSimLastError");

  // dlsym would give the oldest form of each function.
  const auto look_up = library.find<cu::Result(const char*, void**, int, std::uint64_t, int*)>(
      "cuGetProcAddress_v2");
  if (!look_up) throw std::runtime_error(name + " is older than CUDA 12");
  const auto bind = [&](auto& function, int version = kApiVersion) {
    void* address = nullptr;
    int status = 0;
    check(look_up(function.name, &address, version, 0, &status), "cuGetProcAddress");
    if (!address) throw std::runtime_error(fmt::format("{} lacks {}", name, function.name));
    function.address = reinterpret_cast<decltype(function.address)>(address);
  };
  const auto bind_all = [&](auto&... functions) { (bind(functions), ...); };

  bind_all(error_name_, initialize_, get_version_, count_devices_, get_attribute_);
  bind_all(device_get, device_name, retain_context, current_context, push_context, pop_context);
  bind_all(allocate, free, upload, download, fill, allocate_host, map_host, free_host);
  bind_all(create_pool, set_pool_attribute, allocate_from_pool, free_to_pool, trim_pool);
  bind_all(load_module, find_function, unload_module, function_attribute, set_function_attribute);
  bind_all(launch, create_graph, add_kernel_node, set_node_attribute, instantiate_graph);
  bind_all(update_kernel_node, launch_graph, destroy_graph, destroy_executable_graph);
  bind_all(synchronize_context, synchronize_stream, capture_status, exchange_capture_mode);
  bind_all(total_memory, query_stream, encode_tensor_map);
  bind_all(create_event, record_event, elapsed_milliseconds, destroy_event);

  call(initialize_, 0);
  call(get_version_, &version_);
  if (version_ >= kVersionWithEdgeData) bind(add_edges, kVersionWithEdgeData);
}

int CudaDriver::device_count() const {
  int count = 0;
  call(count_devices_, &count);
  return count;
}

int CudaDriver::attribute(int ordinal, cu::Attribute attribute) const {
  int device = 0;
  int value = 0;
  call(device_get, &device, ordinal);
  call(get_attribute_, &value, attribute, device);
  return value;
}

int CudaDriver::sm(int ordinal) const {
  return 10 * attribute(ordinal, cu::Attribute::Major) + attribute(ordinal, cu::Attribute::Minor);
}

void CudaDriver::fail(cu::Result result, const char* function) const {
  // Read first, since another call into the simulator replaces it.
  std::string detail = last_error_ ? last_error_() : "";
  if (detail.empty()) detail = advice_on(result);
  if (is_sticky(result) && !std::string_view(function).ends_with("Synchronize")) {
    detail += detail.empty() ? "" : ". ";
    detail += "This is the fault of an earlier kernel, and fails every call until the process ends";
  }
  const char* name = nullptr;
  if (error_name_.address) error_name_.address(result, &name);
  const std::string message =
      fmt::format("{} failed with {} ({}){}{}", function, name ? name : "an error", result,
                  detail.empty() ? "" : ": ", detail);
  if (result == cu::kNoDevice) throw NoGpu(message);
  if (may_pass(result)) throw DeviceUnavailable(message);
  throw std::runtime_error(message);
}

std::string simulator_path() {
  if (const std::string chosen = environment("KERNSMITH_SIM"); !chosen.empty()) {
    return is_file(chosen) ? real_path(chosen) : "";
  }
  // An installation's libraries are in one of these folders, as each distribution prefers.
  const std::string lib = executable_folder() + "/../lib";
  for (const std::string& folder :
       {library_folder(), lib, lib + "64", lib + "/x86_64-linux-gnu", lib + "/aarch64-linux-gnu"}) {
    if (const std::string path = folder + "/libkernsmith-sim.so"; is_file(path)) {
      return real_path(path);
    }
  }
  return "";
}

}  // namespace ks
