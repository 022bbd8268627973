// A libcuda.so.1 whose every function fails with the code in MOCK_CUDA_ERROR.

#include <cstdlib>
#include <string>

namespace {

int fail() { return std::stoi(std::getenv("MOCK_CUDA_ERROR")); }

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int cuGetProcAddress_v2(const char* /*name*/,
                                                                  int (**function)()) {
  *function = fail;
  return 0;
}
