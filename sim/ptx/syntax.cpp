#include "sim/ptx/syntax.h"

#include <bit>
#include <utility>

namespace ks::sim {

std::optional<Type> type_named(std::string_view name) {
  static constexpr std::pair<std::string_view, Type> kTypes[] = {
      {"b8", {Type::Bits, 8}},
      {"b16", kB16},
      {"b32", kB32},
      {"b64", kB64},
      {"u8", {Type::Unsigned, 8}},
      {"u16", {Type::Unsigned, 16}},
      {"u32", kU32},
      {"u64", {Type::Unsigned, 64}},
      {"s8", {Type::Signed, 8}},
      {"s16", {Type::Signed, 16}},
      {"s32", kS32},
      {"s64", {Type::Signed, 64}},
      {"pred", kPred},
      {"f16", kF16},
      {"f16x2", {Type::Ieee, 32, 2}},
      {"bf16", kBf16},
      {"bf16x2", {Type::Bfloat, 32, 2}},
      {"f32", kF32},
      {"f64", kF64},
      {"tf32", {Type::Tf32, 32}},
      {"e4m3", {Type::E4m3, 8}},
      {"e5m2", {Type::E5m2, 8}},
      {"e4m3x2", {Type::E4m3, 16, 2}},
      {"e5m2x2", {Type::E5m2, 16, 2}},
  };
  for (const auto& [spelling, type] : kTypes) {
    if (spelling == name) return type;
  }
  return std::nullopt;
}

std::optional<Space> space_named(std::string_view name) {
  if (name == "reg") return Space::Register;
  if (name == "global") return Space::Global;
  if (name == "const") return Space::Const;
  // With no instruction that maps an address to another block, a cluster's memory is one's own.
  if (name == "shared" || name == "shared::cta" || name == "shared::cluster") return Space::Shared;
  if (name == "local") return Space::Local;
  if (name == "param" || name == "param::entry" || name == "param::func") return Space::Param;
  return std::nullopt;
}

uint64_t ptx::Operand::bits_as(Type type) const {
  if (kind == Double && type == kF32) {
    return std::bit_cast<uint32_t>(static_cast<float>(std::bit_cast<double>(value)));
  }
  if (kind == Single && type == kF64) {
    return std::bit_cast<uint64_t>(double{std::bit_cast<float>(static_cast<uint32_t>(value))});
  }
  if (type == kPred) return value != 0 ? ~uint32_t{0} : 0;
  return value;
}

}  // namespace ks::sim
