#pragma once

#include <cstdint>

namespace ks {

// What code generation needs to know of a device.
struct Target {
  enum class Kind : std::uint8_t { Cpu, Cuda };

  Kind kind = Kind::Cpu;
  int sm = 0;                           // CUDA: 80 for sm_80.
  int register_bytes = 16;              // CPU: 16, 32 or 64.
  int processors = 1;                   // Threads, or streaming multiprocessors.
  std::int64_t cache_bytes = 32 << 20;  // The last level.
  bool multiplies_bfloat16 = false;     // CPU: two at a time, in one instruction.

  bool is_cuda() const { return kind == Kind::Cuda; }
};

}  // namespace ks
