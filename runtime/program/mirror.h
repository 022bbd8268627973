#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/device/device.h"
#include "runtime/program/call.h"

namespace ks {

class Program;

// Copies of ranges of host memory on a device. Ranges that overlap share one copy, and each byte
// keeps its alignment. The device and the ranges must outlive it.
class HostMirror {
 public:
  using Bytes = std::span<std::byte>;

  // The copies start undefined.
  HostMirror(Device& device, std::vector<Bytes> ranges);

  // These take a range that it was made with.
  void* address_of(Bytes range) const;
  void upload(Bytes range) const;
  void download(Bytes range) const;

 private:
  struct Block {
    Bytes host;
    Memory memory;
  };

  Device& device_;
  std::vector<Block> blocks_;  // Disjoint, and by address.
};

// Runs a call whose tensors are on the host, with their strides, offsets and aliasing, and waits.
void run_mirrored(const Program& program, const Call& call);

}  // namespace ks
