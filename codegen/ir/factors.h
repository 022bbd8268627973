#pragma once

// What the descriptor, fusion and the reference all need to know of a product's operands.

#include <optional>

#include "codegen/ir/graph.h"

namespace ks {

// [..., L, E], [..., S, E], [..., S, F], [..., L, S] and [..., 1, 1], which give [..., L, F].
// With a cap, which is shaped as the scale, a score is cap * tanh(score / cap) before its bias.
enum AttentionOperand : std::uint8_t { kQuery, kKey, kValue, kBias, kScale, kCap };

// The sizes that a Matmul or an Attention node sums over. Empty for any other.
Shape summed_sizes(const Graph& graph, const Node& node);

// The type in which products of `dtype` are summed.
constexpr DType accumulator_type(DType dtype) {
  if (is_floating(dtype)) return dtype == DType::Float64 ? dtype : DType::Float32;
  return size_of(dtype) == 8 ? DType::Int64 : DType::Int32;
}

// The narrowest type to which a Matmul's operands may be rounded.
DType narrowest_factor_type(const Graph& graph, const Node& matmul);

// Whether a float tensor is dequantised from codes: it has an integer, a float8 or an entry of a
// small table for each element, or a part of a codebook's entry, and all else that it needs is
// shared by several elements. A product never writes such a factor to memory. This alone decides
// that; QuantizedFactor then takes it apart.
bool is_dequantized(const Graph& graph, NodeId id);

// Whether it is a gather along its first axis, of whole slices. Its index costs nothing to repeat.
bool gathers_slices(const Graph& graph, const Node& node);

// Whether it is computed from matrices that an index chooses, as an expert's weights are.
bool is_chosen_matrix(const Graph& graph, NodeId id);

// Whether it is dequantised from float8 codes, which tensor cores may multiply as they are.
bool has_float8_codes(const Graph& graph, NodeId id);

// For a dequantised node that scales, offsets, casts or views another, which operand that one is.
std::optional<int> dequantized_operand(const Graph& graph, NodeId id);

}  // namespace ks
