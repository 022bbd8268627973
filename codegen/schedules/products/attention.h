#pragma once

// The attention schedules. A task takes a tile of queries through the keys, a tile at a time, and
// keeps the softmax's maximum and sum up to date as it goes. Their own parameters:
//
//   rows       queries in a tile. On CUDA a warp has 16 or 32 of them
//   keys       in a tile
//   splits     tasks that share the keys, at the cost of a second launch
//   registers  CPU: of queries, and
//   lines      CPU: keys or features, whose products stay in registers

#include <string_view>
#include <vector>

#include "codegen/schedules/products/shape.h"

namespace ks {

// The kernel's last axes are the queries, the values' features, the keys and their features.
struct AttentionShape {
  explicit AttentionShape(const Problem& problem);

  Expr batches() const { return element_count(kernel.extents(batch_axes)); }
  Expr rows() const { return element_count(kernel.extents(row_axes)); }
  Expr keys() const { return kernel.shape[key_axis]; }
  std::int64_t size(int axis) const { return kernel.shape[axis].constant(); }
  Expr tiles(const Config& config) const { return batches() * ceil_div(rows(), config.at("rows")); }

  Layout layout(const std::vector<int>& line_axes, int axis, int width) const {
    return lay_out(kernel, width, line_axes, batch_axes, {axis});
  }

  const Kernel& kernel;
  const Attention& attention;
  int feature_axis, key_axis, output_axis;
  std::vector<int> batch_axes, row_axes;
  DType element = DType::Float32;  // In which the schedule holds its tiles.
};

struct AttentionWidths {
  int operands, biases, results;
};

// The functors, the call of `function`, and all of its schedule but the launches.
Schedule write_attention(KernelWriter& writer, const AttentionShape& shape,
                         std::string_view function, AttentionWidths widths, const Config& config,
                         Code& body);

Parameter key_splits(const AttentionShape& shape);
// As many as make `tasks`, while each still has `least_keys`.
std::int64_t choose_key_splits(const Problem& problem, const Config& config, std::int64_t tasks,
                               std::int64_t least_keys);

}  // namespace ks
