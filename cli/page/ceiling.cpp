#include "cli/page/ceiling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <stdexcept>
#include <thread>

#include "runtime/device/copies.h"
#include "tuner/measure/device_lock.h"

namespace ks::cli {
namespace {

constexpr std::int64_t kLeastTraffic = 8192;  // A page in and a page out.
constexpr double kShortestSample = 50e-6;
constexpr int kSamples = 11;

std::vector<std::string> candidates_for(const Winner& winner) {
  const TuningKey& key = winner.key;
  if (winner.estimated) return {"sim:" + key.device.substr(key.device.rfind(' ') + 1)};
  if (key.threads > static_cast<int>(std::thread::hardware_concurrency())) return {};
  if (key.threads > 0) return {"cpu"};
  std::vector<std::string> names;
  for (int k = 0; k < count_gpus(); ++k) names.push_back("cuda:" + std::to_string(k));
  return names;
}

std::shared_ptr<Device> find_device(const Winner& winner) {
  try {
    for (const std::string& name : candidates_for(winner)) {
      std::shared_ptr<Device> device = open_device(name, winner.key.threads);
      if (device->info().model == winner.key.device) return device;
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): then it is not here.
  }
  throw std::runtime_error("the machine that made this page has no such device");
}

// Rounded to three bits, so that many kernels need few copies. Far beyond the cache, size no longer
// matters.
std::int64_t traffic_like(std::int64_t bytes, const Target& target) {
  const std::int64_t most = std::max<std::int64_t>(4 * target.cache_bytes, 64 << 20);
  const std::int64_t traffic = std::clamp(bytes, kLeastTraffic, most);
  const auto unit =
      std::max<std::int64_t>(std::bit_floor<std::uint64_t>(traffic) / 4, kLeastTraffic);
  return (traffic + unit / 2) / unit * unit;
}

// As the tuner times a kernel, a GPU's cache is flushed and the CPU's is left warm. Other work can
// only slow a copy, so the quickest sample counts.
double seconds_of(Device& device, const std::function<void()>& copy) {
  TimingOptions options{.samples = device.info().estimated ? 1 : kSamples};
  if (!device.target().is_cuda()) {
    const double once = std::ranges::min(device.time(copy, {.samples = 2, .flush_cache = false}));
    options.batch = static_cast<int>(std::clamp(kShortestSample / once, 1.0, 1000.0));
    options.flush_cache = false;
  }
  return std::ranges::min(device.time(copy, options));
}

double copy_bandwidth(Device& device, std::int64_t traffic) {
  double seconds = INFINITY;
  for (const auto& copy : copies(device, traffic)) {
    seconds = std::min(seconds, seconds_of(device, copy));
  }
  const double bandwidth = static_cast<double>(traffic) / seconds;
  if (device.target().is_cuda() || device.target().processors == 1) return bandwidth;
  // For little traffic, waking threads costs more than they save.
  return std::max(bandwidth, copy_bandwidth(*open_device("cpu", 1), traffic));
}

}  // namespace

void measure_ceilings(DeviceSection& section) {
  if (section.kernels.empty()) return;
  try {
    const std::shared_ptr<Device> device = find_device(section.kernels.front().winner);
    const DeviceLock lock(device->info(),
                          [] { throw std::runtime_error("a search was using the device"); });
    std::map<std::int64_t, double> known;
    for (TunedKernel& kernel : section.kernels) {
      if (!kernel.bandwidth()) continue;
      const std::int64_t traffic = traffic_like(kernel.winner.bytes_moved, device->target());
      if (!known.contains(traffic)) known[traffic] = copy_bandwidth(*device, traffic);
      kernel.ceiling = known[traffic];
    }
  } catch (const std::runtime_error& error) {
    section.why_no_ceiling = error.what();
  }
}

}  // namespace ks::cli
