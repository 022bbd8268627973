#include "codegen/render/config.h"

#include <array>

namespace ks {
namespace {

// In the order of ScheduleId, from 1.
constexpr std::array<std::string_view, 14> kScheduleNames = {
    "reduction",    "gemm",      "gemv",       "column_gemv", "quantized_gemv",
    "integer_gemv", "attention", "decoding",   "packed",      "byte_gemm",
    "decode_first", "mma_gemv",  "wgmma_gemm", "convolution"};

}  // namespace

std::string value_text(std::string_view parameter, std::int64_t value) {
  const bool is_named = parameter == kSchedule && value >= 1 && value <= std::ssize(kScheduleNames);
  return is_named ? std::string(kScheduleNames[value - 1]) : std::to_string(value);
}

Config without_overlap(Config config) {
  config.erase(std::string(kOverlap));
  return config;
}

std::string to_string(const Config& config) {
  std::string text;
  for (const auto& [name, value] : config) {
    const std::string setting = name + "=" + value_text(name, value);
    // The schedule comes first, since it gives the others their meaning.
    text.insert(name == kSchedule ? 0 : text.size(), setting + " ");
  }
  if (!text.empty()) text.pop_back();
  return text;
}

}  // namespace ks
