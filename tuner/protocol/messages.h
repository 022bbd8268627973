#pragma once

// What the tuner and its worker say to each other. The worker sends kProtocolVersion and receives
// an Assignment. It answers that, and each Request after it, with a Reply. After a Release, or an
// Assignment with no descriptor, it waits for another Assignment.

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/ir/expr.h"
#include "runtime/device/device.h"
#include "tuner/protocol/archive.h"

namespace ks {

inline constexpr std::uint32_t kProtocolVersion = 5;

// The descriptors that a worker starts with.
inline constexpr int kWorkerSocket = 3;
// A file in memory for a step's reference values. The tuner holds it open, so it outlives workers.
inline constexpr int kWorkerFixture = 4;

struct Assignment {
  std::string device;
  int cpu_threads = 0;
  std::string descriptor;  // From pack(). With none, the worker only says what its device is.
  DimValues dims;
  std::uint64_t seed = 0;
};

struct Request {
  enum class Kind : std::uint8_t {
    // These three set up the buffers of `step`,
    Derive,  // from the reference, whose values are left in the fixture file;
    Reload,  // from that file;
    Blank,   // or from zeros, on which nothing can be checked.

    Check,  // Runs the candidate once and compares. Replies with that run's time.
    Time,   // Warms the candidate up, and replies with `samples` times.

    Release,  // Frees all but the device's context.
  };

  Kind kind = Kind::Blank;
  int step = 0;
  Config config;
  Binary binary;
  int samples = 0;
  std::vector<Binary> repacking;  // To derive or reload: one for each of repacking_for() the step.
};

// All that a tuner needs to know of a device that it does not open.
struct DeviceFacts {
  DeviceInfo info;
  int driver_version = 0;  // CUDA only.
  std::string pci_bus_id;  // A real GPU only.
};

struct Reply {
  enum class Status : std::uint8_t { Done, Wrong, Failed, BadInput, Unavailable };

  Status status = Status::Done;
  std::vector<double> seconds;
  std::string detail;
  DeviceFacts device;  // In the answer to an Assignment with no descriptor.
};

inline void transfer(Archive& archive, Assignment& assignment) {
  archive(assignment.device, assignment.cpu_threads, assignment.descriptor, assignment.dims,
          assignment.seed);
}

inline void transfer(Archive& archive, Binary& binary) { archive(binary.code, binary.ptx); }

inline void transfer(Archive& archive, Request& request) {
  archive(request.kind, request.step, request.config, request.binary, request.samples,
          request.repacking);
}

inline void transfer(Archive& archive, DeviceFacts& device) {
  DeviceInfo& info = device.info;
  archive(info.name, info.model, info.target, info.estimated, device.driver_version,
          device.pci_bus_id);
}

inline void transfer(Archive& archive, Reply& reply) {
  archive(reply.status, reply.seconds, reply.detail, reply.device);
}

}  // namespace ks
