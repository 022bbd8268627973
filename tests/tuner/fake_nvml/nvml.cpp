// NVML for two GPUs: the one at PCI bus 1 is idle, and the one at bus 2 is in full use.

#include <array>
#include <string_view>

namespace {

constexpr int kNotFound = 6;
std::array<unsigned, 2> percent_used = {0, 97};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int nvmlInit_v2() { return 0; }

extern "C" int nvmlDeviceGetHandleByPciBusId_v2(const char* id, void** gpu) {
  const std::string_view text = id;
  if (text != "0000:01:00.0" && text != "0000:02:00.0") return kNotFound;
  *gpu = &percent_used.at(text[6] - '1');
  return 0;
}

extern "C" int nvmlDeviceGetUtilizationRates(void* gpu, unsigned* core_and_memory) {
  core_and_memory[0] = *static_cast<unsigned*>(gpu);
  core_and_memory[1] = 50;
  return 0;
}
// NOLINTEND(readability-identifier-naming)
