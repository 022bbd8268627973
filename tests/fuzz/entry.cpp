#include <cstddef>

#include "targets.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  try {
    ks::fuzz::FUZZ_TARGET({bytes, size});
  } catch (const std::invalid_argument& refusal) {
    ks::fuzz::ensure(*refusal.what() != '\0', "a refusal has a message");
  }
  return 0;
}
