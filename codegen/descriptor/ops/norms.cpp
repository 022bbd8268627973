// Softmax and the normalisations: compositions of reductions, which fusion makes one kernel.

#include <limits>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/ops/pointwise.h"
#include "codegen/descriptor/ops/reducer.h"

namespace ks::descriptor {
namespace {

enum class Softmax : std::uint8_t { Plain, Log, Safe };

template <Softmax Kind>
Results softmax(const Call& call) {
  const DType dtype = call.dtype(call.tensor().dtype());
  expect_category(dtype, kFloating);
  const Value x = widen(call.read().to(dtype));
  call.axis("dim", x.rank());
  const Reducer over(call);
  const Value greatest = over.extreme(Op::Maximum, x);
  const Value shifted = x - greatest;
  const Value total = over.sum(exp(shifted));
  if (Kind == Softmax::Log) return (shifted - log(total)).to(dtype);
  const Value shares = exp(shifted) * (1 / total);
  if (Kind == Softmax::Plain) return shares.to(dtype);
  return where(greatest == -std::numeric_limits<double>::infinity(), 0, shares).to(dtype);
}

Value real_input(const Call& call) {
  expect_category(call.tensor().dtype(), kFloating);
  return widen(call.read());
}

// A weight, a bias or a statistic, which has `shape` and is laid out as `placed` to broadcast.
struct Parameters {
  const Call& call;
  Shape shape;
  Shape placed;

  Value operator[](std::string_view name) const {
    const std::string need = std::string(name) + " has the wrong shape";
    return reshape(conform(call.read(name), shape, need), placed)
        .to(compute_type(call.tensor().dtype()));
  }
  Value scale(Value x) const { return call.has("weight") ? x * (*this)["weight"] : x; }
  Value scale_and_shift(Value x) const {
    if (!call.has("bias")) return scale(x);
    return call.has("weight") ? fma(x, (*this)["weight"], (*this)["bias"]) : x + (*this)["bias"];
  }
};

Parameters per_channel(const Call& call) {
  if (call.tensor().rank() < 2) reject("needs a batch dimension and a channel dimension");
  Shape placed(call.tensor().rank() - 1, 1);
  placed[0] = call.tensor().shape()[1];
  return {call, {placed[0]}, placed};
}

// The last dimensions of the input, which "normalized_shape" describes.
struct Rows {
  Reducer over;
  Parameters parameters;
};

Rows read_rows(const Call& call) {
  const Shape& shape = call.tensor().shape();
  const Shape row = call.shape("normalized_shape");
  if (row.empty() || row.size() > shape.size()) {
    call["normalized_shape"].fail_type("the last sizes of " + call.lowering().text(shape));
  }
  std::vector<int> axes;
  for (const Expr& size : row) {
    axes.push_back(static_cast<int>(shape.size() - row.size() + axes.size()));
    call.lowering().require_equal(size, shape[axes.back()], "normalized_shape must end the shape");
  }
  return {Reducer(call.lowering(), shape, axes), {call, row, row}};
}

struct Standardised {
  Value values;
  Value mean;
  Value inverse_deviation;
};

Standardised standardise(const Call& call, const Reducer& over, Value x) {
  const Value inverse_deviation = 1 / sqrt(over.variance(x) + call.real("eps"));
  return {(x - over.mean(x)) * inverse_deviation, over.mean(x), inverse_deviation};
}

// Statistics of a half tensor stay in float32 if its weights are.
DType statistics_type(const Call& call) {
  return call.tensor(call.has("weight") ? "weight" : call.has("bias") ? "bias" : "input").dtype();
}

template <bool WithStatistics>
Results layer_norm(const Call& call) {
  const Rows rows = read_rows(call);
  const Standardised x = standardise(call, rows.over, real_input(call));
  const Value result = rows.parameters.scale_and_shift(x.values).to(call.tensor().dtype());
  if (!WithStatistics) return result;
  return std::vector{result, x.mean.to(statistics_type(call)),
                     x.inverse_deviation.to(statistics_type(call))};
}

Results rms_norm(const Call& call) {
  const Rows rows = read_rows(call);
  const Value x = real_input(call);
  const double eps = call.has("eps")               ? call.real("eps")
                     : x.dtype() == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                                   : std::numeric_limits<float>::epsilon();
  return rows.parameters.scale(x * (1 / sqrt(rows.over.mean(square(x)) + eps)))
      .to(call.tensor().dtype());
}

template <bool WithStatistics>
Results group_norm(const Call& call) {
  const Parameters channels = per_channel(call);
  const Shape& shape = call.tensor().shape();
  const std::int64_t groups = call.integer("num_groups", 1, INT32_MAX);
  call.lowering().require_equal(mod(shape[1], groups), 0, "the groups must divide the channels");
  const Shape grouped = {shape[0], groups, floor_div(shape[1], groups),
                         element_count(std::span(shape).subspan(2))};
  const Reducer over(call.lowering(), grouped, {2, 3});
  const Standardised x = standardise(call, over, reshape(real_input(call), grouped));
  const Value result = channels.scale_and_shift(reshape(x.values, shape)).to(call.tensor().dtype());
  if (!WithStatistics) return call.like_operands(result);
  return std::vector{result, over.drop_axes(x.mean).to(statistics_type(call)),
                     over.drop_axes(x.inverse_deviation).to(statistics_type(call))};
}

Results batch_norm(const Call& call) {
  const Parameters channels = per_channel(call);
  const Value x = (real_input(call) - channels["running_mean"]) *
                  (1 / sqrt(channels["running_var"] + call.real("eps")));
  return call.like_operands(channels.scale_and_shift(x).to(call.tensor().dtype()));
}

}  // namespace

void add_norms(OpTable& table) {
  table.add("softmax|_softmax(input; dim, dtype=null)", softmax<Softmax::Plain>);
  table.add("log_softmax|_log_softmax(input; dim, dtype=null)", softmax<Softmax::Log>);
  table.add("_safe_softmax(input; dim, dtype=null)", softmax<Softmax::Safe>);
  table.add("layer_norm(input, weight=null, bias=null; normalized_shape, eps=1e-5)",
            layer_norm<false>);
  table.add("native_layer_norm(input, weight=null, bias=null; normalized_shape, eps=1e-5)",
            layer_norm<true>);
  table.add("rms_norm(input, weight=null; normalized_shape, eps=null)", rms_norm);
  table.add("group_norm(input, weight=null, bias=null; num_groups, eps=1e-5)", group_norm<false>);
  table.add("native_group_norm(input, weight=null, bias=null; num_groups, eps=1e-5)",
            group_norm<true>);
  table.add("batch_norm(input, running_mean, running_var, weight=null, bias=null; eps=1e-5)",
            batch_norm);
}

}  // namespace ks::descriptor
