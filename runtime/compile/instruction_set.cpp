#include "runtime/compile/instruction_set.h"

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "runtime/support/system.h"

namespace ks {
namespace {

// Features are spelled out, because -march=native would make a binary depend on more than its key,
// and older compilers do not know -march=x86-64-v3.
constexpr std::array<InstructionSet, 6> kInstructionSets = {{
#ifdef __x86_64__
    {"portable", "x86_64", 16, "-march=x86-64"},
#elif defined(__aarch64__)
    {"portable", "aarch64", 16, "-march=armv8-a -fsigned-char"},
#else
    {"portable", "portable", 16, "-fsigned-char"},
#endif
    {"avx2", "avx2", 32, "-march=x86-64 -mavx2 -mfma -mf16c -mbmi -mbmi2"},
    {"avx512", "avx512", 64,
     "-march=x86-64 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mavx512f -mavx512bw -mavx512dq -mavx512vl"},
    {"avx512vnni", "avx512vnni", 64,
     "-march=x86-64 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mavx512f -mavx512bw -mavx512dq -mavx512vl "
     "-mavx512vnni"},
    {"avx512bf16", "avx512bf16", 64,
     "-march=x86-64 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mavx512f -mavx512bw -mavx512dq -mavx512vl "
     "-mavx512vnni -mavx512bf16",
     true},
    {"amx", "amx", 64,
     "-march=x86-64 -mavx2 -mfma -mf16c -mbmi -mbmi2 -mavx512f -mavx512bw -mavx512dq -mavx512vl "
     "-mavx512vnni -mavx512bf16 -mamx-tile -mamx-bf16",
     true, true},
}};

// Linux lends the tile registers only to a process that asks, since they enlarge signal frames. It
// refuses if the processor has none, and all that have them multiply bfloat16.
bool may_use_amx() {
#ifdef __x86_64__
  constexpr int kRequestPermission = 0x1023, kTileData = 18;  // Older headers lack these.
  static const bool granted = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return granted;
#else
  return false;
#endif
}

int best_level(int most) {
#ifdef __x86_64__
  // Every processor with AVX2 has F16C, for which not every compiler has a test.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
      __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2")) {
    const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    if (!wide) return 1;
    if (!__builtin_cpu_supports("avx512vnni")) return 2;
    if (!__builtin_cpu_supports("avx512bf16")) return 3;
    return most > 4 && may_use_amx() ? 5 : 4;
  }
#endif
  return 0;
}

}  // namespace

Target InstructionSet::applied_to(Target target) const {
  target.register_bytes = register_bytes;
  target.multiplies_bfloat16 = multiplies_bfloat16;
  target.has_amx = has_amx;
  return target;
}

std::span<const InstructionSet> instruction_sets() {
#ifdef __x86_64__
  return kInstructionSets;
#else
  return std::span(kInstructionSets).first(1);
#endif
}

const InstructionSet& host_instruction_set() {
  const std::string name = environment("KERNSMITH_CPU_ISA");
  const auto named = name.empty()
                         ? kInstructionSets.end() - 1
                         : std::ranges::find(kInstructionSets, name, &InstructionSet::name);
  if (named == kInstructionSets.end()) {
    throw std::invalid_argument(
        fmt::format("KERNSMITH_CPU_ISA is '{}', but must be amx, avx512bf16, avx512vnni, avx512, "
                    "avx2 or portable",
                    name));
  }
  const auto most = static_cast<int>(named - kInstructionSets.begin());
  return kInstructionSets[std::min(most, best_level(most))];
}

}  // namespace ks
