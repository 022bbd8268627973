#pragma once

#include <optional>
#include <vector>

#include "codegen/schedules/products/shape.h"

namespace ks {

// A quantised matrix that can be dequantised two weights at a time, in a half type, with each
// weight within a few roundings of its value and a zero weight exact.
// templates/cuda/schedule/pair_dequantizer.h does that.
struct PairFormat {
  // Nothing, if the matrix has no such form. What it finds is added to `values`.
  static std::optional<PairFormat> of(ValueDag& values, const ProductShape& shape, DType half);

  bool has_table() const { return !zero_point; }
  int table_bytes() const;
  // The half types' Config.
  std::vector<std::pair<std::string_view, std::int64_t>> constants() const;

  ValueId codes = kNoValue;
  Range range;
  int bits = 0;
  ValueId code = kNoValue;   // An argument,
  ValueId level = kNoValue;  // and what it stands for.
  std::optional<std::int64_t> zero_point;
  std::int64_t group = 0;
  int mantissa_bits = 0;

  // What a group shares, as PairDequantizer's `group` takes it or, if `is_centred`,
  // `centred_group`. Any may be absent from the first.
  std::vector<ValueId> shared{kNoValue, kNoValue, kNoValue};
  bool is_centred = false;
  bool is_sloped = false;  // Whether centring needs a division.
  bool shrinks = false;    // Whether the slope is rounded to float16, whose range is narrow.
};

}  // namespace ks
