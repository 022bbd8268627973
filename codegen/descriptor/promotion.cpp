#include "codegen/descriptor/promotion.h"

#include <fmt/core.h>

#include <array>

namespace ks::descriptor {
namespace {

int kind_of(DType dtype) { return is_floating(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }

}  // namespace

DType promote_types(DType a, DType b) {
  if (a == b || b == DType::Bool) return a;
  if (a == DType::Bool) return b;
  const bool same_kind = kind_of(a) == kind_of(b);
  for (const DType dtype : {a, b}) {
    const bool is_float8 = is_floating(dtype) && size_of(dtype) == 1;
    const bool is_wide_unsigned = is_a(dtype, kUnsigned) && size_of(dtype) > 1;
    if (is_float8 || (is_wide_unsigned && same_kind)) {
      reject(
          fmt::format("{} and {} have no common type; cast one of them", name_of(a), name_of(b)));
    }
  }
  if (!same_kind) return is_floating(a) ? a : b;
  if (size_of(a) != size_of(b)) return size_of(a) > size_of(b) ? a : b;
  return is_floating(a) ? DType::Float32 : DType::Int16;
}

DType result_type(std::span<const Value> operands) {
  constexpr std::array kNumberTypes = {DType::Bool, DType::Int64, DType::Float32};
  std::array by_rank = {DType::Bool, DType::Bool, DType::Bool};
  for (const Value& x : operands) {
    DType& common = by_rank[x.is_number() ? 2 : x.rank() == 0 ? 1 : 0];
    common = promote_types(common, x.is_number() ? kNumberTypes[kind_of(x.dtype())] : x.dtype());
  }
  DType result = DType::Bool;
  for (const DType dtype : by_rank) {
    if (kind_of(dtype) > kind_of(result)) result = dtype;
  }
  return result;
}

bool can_cast(DType from, DType to) { return kind_of(from) <= kind_of(to); }

void expect_category(DType dtype, int categories) {
  if (!is_a(dtype, categories)) reject(fmt::format("not defined for {}", name_of(dtype)));
}

}  // namespace ks::descriptor
