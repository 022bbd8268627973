#include "client/client.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "runtime/compile/compiler.h"

namespace ks::sim {
namespace {

int ordinal_of(int sm) {
  constexpr std::array kArchitectures{80, 75, 86, 89, 90, 100, 120};
  return static_cast<int>(std::find(kArchitectures.begin(), kArchitectures.end(), sm) -
                          kArchitectures.begin());
}

}  // namespace

void check(int status) {
  if (status == Success) return;
  throw std::runtime_error("error " + std::to_string(status) + ": " + kernsmithSimLastError());
}

std::string compile_to_ptx(const std::string& cuda, int sm) {
  return cuda_compiler(sm)->compile("#define KERNEL extern \"C\" __global__ void k\n" + cuda).ptx;
}

Client::Client(int sm) : sm_(sm), device_(ordinal_of(sm)) {
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context_, device_));
  check(cuCtxPushCurrent_v2(context_));
}

Client::~Client() {
  cuCtxPopCurrent_v2(nullptr);
  cuDevicePrimaryCtxRelease_v2(device_);
  kernsmithSimSetOption("races", 1);
  kernsmithSimSetOption("max_instructions", uint64_t{1} << 28);
}

CuHandle Client::load(const std::string& ptx, const char* name) {
  CuHandle kernel = nullptr;
  check(cuModuleLoadData(&module_, ptx.c_str()));
  check(cuModuleGetFunction(&kernel, module_, name));
  return kernel;
}

CuPointer Client::allocate(size_t bytes) {
  CuPointer address = 0;
  check(cuMemAlloc_v2(&address, bytes));
  return address;
}

KernsmithSimCounters Client::counters() const {
  KernsmithSimCounters result{};
  check(kernsmithSimLastLaunch(device_, &result));
  return result;
}

}  // namespace ks::sim
