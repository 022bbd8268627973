#pragma once

#include <optional>

#include "codegen/schedules/products/shape.h"

namespace ks {

// A factor that TMA can copy. Its map's axes are the one that it is stored along, the other of the
// lines and K, and the batches.
struct MappedFactor {
  int buffer = 0;
  TensorMap<Expr> map;  // Its box_rows are the schedule's to set.
  bool is_batched = false;
};

// Nothing, unless `value` is a plain load at strides that TMA takes. Otherwise the writer takes on
// the guards that this needs.
std::optional<MappedFactor> map_factor(KernelWriter& writer, const Value& value,
                                       const ProductShape& shape, const FactorLines& lines);

}  // namespace ks
