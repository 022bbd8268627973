#pragma once

#include <algorithm>
#include <map>
#include <optional>

#include "sim/device/architecture.h"
#include "sim/driver/stream.h"
#include "sim/exec/launch.h"

namespace ks::sim {

enum class Handle : uintptr_t;

struct LaunchRecord {
  Launch launch;
  Counters counters;
  double seconds;
  uint64_t serial;  // larger for a later launch, in any context
};

// It never reuses an address, so that a stale pointer is always caught. It only accounts for the
// freed memory that a real pool would keep from everyone else.
struct Pool : Object {
  static constexpr const char* kName = "memory pool";

  // Gives back what is free, until it holds no more than this in all.
  void trim_to(uint64_t bytes) { kept = std::min(kept, bytes - std::min(bytes, in_use)); }

  uint64_t release_threshold = 0;  // what it is trimmed to when the host waits
  uint64_t in_use = 0;
  uint64_t kept = 0;
};

class Context : public Object {
 public:
  static constexpr const char* kName = "context";
  static constexpr Status kBadHandle = Status::InvalidContext;

  Context(int ordinal, const Architecture& architecture);

  const int device;
  const Architecture& card;
  Handle handle{};
  int references = 0;
  uint64_t operations_issued = 0;
  double host_clock = 0;  // when the host last finished waiting, on the streams' clock
  std::optional<Error> sticky_error;
  std::optional<LaunchRecord> last_launch;
  std::map<uint64_t, bool> allocations;  // for each address, whether its free has been queued
  std::vector<std::shared_ptr<Pool>> pools;
  std::map<uint64_t, std::shared_ptr<Pool>> pool_of;  // by address, for what came from one

  const std::shared_ptr<Stream>& legacy_stream() const { return streams_.front(); }
  const std::vector<std::shared_ptr<Stream>>& streams() const { return streams_; }
  std::shared_ptr<Stream> create_stream(Stream::Kind kind);

  void check_healthy() const;
  // Runs all queued work. Throws the sticky error, if there is one by then.
  void synchronize();
  void release(AddressSpace& memory, uint64_t address);
  void reset(AddressSpace& memory);

 private:
  std::vector<std::shared_ptr<Stream>> streams_;
};

}  // namespace ks::sim
