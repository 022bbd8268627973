#pragma once

#include <atomic>

#include "runtime/device/cuda_context.h"
#include "runtime/device/device.h"
#include "runtime/support/lazy.h"

namespace ks {

// Device::time() on CUDA. A short kernel ends before the host has queued the next thing, so events
// around it would time the host. Each sample therefore waits behind a blocker, a kernel that spins
// until the host has queued the whole sample.
class CudaTimer {
 public:
  CudaTimer(const CudaContext& context, Device& device) : context_(context), device_(device) {}

  std::vector<double> time(const std::function<void()>& work, const TimingOptions& options);

 private:
  struct Tools {
    Memory filler;  // Writing it flushes the cache.
    std::size_t filler_bytes = 0;
    std::shared_ptr<const Module> blocker;
    FaultWord released;  // The latest ticket whose blocker may end.
  };

  Tools make_tools() const;
  std::shared_ptr<void> make_event() const;
  void flush_cache(const Tools& tools) const;

  CudaContext context_;
  Device& device_;
  Lazy<Tools> tools_;
  std::atomic<std::int32_t> tickets_ = 0;
};

}  // namespace ks
