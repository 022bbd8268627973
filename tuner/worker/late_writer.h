#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "runtime/device/device.h"

namespace ks {

// A kernel for sm_90 and later that is the worst to overlap: it lets the next one start at once,
// and only a while later complements every byte of some buffers. The device must outlive it.
class LateWriter {
 public:
  // It also touches up to 15 bytes after each buffer, which must be aligned to 16.
  LateWriter(Device& device, const std::vector<std::span<std::byte>>& buffers);

  void launch() const;  // On the default stream.

 private:
  std::shared_ptr<const Module> module_;
  Memory table_;
  std::size_t table_bytes_;
};

}  // namespace ks
