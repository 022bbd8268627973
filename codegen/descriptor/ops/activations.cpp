#include <numbers>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/ops/pointwise.h"

namespace ks::descriptor {
namespace {

Value elu(Value x, Value alpha, Value scale, Value input_scale) {
  return where(x > 0, x * scale, expm1(x * input_scale) * (alpha * scale));
}

Value softplus(Value x, Value beta, Value threshold) {
  if (beta.equals(1)) return where(x > threshold, x, log1p(exp(x)));
  return where(x * beta > threshold, x, log1p(exp(x * beta)) / beta);
}

Results gelu(const Call& call) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  const Promoted in = promote(call, kFloatsOnly);
  const Value x = in[0];
  const Value curve = call.choice("approximate", {"none", "tanh"}) == "tanh"
                          ? tanh(sqrt2 * inv_sqrtpi * fma(0.044715, x * x * x, x))
                          : erf(x * (1 / sqrt2));
  return call.like_operands(in.round(0.5 * x * (1 + curve)));
}

Results glu(const Call& call) {
  const Promoted x = promote(call, kFloatsOnly);
  if (x[0].rank() == 0) reject("a 0-dim tensor has no halves");
  const int axis = call.axis("dim", x[0].rank());
  Shape shape = x[0].shape();
  call.lowering().require_equal(mod(shape[axis], 2), 0, "the halved size must be even");
  shape[axis] = floor_div(shape[axis], 2);
  Index second = axes_of(shape);
  second[axis] = second[axis] + shape[axis];
  return x.round(view(x[0], shape, axes_of(shape)) * sigmoid(view(x[0], shape, second)));
}

Results prelu(const Call& call) {
  const Promoted x = promote(call, kFloatsOnly);
  Shape per_channel(x[0].rank(), 1);
  if (x[0].rank() >= 2 && element_count(x[1].shape()) != 1) per_channel[1] = x[0].size(1);
  call.lowering().require_equal(element_count(x[1].shape()), element_count(per_channel),
                                "there must be one weight, or one for each channel");
  return x.round(where(x[0] > 0, x[0], x[0] * reshape(x[1], per_channel)));
}

}  // namespace

Value sigmoid(Value x) { return 1 / (1 + exp(-x)); }

void add_activations(OpTable& table) {
  table.add("gelu(input; approximate=\"none\")", gelu);
  table.add("glu(input; dim=-1)", glu);
  table.add("prelu(input, weight)", prelu);

  PointwiseOps ops(table);
  ops.add("relu(input)", kNotBool, [](Value x) { return maximum(x, 0); });
  ops.add("relu6(input)", kNotBool, [](Value x) { return clamp(x, 0, 6); });

  ops.add("leaky_relu(input; negative_slope=0.01)", kFloatsOnly,
          [](Value x, Value slope) { return where(x > 0, x, x * slope); });
  ops.add("threshold(input; threshold, value)", kNotBool,
          [](Value x, Value limit, Value value) { return where(x <= limit, value, x); });
  ops.add("sigmoid|expit(input)", kToFloat, sigmoid);
  ops.add("silu|swish(input)", kFloatsOnly, [](Value x) { return x / (1 + exp(-x)); });
  ops.add("mish(input)", kFloatsOnly, [](Value x) { return x * tanh(log1p(exp(x))); });
  ops.add("logsigmoid|log_sigmoid(input)", kFloatsOnly,
          [](Value x) { return minimum(x, 0) - log1p(exp(-abs(x))); });
  ops.add("softplus(input; beta=1, threshold=20)", kFloatsOnly, softplus);
  ops.add("softsign(input)", kToFloat, [](Value x) { return x / (1 + abs(x)); });
  ops.add("elu(input; alpha=1, scale=1, input_scale=1)", kFloatsOnly, elu);
  ops.add("celu(input; alpha=1)", kFloatsOnly,
          [](Value x, Value alpha) { return where(x > 0, x, expm1(x / alpha) * alpha); });
  ops.add("selu(input)", kFloatsOnly, [](Value x) {
    return where(x > 0, x, expm1(x) * 1.6732632423543772) * 1.0507009873554805;
  });
  ops.add("hardsigmoid(input)", kFloatsOnly, [](Value x) { return clamp(x + 3, 0, 6) / 6; });
  ops.add("hardswish(input)", kFloatsOnly, [](Value x) { return x * clamp(x + 3, 0, 6) / 6; });
  ops.add("hardshrink(input, lambd=0.5)", kFloatsOnly,
          [](Value x, Value lambda) { return where(abs(x) <= lambda, 0, x); });
  ops.add("softshrink(input; lambd=0.5)", kFloatsOnly,
          [](Value x, Value lambda) { return x - clamp(x, -lambda, lambda); });
  ops.add("tanhshrink(input)", kToFloat, [](Value x) { return x - tanh(x); });
}

}  // namespace ks::descriptor
