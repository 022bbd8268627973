#pragma once

#include <string_view>

namespace ks {

struct InstructionSet {
  std::string_view name;  // "avx512", "avx2" or "portable".
  int register_bytes;
  std::string_view flags;  // For the host compiler, separated by spaces.
};

// The best that this machine has, but no better than KERNSMITH_CPU_ISA names.
const InstructionSet& host_instruction_set();

}  // namespace ks
