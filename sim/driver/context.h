#pragma once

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
