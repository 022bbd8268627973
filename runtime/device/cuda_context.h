#pragma once

#include "runtime/device/cuda_driver.h"

namespace ks {

// A device's primary context, which we share with the host and never release. Cheap to copy.
class CudaContext {
 public:
  CudaContext(const CudaDriver& driver, int ordinal) : driver_(&driver) {
    int device = 0;
    driver.call(driver.device_get, &device, ordinal);
    driver.call(driver.retain_context, &handle_, device);
  }

  const CudaDriver& driver() const { return *driver_; }

  // Calls the driver in this context, and leaves the thread's current context as it was.
  template <typename Function, typename... Arguments>
  cu::Result try_call(const Function& function, Arguments... arguments) const noexcept {
    cu::Handle current = nullptr;
    if (const cu::Result error = driver_->current_context.address(&current)) return error;
    if (current == handle_) return function.address(arguments...);
    if (const cu::Result error = driver_->push_context.address(handle_)) return error;
    const cu::Result result = function.address(arguments...);
    driver_->pop_context.address(&current);
    return result;
  }

  template <typename Function, typename... Arguments>
  void call(const Function& function, Arguments... arguments) const {
    driver_->check(try_call(function, arguments...), function.name);
  }

 private:
  const CudaDriver* driver_;
  cu::Handle handle_ = nullptr;
};

}  // namespace ks
