// scaled_dot_product_attention: one node where a kernel can keep a tile of queries on chip, and
// otherwise two products around the passes of a softmax.

#include <fmt/core.h>

#include <cmath>
#include <limits>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/ops/products.h"
#include "codegen/descriptor/promotion.h"
#include "codegen/ir/factors.h"

namespace ks::descriptor {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();
constexpr double kLeastCap = 1e-30;
constexpr std::int64_t kMostFeatures = 256;

// In the order of AttentionOperand.
struct Operands {
  Value query, key, value, bias, scale;
};

Value read_sequence(const Call& call, std::string_view name) {
  const Value x = call.read(name);
  const int least = call.flag("enable_gqa") ? 3 : 2;
  if (x.rank() < least) call[name].fail(fmt::format("expected at least {} dimensions", least));
  const DType dtype = call.tensor("query").dtype();
  if (x.dtype() != dtype) {
    call[name].fail(
        fmt::format("expected {}, like the query, not {}", name_of(dtype), name_of(x.dtype())));
  }
  return x;
}

// What is added to the scores, with at least two dimensions.
Value read_bias(const Call& call, DType dtype) {
  Lowering& lowering = call.lowering();
  if (!call.has("attn_mask")) return full(lowering, {1, 1}, 0, dtype);
  Value mask = call.read("attn_mask");
  while (mask.rank() < 2) mask = with_axis(mask, 0);
  if (mask.dtype() == DType::Bool)
    return where(mask, full(lowering, mask.shape(), 0, dtype), kNever);
  if (mask.dtype() != call.tensor("query").dtype() && mask.dtype() != DType::Float32) {
    call["attn_mask"].fail_type("a tensor of bool, float32 or the query's dtype");
  }
  return mask.to(dtype);
}

Operands read_operands(const Call& call) {
  const Value query = read_sequence(call, "query");
  expect_category(query.dtype(), kFloating);
  const DType dtype = compute_type(query.dtype());
  // With no features every score is 0, whatever the scale.
  const Value features = Value::number(call.lowering(), max(query.shape().back(), 1));
  const Value scale =
      call.has("scale") ? call.number("scale") : 1 / sqrt(features.to(DType::Float64));
  return {query, read_sequence(call, "key"), read_sequence(call, "value"), read_bias(call, dtype),
          full(call.lowering(), {1, 1}, scale, dtype)};
}

// The heads become [groups, heads in a group], which keys and values then broadcast over.
void group_heads(Operands& x) {
  Lowering& lowering = x.query.lowering();
  const Expr heads = x.query.shape().end()[-3];
  const Expr groups = x.key.shape().end()[-3];
  lowering.require_at_most(1, groups, "the keys need a head");
  lowering.require_equal(mod(heads, groups), 0, "the keys' heads must divide the query's");
  const auto split = [&](Value by_head) {
    Shape shape = by_head.shape();
    lowering.require_equal(shape.end()[-3], heads, "the mask must have the query's heads");
    shape.end()[-3] = floor_div(heads, groups);
    shape.insert(shape.end() - 3, groups);
    return reshape(by_head, shape);
  };
  x.query = split(x.query);
  x.key = with_axis(x.key, -2);
  x.value = with_axis(x.value, -2);
  if (x.bias.rank() > 2)
    x.bias = x.bias.shape().end()[-3] == 1 ? with_axis(x.bias, -2) : split(x.bias);
}

// Gives all the operands one rank, and one spelling of each size.
void conform_operands(Operands& x) {
  Lowering& lowering = x.query.lowering();
  const Shape batches = batches_of({x.query, x.key, x.value});
  const Expr queries = x.query.shape().end()[-2];
  const Expr keys = x.key.shape().end()[-2];
  const Expr features = x.query.shape().back();
  lowering.require_equal(features, x.key.shape().back(),
                         "queries and keys must have the same features");
  lowering.require_equal(keys, x.value.shape().end()[-2], "each key needs a value");
  Shape scores = batches;
  scores.insert(scores.end(), {queries, keys});
  const Shape bias = x.bias.shape();
  broadcast_index(lowering, bias, scores);

  x = {in_batches(x.query, batches, queries, features), in_batches(x.key, batches, keys, features),
       in_batches(x.value, batches, keys, x.value.shape().back()),
       in_batches(x.bias, batches, bias.end()[-2] == 1 ? 1 : queries, bias.back() == 1 ? 1 : keys),
       in_batches(x.scale, batches, 1, 1)};
}

bool suits_one_kernel(const Operands& x) {
  const auto fits = [](const Expr& features) {
    return features.is_constant() && features.constant() > 0 &&
           features.constant() <= kMostFeatures;
  };
  const int bytes = size_of(x.query.dtype());
  return (bytes == 2 || bytes == 4) && fits(x.key.shape().back()) && fits(x.value.shape().back());
}

// Shaped as the scale.
std::optional<Value> read_cap(const Call& call, Value scale) {
  if (!call.has("softcap")) return std::nullopt;
  const double cap = call.real("softcap");
  if (std::isnan(cap) || cap < kLeastCap || cap > 1 / kLeastCap)
    call["softcap"].fail("expected a number from 1e-30 to 1e30");
  return full(call.lowering(), scale.shape(), cap, scale.dtype());
}

Value as_one_node(const Operands& x, std::optional<Value> cap, bool causal) {
  std::vector operands{x.query.node(), x.key.node(), x.value.node(), x.bias.node(), x.scale.node()};
  if (cap) operands.push_back(cap->node());
  return x.query.with_node(x.query.lowering().builder().attention(std::move(operands), causal));
}

Value compose(const Operands& x, std::optional<Value> cap, bool causal) {
  Value scores = contract(x.query, x.key) * x.scale;
  if (cap) scores = tanh(scores / *cap) * *cap;
  if (!x.bias.equals(0)) scores = scores + x.bias;
  if (causal) {
    const Index axes = axes_of(scores.shape());
    scores = where(at_most(scores.lowering(), scores.shape(), axes.end()[-1], axes.end()[-2]),
                   scores, kNever);
  }
  const std::vector<int> keys{scores.rank() - 1};
  const Value greatest = reduce(Op::Maximum, scores, keys);
  const Value weights = exp(scores - where(greatest == kNever, 0, greatest));
  const Value total = reduce(Op::Add, weights, keys);
  return contract(weights.to(x.value.dtype()), transposed(x.value)) / where(total == 0, 1, total);
}

Results attention(const Call& call) {
  if (call.real("dropout_p") != 0) call["dropout_p"].fail("only 0 is supported");
  const bool causal = call.flag("is_causal");
  Operands x = read_operands(call);
  const Shape query = x.query.shape();
  if (call.flag("enable_gqa")) group_heads(x);
  conform_operands(x);

  const std::optional<Value> cap = read_cap(call, x.scale);
  const Value result = suits_one_kernel(x) ? as_one_node(x, cap, causal) : compose(x, cap, causal);
  Shape shape = result.shape();
  if (call.flag("enable_gqa")) {
    shape.erase(shape.end() - 4);
    shape.end()[-3] = query.end()[-3];
  }
  return reshape(result, shape).to(x.query.dtype());
}

}  // namespace

void add_attention(OpTable& table) {
  table.add(
      "scaled_dot_product_attention(query, key, value, attn_mask=null; dropout_p=0, "
      "is_causal=false, scale=null, enable_gqa=false, softcap=null)",
      attention);
}

}  // namespace ks::descriptor
