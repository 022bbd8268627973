#pragma once

#include <cstdint>

namespace ks {

// True of every CUDA architecture.
constexpr std::int64_t kWarp = 32;
constexpr std::int64_t kMostSharedBytes = 48 << 10;  // In a block, unless it opts in to more.
constexpr int kWidestAccess = 16;                    // Bytes in a thread's load or store.

constexpr std::int64_t kCacheLine = 64;  // On the CPU.

// What code generation needs to know of a device.
struct Target {
  enum class Kind : std::uint8_t { Cpu, Cuda };

  Kind kind = Kind::Cpu;
  int sm = 0;                                    // CUDA: 80 for sm_80.
  int register_bytes = 16;                       // CPU: 16, 32 or 64.
  int processors = 1;                            // Threads, or streaming multiprocessors.
  std::int64_t cache_bytes = 32 << 20;           // The last level.
  bool multiplies_bfloat16 = false;              // CPU: two at a time, in one instruction.
  bool has_amx = false;                          // CPU: whole tiles of them.
  std::int64_t shared_bytes = kMostSharedBytes;  // CUDA: the most that a block may opt in to.
  bool serves_later_gpus = false;                // CUDA: its code must run on them too.

  // Whether a * b + c takes one instruction.
  bool has_fma() const { return is_cuda() || register_bytes > 16; }
  bool is_cuda() const { return kind == Kind::Cuda; }

  // How many blocks with so much dynamic shared memory fit on a multiprocessor. It leaves room for
  // the static memory of a prologue, and for what the driver reserves from sm_80.
  std::int64_t blocks_that_fit(std::int64_t dynamic_bytes) const {
    constexpr std::int64_t kStaticBytes = 512;
    const std::int64_t reserved = sm >= 80 ? 1024 : 0;
    return (shared_bytes + reserved) / (dynamic_bytes + kStaticBytes + reserved);
  }
};

}  // namespace ks
