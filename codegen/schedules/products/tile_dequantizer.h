#pragma once

#include <string_view>
#include <vector>

#include "codegen/schedules/products/shape.h"

namespace ks {

// How a packet of a factor becomes elements of a CUDA gemm's tile: as `wrapper(roots...)`, or as
// the one root if there is no wrapper.
struct TileDequantizer {
  // What it finds is added to `values`, which start as the kernel's.
  TileDequantizer(ValueDag& values, const ProductShape& shape, const FactorLines& lines,
                  DType element);

  // About how many instructions it takes for each element of a packet.
  double cost(const Kernel& kernel, const ValueDag& values, const Layout& layout) const;

  std::vector<ValueId> roots;
  std::string_view wrapper;
};

}  // namespace ks
