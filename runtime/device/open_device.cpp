#include <fmt/core.h>

#include <atomic>
#include <charconv>
#include <map>
#include <optional>
#include <stdexcept>

#include "runtime/device/backends.h"
#include "runtime/device/cuda_driver.h"
#include "runtime/support/fork.h"
#include "runtime/support/log.h"

namespace ks {
namespace {

ForkSafeMutex shared_devices_mutex;

// The N of a name that is `prefix` and then N.
std::optional<int> number_after(std::string_view prefix, std::string_view name) {
  if (!name.starts_with(prefix)) return std::nullopt;
  const char* const end = name.data() + name.size();
  int number = 0;
  const auto [stop, error] = std::from_chars(name.data() + prefix.size(), end, number);
  if (error != std::errc() || stop != end || number < 0) return std::nullopt;
  return number;
}

// Like its context, a CUDA device lasts as long as the process: at exit the driver may be gone.
std::shared_ptr<Device> shared_device(const CudaDriver& driver, int ordinal,
                                      const std::string& name) {
  const std::lock_guard lock(shared_devices_mutex);
  static auto& devices = *new std::map<std::string, std::shared_ptr<Device>>;
  std::shared_ptr<Device>& device = devices[name];
  if (!device) device = make_cuda_device(driver, ordinal, name);
  return device;
}

std::shared_ptr<Device> open_gpu(int ordinal) {
  const int count = count_gpus();
  if (ordinal >= count) {
    throw std::invalid_argument(
        fmt::format("there is no device 'cuda:{}': the driver shows {} GPU(s)", ordinal, count));
  }
  return shared_device(CudaDriver::real(), ordinal, fmt::format("cuda:{}", ordinal));
}

std::shared_ptr<Device> open_simulator(std::optional<int> sm) {
  const CudaDriver& driver = CudaDriver::simulator();
  std::string known;
  for (int ordinal = 0; ordinal < driver.device_count(); ++ordinal) {
    const int found = driver.sm(ordinal);
    if (!sm || found == sm) return shared_device(driver, ordinal, fmt::format("sim:sm_{}", found));
    known += fmt::format(" sm_{}", found);
  }
  throw std::invalid_argument(
      fmt::format("the simulator has no sm_{}. It has{}", sm.value_or(0), known));
}

bool has_gpu() {
  try {
    return count_gpus() > 0;
  } catch (const NoGpu&) {
    return false;
  } catch (const std::runtime_error& error) {
    static std::atomic_flag has_warned;
    if (!has_warned.test_and_set()) warn(fmt::format("running on the cpu: {}", error.what()));
    return false;
  }
}

}  // namespace

int count_gpus() { return CudaDriver::real().device_count(); }

std::shared_ptr<Device> open_device(std::string_view name, int cpu_threads) {
  if (name.empty()) name = has_gpu() ? "cuda" : "cpu";
  if (name == "cpu") return make_cpu_device(cpu_threads);
  if (name == "cuda") return open_gpu(0);
  if (name == "sim") return open_simulator(std::nullopt);
  if (const std::optional<int> ordinal = number_after("cuda:", name)) return open_gpu(*ordinal);
  if (const std::optional<int> sm = number_after("sim:sm_", name)) return open_simulator(sm);
  throw std::invalid_argument(fmt::format(
      "unknown device '{}': the devices are cpu, cuda, cuda:N, sim and sim:sm_XX", name));
}

}  // namespace ks
