#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "codegen/render/target.h"
#include "runtime/compile/compiler.h"

namespace ks {

struct InstructionSet {
  std::string_view name;          // "avx512", "avx2" or "portable".
  std::string_view architecture;  // The same, but "portable" is "x86_64" or "aarch64".
  int register_bytes;
  std::string_view flags;  // For the host compiler, separated by spaces.
  bool multiplies_bfloat16 = false;
  bool has_amx = false;

  // `target`, but with these instructions.
  Target applied_to(Target target) const;
};

// Those of this kind of machine. Each includes the ones before it.
std::span<const InstructionSet> instruction_sets();

// The best that this machine has, but no better than KERNSMITH_CPU_ISA names.
const InstructionSet& host_instruction_set();

// This machine need not be able to run the code.
std::shared_ptr<const Compiler> host_compiler(const InstructionSet& instructions);

}  // namespace ks
