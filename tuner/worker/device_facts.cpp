#include "tuner/worker/device_facts.h"

#include <array>

#include "runtime/device/cuda_driver.h"
#include "runtime/support/shared_library.h"

namespace ks {
namespace {

// Empty if the driver does not say.
std::string pci_bus_id(const CudaDriver& driver, const std::string& name) {
  int device = 0;
  driver.call(driver.device_get, &device, std::stoi(name.substr(name.find(':') + 1)));
  const auto get =
      SharedLibrary::open("libcuda.so.1").find<cu::Result(char*, int, int)>("cuDeviceGetPCIBusId");
  std::array<char, 32> id{};
  return get && get(id.data(), id.size() - 1, device) == cu::kSuccess ? id.data() : "";
}

}  // namespace

DeviceFacts facts_about(const DeviceInfo& device) {
  if (!device.target.is_cuda()) return {device};
  if (device.estimated) return {device, CudaDriver::simulator().version()};
  const CudaDriver& driver = CudaDriver::real();
  return {device, driver.version(), pci_bus_id(driver, device.name)};
}

}  // namespace ks
