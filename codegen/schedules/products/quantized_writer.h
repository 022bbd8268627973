#pragma once

// The functors that the schedules of quantised matrices share.
// templates/common/schedule/quantized.h describes them.

#include "codegen/schedules/products/code_tile.h"
#include "codegen/schedules/products/writer.h"

namespace ks {

// How codes become levels: by a table of so many entries or, with none, by a conversion.
struct LevelTable {
  std::int64_t entries = 0;
  std::int64_t first = 0;  // The code of the first entry, or the zero point.
};

// `codes` is their range, unless they are floats.
LevelTable choose_levels(const Target& target, const std::optional<Range>& codes,
                         std::optional<std::int64_t> zero_point);

// The scale, or else 1, and the parameters: the members of the templates' Group.
std::vector<ValueId> group_values(ValueDag& values, const QuantizedFactor& factor, DType real);

// (at, group, arguments...) -> `weight`, which is a function of `arguments` and of the parameters.
void write_weight(ProductWriter& product, const QuantizedFactor& factor, ValueId weight,
                  const std::vector<ValueId>& arguments, const Layout& layout);

// The two factors as they were written, an element at a time.
void write_plain_factors(ProductWriter& product, const ProductShape& shape);

// Statements that go before a slab's own.
using SlabPrologue = std::function<Code(int slab)>;

// All of a tile's functors, in the order in which its schedules take them, and the constants that
// describe it.
Schedule write_tile(KernelWriter& writer, ProductWriter& product, const CodeTile& tile,
                    const SlabPrologue& prologue);

// What a step reads: its codes and its scale work.
Kernel step_scope(const CodeTile& tile);
// The lanes of the functors that give the vectors.
int vector_width(const CodeTile& tile);
// The tile's, as the templates' Extents takes them.
Shape tile_extents(const CodeTile& tile);

}  // namespace ks
