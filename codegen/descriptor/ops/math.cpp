// Math functions that are not primitives, and other names for those that are.

#include <limits>
#include <numbers>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/ops/pointwise.h"

namespace ks::descriptor {
namespace {

using std::numbers::pi;

// Scaled, so that the squares neither overflow nor vanish.
Value hypot(Value a, Value b) {
  const Value large = maximum(abs(a), abs(b));
  const Value ratio = minimum(abs(a), abs(b)) / large;
  const Value length = where(large == 0, 0, large * sqrt(fma(ratio, ratio, 1)));
  return where(is_infinite(a) | is_infinite(b), std::numeric_limits<double>::infinity(), length);
}

// -|a - b|, which is 0 and not NaN for equal infinities.
Value negative_gap(Value a, Value b) { return where(a == b, 0, -abs(a - b)); }

Value times_log(Value x, Value y, Value logarithm) {
  return where((x == 0) & ~is_nan(y), 0, x * logarithm);
}

Results logit(const Call& call) {
  const Promoted x = promote(call, kToFloat);
  Value p = x[0];
  if (call.has("eps") && call.real("eps") >= 0) {
    const Value eps = full(call.lowering(), {}, call.real("eps"), p.dtype());
    p = where(p < eps, eps, minimum(p, 1 - eps));
  }
  return call.like_operands(x.round(log(p / (1 - p))));
}

Results next_after(const Call& call) {
  const Promoted x = promote(call, kFloatsOnly);
  const DType word = unsigned_of_size(size_of(x.dtype));
  const Value bits = x[0].to(x.dtype).bitcast(word);
  const Value outwards = (x[0] < x[1]) ^ (x[0] < 0);
  const Value least = widen(full(call.lowering(), {}, 1, word).bitcast(x.dtype));
  const Value step = widen(where(outwards, bits + 1, bits - 1).bitcast(x.dtype));
  const Value moved = where(x[0] == x[1], x[1], where(x[0] == 0, copysign(least, x[1]), step));
  return call.like_operands(x.round(where(is_nan(x[0]) | is_nan(x[1]), x[0] + x[1], moved)));
}

}  // namespace

void add_math(OpTable& table) {
  table.add("logit(input; eps=null)", logit);
  table.add("nextafter(input, other)", next_after);

  PointwiseOps ops(table);
  ops.add("asin|arcsin(input)", kToFloat, Op::Asin);
  ops.add("acos|arccos(input)", kToFloat, Op::Acos);
  ops.add("atan|arctan(input)", kToFloat, Op::Atan);
  ops.add("atan2|arctan2(input, other)", kToFloat, Op::Atan2);
  ops.add("asinh|arcsinh(input)", kToFloat, Op::Asinh);
  ops.add("acosh|arccosh(input)", kToFloat, Op::Acosh);
  ops.add("atanh|arctanh(input)", kToFloat, Op::Atanh);
  ops.add("rsqrt(input)", kToFloat, [](Value x) { return 1 / sqrt(x); });
  ops.add("ldexp(input, other)", kToFloat, [](Value x, Value k) { return x * exp2(k); });
  ops.add("hypot(input, other)", kFloatsOnly, hypot);
  ops.add("deg2rad(input)", kToFloat, [](Value x) { return x * (pi / 180); });
  ops.add("rad2deg(input)", kToFloat, [](Value x) { return x * (180 / pi); });
  ops.add("sinc(input)", kToFloat,
          [](Value x) { return where(x == 0, 1, sin(pi * x) / (pi * x)); });
  ops.add("xlogy(input, other)", kToFloat,
          [](Value x, Value y) { return times_log(x, y, log(y)); });
  ops.add("xlog1py(input, other)", kToFloat,
          [](Value x, Value y) { return times_log(x, y, log1p(y)); });
  ops.add("logaddexp(input, other)", kFloatsOnly,
          [](Value a, Value b) { return maximum(a, b) + log1p(exp(negative_gap(a, b))); });
  ops.add("logaddexp2(input, other)", kFloatsOnly, [](Value a, Value b) {
    return maximum(a, b) + log1p(exp2(negative_gap(a, b))) * std::numbers::log2e;
  });
}

}  // namespace ks::descriptor
