#pragma once

#include <cstdint>
#include <vector>

#include "codegen/ir/cone.h"
#include "codegen/render/kernel_writer.h"
#include "codegen/render/layout.h"

namespace ks {

// The most lines that a factor may have, for the product to be a gemv.
inline constexpr std::int64_t kMostVectors = 8;

inline DType accumulator_of(const Kernel& kernel) {
  return kernel.values[kernel.product.value().rights[0].total].dtype;
}

// A factor as lines of the product's K, in each batch.
struct FactorLines {
  Factor factor;
  std::vector<int> axes;  // The kernel's axes along which only this factor moves.
  Expr count;
  // Of its largest load: whether that runs along K, or else across the lines,
  bool along_k = true;
  double bytes = 0;  // and how far it moves from one element to the next.
};

// A product's kernel as batches x rows x columns x K. What a factor is broadcast over becomes
// more lines of the other.
struct ProductShape {
  explicit ProductShape(const Problem& problem, std::size_t which = 0);  // Of the right factors.

  // Puts the rows on the side that a schedule may keep whole: the one with fewer lines, or the one
  // that is not dequantised. Returns whether that exchanged them.
  bool put_lesser_first(const DimValues& sizes);
  // Leaves `lines` one axis, so that packets can lie across them. The others become batches.
  void straighten(FactorLines& lines);

  Expr batches() const { return element_count(kernel->extents(batch_axes)); }
  Shape extents() const { return {batches(), rows.count, columns.count, size_k}; }

  // Packets along a line, or across the lines at one place in K, which is then the layout's line.
  Layout along(const FactorLines& lines, int width) const;
  Layout across(const FactorLines& lines, int width) const;
  Layout as_stored(const FactorLines& lines, int width) const;  // Whichever follows its memory.
  // Packets of results, across `inner` at one of `outer`.
  Layout results(const FactorLines& outer, const FactorLines& inner, int width) const;

  const Kernel* kernel;
  FactorLines rows;
  FactorLines columns;
  std::vector<int> batch_axes;
  int k_axis;
  Expr size_k;
  DType accumulator;
};

// The shape of a gemv, with the vectors as its rows.
ProductShape gemv_shape(const Problem& problem);
// Whether a gemv can have this many rows: at the problem's sizes or, in the general variant, at
// all.
bool are_few(const Expr& rows, const Problem& problem, Variant variant);
// The rows at the problem's sizes, from 1 to kMostVectors.
std::int64_t vector_count(const Problem& problem, const ProductShape& shape);
// The lanes of a gemv's sums: a register's on the CPU, and one on CUDA.
int gemv_lanes(const Problem& problem);

}  // namespace ks
