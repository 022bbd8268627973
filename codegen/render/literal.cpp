#include "codegen/render/literal.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

namespace ks {
namespace {

std::string literal(Scalar value) {
  const DType dtype = value.dtype();
  if (is_floating(dtype)) {
    const double real = value.real();
    const bool is_small_integer = real == std::trunc(real) && std::abs(real) < 1e6;
    return (is_small_integer ? fmt::format("{:.1f}", real) : fmt::format("{:a}", real)) +
           (dtype == DType::Float32 ? "f" : "");
  }
  if (dtype == DType::Bool) return value.bits() != 0 ? "true" : "false";
  if (value.integer() > -0x10000 && value.integer() < 0x100 &&
      (is_a(dtype, kSigned) || value.integer() >= 0)) {
    return std::to_string(value.integer());
  }
  return is_a(dtype, kSigned) ? fmt::format("{}({:#x})", name_of(dtype), value.bits())
                              : fmt::format("{:#x}", value.bits());
}

}  // namespace

std::string packet_literal(std::span<const Scalar> values, int lanes) {
  const DType dtype = values[0].dtype();
  const auto is_finite = [](Scalar value) { return std::isfinite(value.real()); };
  if (is_storage(dtype) || !std::all_of(values.begin(), values.end(), is_finite)) {
    std::vector<Scalar> bits;
    for (const Scalar value : values)
      bits.push_back(Scalar::from_bits(unsigned_of_size(size_of(dtype)), value.bits()));
    return fmt::format("bitcast<{}>({})", name_of(dtype), packet_literal(bits, lanes));
  }
  if (std::all_of(values.begin(), values.end(), [&](Scalar value) { return value == values[0]; })) {
    return fmt::format("splat<{}, {}>({})", name_of(dtype), lanes, literal(values[0]));
  }
  std::vector<std::string> texts;
  for (const Scalar value : values) texts.push_back(literal(value));
  return fmt::format("vec_of<{}>({})", name_of(dtype), fmt::join(texts, ", "));
}

}  // namespace ks
