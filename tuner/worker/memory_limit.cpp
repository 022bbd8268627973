#include "tuner/worker/memory_limit.h"

#include <algorithm>
#include <fstream>
#include <string>

namespace ks {
namespace {

// From a line such as "MemAvailable: 123 kB". Zero if there is none.
rlim_t bytes_in(const char* path, const char* name) {
  std::ifstream file(path);
  rlim_t kilobytes = 0;
  for (std::string word; kilobytes == 0 && file >> word;) {
    if (word == name) file >> kilobytes;
  }
  return kilobytes << 10;
}

}  // namespace

void volunteer_for_the_oom_killer() { std::ofstream("/proc/self/oom_score_adj") << 1000; }

MemoryLimit::MemoryLimit() {
  getrlimit(RLIMIT_DATA, &before_);
  const rlim_t used = bytes_in("/proc/self/status", "VmData:");
  const rlim_t available = bytes_in("/proc/meminfo", "MemAvailable:");
  if (used == 0 || available == 0) return;
  const rlimit limit{std::min(before_.rlim_cur, used + available / 2), before_.rlim_max};
  setrlimit(RLIMIT_DATA, &limit);
}

}  // namespace ks
