#pragma once

#include <string>

#include "runtime/device/device.h"
#include "tuner/tune.h"

namespace ks {

// Tunes through a kernsmithd, which may be on another machine. What the daemon refuses as bad input
// throws std::invalid_argument, and any other failure std::runtime_error.
class DaemonClient {
 public:
  // `url` is "http://HOST:PORT" or "unix:PATH".
  DaemonClient(std::string url, const std::string& token);

  // A device of the daemon's, with only its target's kind. The empty name gives its default.
  DeviceInfo find_device(const std::string& name) const;

  // Submits the descriptor, waits for its jobs, and merges their winners into the local store. Of
  // the options it uses `device`, `store`, `dims`, `budget_seconds`, `kernels` and `on_progress`.
  // The report has neither counts of candidates nor the default's config.
  TuneReport tune(const std::string& descriptor, const TuneOptions& options) const;

 private:
  std::string call(const char* method, const std::string& target, std::string body = {}) const;
  // Why the job has no winner. Empty if it has one.
  std::string await(const std::string& id, TuneProgress progress, KernelReport& kernel,
                    const TuneOptions& options) const;

  std::string url_;
  std::string authorization_;
};

}  // namespace ks
