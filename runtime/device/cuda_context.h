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

  // These call the driver in this context, and leave the thread's current context as it was. They
  // are exempt from the restrictions of a graph capture that another part of the process makes.
  template <typename Function, typename... Arguments>
  cu::Result try_call(const Function& function, Arguments... arguments) const noexcept {
    return in_context([&] {
      int mode = cu::kCaptureRelaxed;
      if (const cu::Result error = driver_->exchange_capture_mode.address(&mode)) return error;
      const cu::Result result = function.address(arguments...);
      driver_->exchange_capture_mode.address(&mode);
      return result;
    });
  }

  template <typename Function, typename... Arguments>
  void call(const Function& function, Arguments... arguments) const {
    driver_->check(try_call(function, arguments...), function.name);
  }

  // Quicker, for what no capture restricts.
  template <typename Function, typename... Arguments>
  void call_directly(const Function& function, Arguments... arguments) const {
    driver_->check(in_context([&] { return function.address(arguments...); }), function.name);
  }

 private:
  template <typename Action>
  cu::Result in_context(const Action& action) const noexcept {
    cu::Handle current = nullptr;
    if (const cu::Result error = driver_->current_context.address(&current)) return error;
    if (current == handle_) return action();
    if (const cu::Result error = driver_->push_context.address(handle_)) return error;
    const cu::Result result = action();
    driver_->pop_context.address(&current);
    return result;
  }

  const CudaDriver* driver_;
  cu::Handle handle_ = nullptr;
};

}  // namespace ks
