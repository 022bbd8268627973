#pragma once

// What open_device() chooses between.

#include <memory>
#include <string>

#include "runtime/device/device.h"

namespace ks {

class CudaDriver;

// With 0 threads it follows OpenMP's count.
std::shared_ptr<Device> make_cpu_device(int threads);
std::shared_ptr<Device> make_cuda_device(const CudaDriver& driver, int ordinal, std::string name);

}  // namespace ks
