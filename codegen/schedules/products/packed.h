#pragma once

// What the schedules for packed matrices share. They multiply in integers if the rows are quantised
// too, and give the epilogue the totals of all the right factors at once.

#include <optional>
#include <string>

#include "codegen/schedules/products/quantized.h"
#include "codegen/schedules/products/writer.h"

namespace ks {

struct PackedProduct {
  explicit PackedProduct(const Problem& given);

  // The functors and the call. A packet of results has `result_lanes`, and one of a group's values
  // `group_lanes`. On the CPU those are asked for `lead` elements of K ahead.
  Schedule write(KernelWriter& writer, Code& body, int group_lanes, int result_lanes,
                 std::int64_t lead) const;
  // The templates' PackedFormat for a right factor, in vectors of so many lanes.
  std::string format(std::size_t which, int lanes) const;
  // Whether one kernel can have all the right factors.
  bool has_one_format() const;
  int group() const;  // The elements of K that share the scales of both factors.

  const Problem& problem;
  const Contraction& product;
  ProductShape shape;
  ValueDag values;
  std::optional<QuantizedFactor> rows;  // If they are signed bytes with a scale.
};

}  // namespace ks
