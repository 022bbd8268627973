// Sums, products, quotients, powers and rounding.

#include <bit>
#include <cmath>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/ops/pointwise.h"

namespace ks::descriptor {
namespace {

// k, if `x` is the integer constant 2^k.
std::optional<int> exact_log2(Value x) {
  const auto known = x.constant();
  if (!known || !is_integer(x.dtype()) || known->integer() <= 0) return std::nullopt;
  if (!std::has_single_bit(known->bits())) return std::nullopt;
  return std::countr_zero(known->bits());
}

Value signs_differ(Value rest, Value divisor) { return (rest != 0) & ((rest < 0) ^ (divisor < 0)); }

Value remainder(Value a, Value b) {
  if (exact_log2(b)) return a & (b - 1);
  const Value rest = fmod(a, b);
  return is_a(a.dtype(), kUnsigned) ? rest : where(signs_differ(rest, b), rest + b, rest);
}

Results divide(const Call& call) {
  const std::string_view mode =
      call.has("rounding_mode") ? call.choice("rounding_mode", {"trunc", "floor"}) : "";
  const Promoted x =
      promote(call, {mode.empty() ? kAnyType : kNotBool.categories, mode.empty(), 1});
  if (mode == "floor") return call.like_operands(x.round(floor_divide(x[0], x[1])));
  const bool truncates = mode == "trunc" && is_floating(x.dtype);
  return call.like_operands(x.round(truncates ? trunc(x[0] / x[1]) : x[0] / x[1]));
}

// a + alpha * b, or a - alpha * b.
Results add_scaled(const Call& call, Op op, bool swapped = false) {
  const Promoted x = promote(call, op == Op::Add ? kAnyDType : kNotBool);
  if (op == Op::Sub) {
    for (const char* name : {"input", "other"}) {
      expect_category(call.value(name).dtype(), kNotBool.categories);
    }
  }
  const Value a = x[swapped ? 1 : 0];
  const Value b = x[swapped ? 0 : 1];
  if (!can_cast(call.number("alpha").dtype(), x.dtype == DType::Bool ? DType::Int64 : x.dtype)) {
    call["alpha"].fail_type("an integer, since the tensors are integers");
  }
  const Value alpha = widen(call.number("alpha", x.dtype));
  const Value sum = alpha.equals(1)        ? apply(op, {a, b})
                    : is_floating(x.dtype) ? fma(op == Op::Add ? alpha : -alpha, b, a)
                                           : apply(op, {a, alpha * b});
  return call.like_operands(x.round(sum));
}

Results raise(const Call& call) {
  const Promoted x = promote(call, kAnyDType);
  const Value exponent = call.value("exponent");
  if (is_integer(x.dtype) && exponent.is_number() && exponent.constant() &&
      exponent.constant()->real() < 0) {
    call["exponent"].fail("integers cannot be raised to a negative power");
  }
  if (exponent.is_number()) {
    return call.like_operands(x.round(power(x[0], widen(call.number("exponent", x.dtype)))));
  }
  const bool binary = is_floating(x.dtype) && x[0].rank() == 0 && x[0].equals(2);
  return call.like_operands(x.round(binary ? exp2(x[1]) : apply(Op::Pow, x.operands)));
}

Results round_to_decimals(const Call& call) {
  const std::int64_t decimals = call.integer("decimals", -308, 308);
  const Promoted x = promote(call, decimals == 0 ? kNotBool : kFloatsOnly);
  if (!is_floating(x.dtype)) return call.like_operands(x[0]);
  if (decimals == 0) return call.like_operands(x.round(round(x[0])));
  const double scale = std::pow(10.0, std::abs(decimals));
  return call.like_operands(
      x.round(decimals > 0 ? round(x[0] * scale) / scale : round(x[0] / scale) * scale));
}

template <Op Rounding>
Value to_whole(Value x) {
  return is_floating(x.dtype()) ? apply(Rounding, {x}) : x;
}

// Applies the bound that a parameter gives, if any. One that is a number does not wrap into an
// integer type: -1 is no lower bound on uint8.
Value bound_by(const Call& call, std::string_view name, Op op, Value x, DType dtype) {
  if (name.empty() || !call.has(name)) return x;
  Value bound = call.value(name);
  if (bound.is_number() && is_integer(dtype) && dtype != DType::Int64) {
    const Scalar loosest = identity_of(op, dtype);
    if (loosest.dtype() != DType::UInt64 || op == Op::Maximum) {
      bound = apply(op, {bound.to(DType::Int64), Value::number(call.lowering(), loosest)});
    }
    if (bound.constant() && bound.constant()->to(dtype).real() != bound.constant()->real()) {
      call[name].fail_type("a bound that leaves some value of " + std::string(name_of(dtype)));
    }
  }
  return apply(op, {x, widen(bound.to(dtype))});
}

Results clamp_between(const Call& call, std::string_view low, std::string_view high) {
  const Promoted x = promote(call, kAnyDType);
  const Value raised = bound_by(call, low, Op::Maximum, x[0], x.dtype);
  return call.like_operands(x.round(bound_by(call, high, Op::Minimum, raised, x.dtype)));
}

// Starts from the nearer end, so that weights 0 and 1 give the ends exactly.
Value interpolate(Value start, Value end, Value weight) {
  const Value early = abs(weight) < 0.5;
  return fma(where(early, weight, weight - 1), end - start, where(early, start, end));
}

Value sign(Value x) {
  return x.dtype() == DType::Bool ? x : (x > 0).to(x.dtype()) - (x < 0).to(x.dtype());
}

}  // namespace

Value floor_divide(Value a, Value b) {
  if (const auto shift = exact_log2(b)) return a >> full_like(b, *shift);
  if (is_a(a.dtype(), kUnsigned)) return a / b;
  if (is_integer(a.dtype())) {
    const Value quotient = a / b;
    return quotient - signs_differ(a - quotient * b, b).to(a.dtype());
  }
  // As Python does: a / b may round up to an integer that the true quotient does not reach.
  const Value rest = fmod(a, b);
  const Value near = (a - rest) / b - signs_differ(rest, b).to(a.dtype());
  const Value whole = where(near - floor(near) > 0.5, floor(near) + 1, floor(near));
  return where(b == 0, a / b, where(near == 0, copysign(0, a / b), whole));
}

Value power(Value base, Value exponent) {
  if (exponent.equals(0)) return full_like(base, 1);
  if (exponent.equals(1)) return base;
  if (exponent.equals(2)) return base * base;
  if (exponent.equals(3)) return base * base * base;
  if (is_floating(base.dtype())) {
    if (exponent.equals(0.5)) return sqrt(base);
    if (exponent.equals(-0.5)) return 1 / sqrt(base);
    if (exponent.equals(-1)) return 1 / base;
    if (exponent.equals(-2)) return 1 / (base * base);
  }
  return apply(Op::Pow, {base, exponent});
}

void add_arithmetic(OpTable& table) {
  table.add("add(input, other; alpha=1)",
            [](const Call& call) { return add_scaled(call, Op::Add); });
  table.add("sub|subtract(input, other; alpha=1)",
            [](const Call& call) { return add_scaled(call, Op::Sub); });
  table.add("rsub(input, other; alpha=1)",
            [](const Call& call) { return add_scaled(call, Op::Sub, true); });
  table.add("div|divide|true_divide(input, other; rounding_mode=null)", divide);
  table.add("pow(input, exponent)", raise);
  table.add("square(input)", [](const Call& call) -> Results {
    const Promoted x = promote({call.value("input"), Value::number(call.lowering(), 2)}, kAnyDType);
    return call.like_operands(x.round(square(x[0])));
  });
  table.add("round(input; decimals=0)", round_to_decimals);
  table.add("clamp|clip(input, min=null, max=null)", [](const Call& call) {
    if (!call.has("min") && !call.has("max")) reject("needs min, max or both");
    return clamp_between(call, "min", "max");
  });
  table.add("clamp_min(input, min)",
            [](const Call& call) { return clamp_between(call, "min", ""); });
  table.add("clamp_max(input, max)",
            [](const Call& call) { return clamp_between(call, "", "max"); });
  table.add("hardtanh(input; min_val=-1, max_val=1)",
            [](const Call& call) { return clamp_between(call, "min_val", "max_val"); });

  PointwiseOps ops(table);
  ops.add("mul|multiply(input, other)", {kAnyType, false, 1}, Op::Mul);
  ops.add("floor_divide(input, other)", {kNotBool.categories, false, 1}, floor_divide);
  ops.add("remainder(input, other)", kNotBool, remainder);
  ops.add("fmod(input, other)", kNotBool, Op::Fmod);
  ops.add("neg|negative(input)", kNotBool, Op::Neg);
  ops.add("abs|absolute(input)", kNotBool, Op::Abs);
  ops.add("sign|sgn(input)", kAnyDType, sign);

  ops.add("reciprocal(input)", kToFloat, [](Value x) { return 1 / x; });
  ops.add("floor(input)", kNotBool, to_whole<Op::Floor>);
  ops.add("ceil(input)", kNotBool, to_whole<Op::Ceil>);
  ops.add("trunc|fix(input)", kNotBool, to_whole<Op::Trunc>);
  ops.add("frac(input)", kFloatsOnly, [](Value x) { return x - trunc(x); });

  ops.add("fmax(input, other)", kAnyDType,
          [](Value a, Value b) { return where(is_nan(a) | (a < b), b, a); });
  ops.add("fmin(input, other)", kAnyDType,
          [](Value a, Value b) { return where(is_nan(a) | (b < a), b, a); });
  ops.add("lerp(input, end, weight)", {kFloating, false, 2}, interpolate);
  ops.add("addcmul(input, tensor1, tensor2; value=1)", kNotBool,
          [](Value x, Value a, Value b, Value value) { return x + value * a * b; });
  ops.add("addcdiv(input, tensor1, tensor2; value=1)", kFloatsOnly,
          [](Value x, Value a, Value b, Value value) { return x + value * a / b; });
}

}  // namespace ks::descriptor
