#include "tuner/measure/device_lock.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <sstream>
#include <system_error>
#include <thread>

#include "runtime/support/log.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

using namespace std::chrono_literals;

// "cuda:0" is another GPU in a process that sees only some of them.
std::string physical_name(const DeviceInfo& device) {
  std::string name = device.name;
  const std::string visible = environment("CUDA_VISIBLE_DEVICES");
  if (!visible.empty() && name.starts_with("cuda:")) {
    std::istringstream entries(visible);
    std::string entry;
    for (int i = std::stoi(name.substr(5)); i >= 0; --i)
      std::getline(entries >> std::ws, entry, ',');
    name = "cuda:" + entry;
  }
  std::replace_if(name.begin(), name.end(), [](unsigned char c) { return !std::isalnum(c); }, '-');
  return name;
}

// All users share the file, and none needs to write it.
OwnedFile open_shared(const std::string& path) {
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  constexpr mode_t kAllMayRead = 0444;
  OwnedFile file(open(path.c_str(), kFlags | O_CREAT | O_EXCL, kAllMayRead));
  if (file) {
    fchmod(file.get(), kAllMayRead);
  } else if (errno == EEXIST) {
    file = OwnedFile(open(path.c_str(), kFlags));
  }
  return file;
}

OwnedFile acquire(const std::string& path, const std::function<void()>& watch) {
  OwnedFile file = open_shared(path);
  while (file) {
    if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
    if (errno != EWOULDBLOCK && errno != EINTR) break;
    watch();
    std::this_thread::sleep_for(20ms);
  }
  warn(fmt::format("cannot lock {}, so other tuners may disturb this one's timings: {}", path,
                   std::generic_category().message(errno)));
  return OwnedFile();
}

}  // namespace

DeviceLock::DeviceLock(const DeviceInfo& device, const std::function<void()>& watch) {
  if (device.estimated) return;
  const std::string folder = environment("TMPDIR");
  const std::string stem =
      fmt::format("{}/kernsmith-{}", folder.empty() ? "/tmp" : folder, physical_name(device));
  // Whoever is next holds the turn, so that the holder cannot let go and take the device again.
  const OwnedFile turn = acquire(stem + ".turn", watch);
  if (turn) file_ = acquire(stem + ".lock", watch);
}

// Closing would not be enough if a forked child has a copy of the descriptor.
DeviceLock::~DeviceLock() {
  if (file_) flock(file_.get(), LOCK_UN);
}

}  // namespace ks
