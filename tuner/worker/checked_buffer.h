#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "codegen/fusion/pipeline.h"
#include "runtime/device/device.h"
#include "tuner/worker/output_check.h"

namespace ks {

// Device memory between two guard zones. The device must outlive it.
class GuardedMemory {
 public:
  // Its address is `offset` past a multiple of 256.
  GuardedMemory(Device& device, std::size_t bytes, std::size_t offset = 0);

  std::byte* data() const;
  std::size_t size() const { return bytes_; }

  void fill(std::uint8_t value);  // The guards too.
  bool guards_hold(std::uint8_t value) const;

 private:
  Device* device_;
  std::size_t bytes_;
  std::size_t offset_;
  Memory memory_;
};

// A step's buffer that knows what it must hold before and after a run.
class CheckedBuffer {
 public:
  // It holds zeros.
  CheckedBuffer(Device& device, const Buffer& buffer, const DimValues& dims,
                std::size_t offset = 0);

  void* data() const { return memory_.data(); }
  std::span<std::byte> bytes() const { return {memory_.data(), memory_.size()}; }

  // The next two describe the latest pass. Where a buffer has both, call them in this order.
  void add_pass();
  void must_give(OutputCheck check);
  void starts_with(const HostTensor& values);

  HostTensor read() const;

  // Leaves nothing of earlier runs.
  void reset(int pass);
  // What the run since reset() did wrong here, if anything.
  std::optional<std::string> inspect(bool is_default);

 private:
  // A run on one set of data.
  struct Pass {
    std::optional<OutputCheck> expected;
    std::vector<std::byte> initial;   // The memory before it, gaps included. Empty for poison.
    std::vector<std::byte> accepted;  // The same after the latest right run.
  };

  std::uint8_t poison() const;
  bool holds(const std::vector<std::byte>& image) const;
  std::optional<std::string> inspect_values(bool is_default);

  Device* device_;
  DType dtype_;
  std::vector<std::int64_t> shape_;
  std::vector<std::int64_t> strides_;
  GuardedMemory memory_;

  std::vector<Pass> passes_;
  Pass* pass_ = nullptr;
  bool is_initial_ = false;
};

}  // namespace ks
