#include "codegen/schedules/products/attention.h"

#include <algorithm>

#include "codegen/ir/factors.h"
#include "codegen/schedules/parameters.h"
#include "codegen/schedules/products/writer.h"

namespace ks {
namespace {

constexpr std::int64_t kMostKeySplits = 64;
constexpr std::int64_t kFewestKeysInASplit = 32;
constexpr std::int64_t kKeysAhead = 64;
// A cache of keys is short when it is first seen, and grows.
constexpr std::int64_t kKeysOfAGrownCache = 1024;

// (at, score) -> cap * tanh(score / cap)
void write_cap(ProductWriter& product, ValueId cap, const Layout& layout) {
  ValueDag& values = product.values();
  const ValueId score = values.argument(DType::Float32);
  const ValueId inverse = values.map(Op::Div, {values.integer(DType::Float32, 1), cap});
  const ValueId unit = values.map(Op::Tanh, {values.map(Op::Mul, {score, inverse})});
  product.function("capped", values.map(Op::Mul, {unit, cap}), {{score, "score"}}, layout,
                   "const auto& score");
}

}  // namespace

AttentionShape::AttentionShape(const Problem& problem)
    : kernel(problem.kernel),
      attention(kernel.attention.value()),
      feature_axis(static_cast<int>(kernel.shape.size()) - 1),
      key_axis(feature_axis - 1),
      output_axis(feature_axis - 2) {
  // Queries that share their keys, as a group of heads does, are more rows of one batch.
  const std::vector<bool> keys = axes_used(kernel, attention.operands[kKey]);
  const std::vector<bool> values = axes_used(kernel, attention.operands[kValue]);
  for (int axis = 0; axis + 1 < output_axis; ++axis) {
    (attention.causal || keys[axis] || values[axis] ? batch_axes : row_axes).push_back(axis);
  }
  row_axes.push_back(output_axis - 1);
  const DType given = kernel.values[attention.operands[kKey].value].dtype;
  if (problem.target.is_cuda() && (given == DType::Float16 || problem.target.sm >= 80))
    element = given;
}

Schedule write_attention(KernelWriter& writer, const AttentionShape& shape,
                         std::string_view function, AttentionWidths widths, const Config& config,
                         Code& body) {
  const Target& target = writer.problem().target;
  const std::vector<Factor>& factors = shape.attention.operands;
  ProductWriter product(writer, shape.kernel.values, body);
  const auto write_tiles = [&](std::string_view name, AttentionOperand operand,
                               const std::vector<int>& lines, int axis) {
    const ValueId value = product.cast(factors[operand].value, shape.element);
    const Layout layout = shape.layout(lines, axis, widths.operands);
    if (target.sm >= 80)
      return product.packets_or_addresses(name, value, layout, factors[operand].checks);
    // A cache of keys comes from memory, and each is used only a few times.
    const bool asks_ahead = function == "decoding" && operand != kQuery;
    Code code = asks_ahead ? product.requests(value, layout, {kLine, kKeysAhead}) : Code();
    code.append(product.statements({value}, layout, factors[operand].checks));
    product.define(name, "auto at", code);
  };
  write_tiles("queries", kQuery, shape.row_axes, shape.feature_axis);
  write_tiles("keys", kKey, {shape.key_axis}, shape.feature_axis);
  write_tiles("values", kValue, {shape.key_axis}, shape.output_axis);
  const Layout scores = shape.layout(shape.row_axes, shape.key_axis, widths.biases);
  if (shape.kernel.values.is_constant(factors[kBias].value, 0) && factors[kBias].checks.empty()) {
    product.packets_or_none("biases", kNoValue, scores);
  } else {
    product.packets("biases", factors[kBias].value, scores, factors[kBias].checks);
  }
  product.packets("scale", factors[kScale].value, shape.layout({}, shape.key_axis, 1));
  const Layout results = shape.layout(shape.row_axes, shape.output_axis, widths.results);
  if (factors.size() > kCap) {
    write_cap(product, factors[kCap].value, results);
  } else {
    product.none();
  }
  product.results(results);
  product.call(function,
               {shape.batches(), shape.rows(), shape.size(shape.output_axis), shape.keys()});

  const std::int64_t splits = value_of(config, "splits", 1);
  const std::int64_t packets = (shape.size(shape.output_axis) - 1) / widths.results + 1;
  const Expr partials =
      splits > 1 ? shape.batches() * shape.rows() * splits * (packets + 1) * widths.results : 0;
  writer.note_magnitude(partials);
  writer.note_magnitude(shape.keys() + 2 * splits * config.at("keys"));
  return {.width = widths.results,
          .constants = {{"kTail", shape.size(shape.output_axis) % widths.results != 0},
                        {"kRows", config.at("rows")},
                        {"kKeys", config.at("keys")},
                        {"kRaggedKeys", mod(shape.keys(), config.at("keys")) != 0},
                        {"kFeatures", shape.size(shape.feature_axis)},
                        {"kOutputs", shape.size(shape.output_axis)},
                        {"kCausal", shape.attention.causal},
                        {"kSplits", splits}},
          .scratch_bytes = partials * size_of(DType::Float32)};
}

Parameter key_splits(const AttentionShape& shape) {
  return {"splits", powers_of_two(1, std::min(kMostKeySplits,
                                              shape.keys().range().max / kFewestKeysInASplit))};
}

std::int64_t choose_key_splits(const Problem& problem, const Config& config, std::int64_t tasks,
                               std::int64_t least_keys) {
  const AttentionShape shape(problem);
  const std::int64_t tiles = std::max<std::int64_t>(shape.tiles(config).evaluate(problem.sizes), 1);
  const std::int64_t keys = std::max(shape.keys().evaluate(problem.sizes),
                                     std::min(shape.keys().range().max, kKeysOfAGrownCache));
  const std::int64_t most = key_splits(shape).values.back();
  return powers_of_two(1, std::min({tasks / tiles, keys / least_keys, most})).back();
}

}  // namespace ks
