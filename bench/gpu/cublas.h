#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "bench/harness/contest.h"

namespace ks::bench {

// cuBLAS on a device, opened at run time so that building needs no toolkit.
class Cublas {
 public:
  // `place` is the library, or a folder to try before the usual places. Throws std::runtime_error
  // if it is not found or does not start.
  Cublas(const DeviceInfo& device, const std::string& place);

  // For a subject of the suite. Empty if cuBLAS has no function for it.
  Rival rival_for(std::string_view subject) const;

 private:
  class Session;
  std::shared_ptr<const Session> session_;
};

}  // namespace ks::bench
