#include "tuner/measure/load_gauge.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <fstream>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <thread>

#include "runtime/support/shared_library.h"
#include "tuner/measure/stopwatch.h"

namespace ks {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::duration<double> kCpuWindow = 100ms;  // Ten ticks on each core.
// NVML averages over up to a second, so our own last launch may show for that long.
constexpr double kGpuWindowSeconds = 1.2;
constexpr unsigned kQuietGpuPercent = 10;

// Summed over the cores that this process may use.
struct Ticks {
  int cores = 0;
  double idle = 0;
  double total = 0;
};

Ticks read_ticks() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return {};
  Ticks sum;
  std::ifstream file("/proc/stat");
  for (std::string name; file >> name && name.starts_with("cpu");) {
    // User, nice, system, idle, waiting for I/O, interrupts of two kinds, and stolen.
    std::array<double, 8> ticks{};
    for (double& count : ticks) file >> count;
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
    if (name == "cpu" || !CPU_ISSET(std::stoi(name.substr(3)), &allowed)) continue;
    ++sum.cores;
    sum.idle += ticks[3] + ticks[4];
    sum.total += std::accumulate(ticks.begin(), ticks.end(), 0.0);
  }
  return sum;
}

bool is_cpu_busy(int threads) {
  const Ticks before = read_ticks();
  std::this_thread::sleep_for(kCpuWindow);
  const Ticks after = read_ticks();
  if (after.total <= before.total) return false;  // Some sandboxes keep no count.
  const double idle_cores = after.cores * (after.idle - before.idle) / (after.total - before.total);
  const double needed = std::min(threads, after.cores);
  return idle_cores < needed - std::max(0.5, 0.1 * needed);
}

// Throws std::runtime_error if NVML is missing, or does not know the GPU.
std::function<bool()> gpu_reader(const std::string& pci_bus_id) {
  struct Utilization {
    unsigned gpu = 0;
    unsigned memory = 0;
  };
  int (*initialize)() = nullptr;
  int (*find)(const char*, void**) = nullptr;
  int (*read)(void*, Utilization*) = nullptr;
  const SharedLibrary nvml = SharedLibrary::open("libnvidia-ml.so.1");
  nvml.bind(initialize, "nvmlInit_v2");
  nvml.bind(find, "nvmlDeviceGetHandleByPciBusId_v2");
  nvml.bind(read, "nvmlDeviceGetUtilizationRates");
  void* gpu = nullptr;
  if (initialize() != 0 || find(pci_bus_id.c_str(), &gpu) != 0) {
    throw std::runtime_error("NVML does not know the GPU");
  }
  return [=] {
    for (const Stopwatch stopwatch; stopwatch.seconds() < kGpuWindowSeconds;) {
      Utilization percent;
      if (read(gpu, &percent) != 0 || percent.gpu <= kQuietGpuPercent) return false;
      std::this_thread::sleep_for(50ms);
    }
    return true;
  };
}

}  // namespace

LoadGauge load_gauge(const DeviceFacts& device) {
  const Target& target = device.info.target;
  if (!target.is_cuda()) {
    return {[threads = target.processors] { return is_cpu_busy(threads); }, kCpuWindow.count()};
  }
  if (device.pci_bus_id.empty()) return {};
  try {
    return {gpu_reader(device.pci_bus_id), kGpuWindowSeconds};
  } catch (const std::runtime_error&) {
    return {};
  }
}

}  // namespace ks
