#include <algorithm>
#include <array>
#include <charconv>

#include "codegen/render/launch.h"
#include "runtime/compile/compiler.h"

namespace ks {
namespace {

struct Architecture {
  int sm;
  // Of a multiprocessor.
  int shared_kib;
  int threads;
  int blocks;
  // Of the GPU that is named beside it.
  int processors;
  int cache_mib;
};

constexpr std::array<Architecture, 7> kArchitectures = {{
    {75, 64, 1024, 16, 40, 4},       // T4
    {80, 164, 2048, 32, 108, 40},    // A100
    {86, 100, 1536, 16, 82, 6},      // RTX 3090
    {89, 100, 1536, 24, 128, 72},    // RTX 4090
    {90, 228, 2048, 32, 132, 50},    // H100
    {100, 228, 2048, 32, 148, 126},  // B200
    {120, 100, 1536, 24, 170, 96},   // RTX 5090
}};

const Architecture& nearest_architecture(int sm) {
  const auto newer = std::ranges::upper_bound(kArchitectures, sm, {}, &Architecture::sm);
  return newer == kArchitectures.begin() ? *newer : newer[-1];
}

// The greatest number that `unit` follows, as in "Used 18 registers".
int reported(std::string_view log, std::string_view unit) {
  int greatest = 0;
  for (std::size_t end = log.find(unit, 1); end != std::string_view::npos;
       end = log.find(unit, end + 1)) {
    const std::size_t begin = log.find_last_not_of("0123456789", end - 1) + 1;
    int value = 0;
    std::from_chars(log.data() + begin, log.data() + end, value);
    greatest = std::max(greatest, value);
  }
  return greatest;
}

// Of each block's shared memory, by the driver.
int reserved_bytes(int sm) { return sm >= 80 ? 1024 : 0; }

constexpr std::string_view kEntryComment = "\n// Kernsmith's entry point: ";

// A user's file may hold other kernels too.
std::string_view report_on_entry(const Binary& binary) {
  const std::string heading = "Compiling entry function '";
  const std::size_t start = binary.log.find(heading + entry_point_of(binary) + "'");
  if (start == std::string::npos) return binary.log;
  return std::string_view(binary.log).substr(start, binary.log.find(heading, start + 1) - start);
}

int round_up(int value, int unit) { return (value + unit - 1) / unit * unit; }

}  // namespace

Target typical_cuda_target(int sm) {
  const Architecture& architecture = nearest_architecture(sm);
  return {.kind = Target::Kind::Cuda,
          .sm = sm,
          .processors = architecture.processors,
          .cache_bytes = std::int64_t{architecture.cache_mib} << 20,
          .shared_bytes = (architecture.shared_kib << 10) - reserved_bytes(sm)};
}

void set_entry_point(Binary& binary, std::string_view name) {
  binary.ptx.append(kEntryComment).append(name) += '\n';
}

std::string entry_point_of(const Binary& binary) {
  const std::size_t last_line = binary.ptx.rfind('\n', binary.ptx.size() - 2);
  std::string_view line =
      std::string_view(binary.ptx).substr(std::min(last_line, binary.ptx.size()));
  if (!line.starts_with(kEntryComment)) return kEntryPoint;
  line.remove_prefix(kEntryComment.size());
  return std::string(line.substr(0, line.find('\n')));
}

Resources resources_of(const Binary& binary) {
  if (binary.ptx.empty()) return {};
  const std::string_view log = report_on_entry(binary);
  return {.registers = reported(log, " registers"),
          .spill_bytes = reported(log, " bytes spill stores"),
          .stack_bytes = reported(log, " bytes stack frame"),
          .shared_bytes = reported(log, " bytes smem")};
}

int exact_architecture_of(const Binary& binary) {
  constexpr std::string_view kTarget = "\n.target sm_";
  const std::size_t at = binary.ptx.find(kTarget);
  if (at == std::string::npos) return 0;
  int sm = 0;
  const char* const text = binary.ptx.c_str();
  const char* const end =
      std::from_chars(text + at + kTarget.size(), text + binary.ptx.size(), sm).ptr;
  return *end == 'a' ? sm : 0;
}

double occupancy(int sm, const Resources& resources, int threads) {
  const Architecture& limits = nearest_architecture(sm);
  const int warps = round_up(std::max(threads, 1), 32) / 32;
  // A warp's registers come, in 256s, from one of four files of 16K.
  const int warp_registers = round_up(std::max(resources.registers, 1) * 32, 256);
  const int shared_bytes = round_up(resources.shared_bytes + reserved_bytes(sm), 128);
  const int blocks =
      std::min({limits.blocks, limits.threads / 32 / warps, 16384 / warp_registers * 4 / warps,
                limits.shared_kib * 1024 / std::max(shared_bytes, 1)});
  return 32.0 * blocks * warps / limits.threads;
}

}  // namespace ks
