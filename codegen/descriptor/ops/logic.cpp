// Comparisons, tests and choices.

#include <array>
#include <limits>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/ops/pointwise.h"

namespace ks::descriptor {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value never(Value x) { return full(x.lowering(), x.shape(), 0, DType::Bool); }

Value is_finite(Value x) { return is_floating(x.dtype()) ? abs(x) < kInfinity : ~never(x); }

template <Op Combine>
Results logical(const Call& call) {
  return call.like_operands(
      apply(Combine, {call.value("input").to(DType::Bool), call.value("other").to(DType::Bool)}));
}

Value read_condition(const Call& call, std::string_view name) {
  const Value condition = call.value(name);
  if (condition.dtype() != DType::Bool) {
    call[name].fail("expected a bool tensor, found one of " +
                    std::string(name_of(condition.dtype())));
  }
  return condition;
}

Results choose(const Call& call) {
  const DType dtype = result_type(std::array{call.value("input"), call.value("other")});
  return call.like_operands(where(read_condition(call, "condition"), call.stored_as("input", dtype),
                                  call.stored_as("other", dtype)));
}

Results masked_fill(const Call& call) {
  const Value x = call.read();
  return call.like_operands(
      where(read_condition(call, "mask"), call.number("value", x.dtype()), x));
}

Results nan_to_num(const Call& call) {
  const Value x = call.read();
  if (!is_floating(x.dtype())) return call.like_operands(x);
  // The greatest finite number comes just before infinity, or before NaN in a type with no
  // infinity.
  const std::uint64_t infinity = Scalar::from_real(x.dtype(), kInfinity).bits();
  const double greatest = Scalar::from_bits(x.dtype(), infinity - 1).real();
  const auto replacement = [&](std::string_view name, double fallback) {
    return call.has(name) ? call.number(name).to(x.dtype()) : fallback;
  };
  const Value wide = widen(x);
  return call.like_operands(
      where(is_nan(wide), replacement("nan", 0),
            where(wide == kInfinity, replacement("posinf", greatest),
                  where(wide == -kInfinity, replacement("neginf", -greatest), x))));
}

Results is_close(const Call& call) {
  const Promoted x = promote(call, kAnyDType);
  const Value a = x[0].to(floating_type(x[0].dtype()));
  const Value b = x[1].to(a.dtype());
  const Value error = abs(a - b);
  const Value allowed = call.real("atol") + abs(call.real("rtol") * b);
  const Value close = (x[0] == x[1]) | (is_finite(error) & (error <= allowed));
  return call.like_operands(call.flag("equal_nan") ? close | (is_nan(a) & is_nan(b)) : close);
}

}  // namespace

Value is_infinite(Value x) { return is_floating(x.dtype()) ? abs(x) == kInfinity : never(x); }

void add_logic(OpTable& table) {
  table.add("where(condition, input, other)", choose);
  table.add("masked_fill(input, mask, value)", masked_fill);
  table.add("nan_to_num(input; nan=null, posinf=null, neginf=null)", nan_to_num);
  table.add("isclose(input, other; rtol=1e-5, atol=1e-8, equal_nan=false)", is_close);
  table.add("logical_and(input, other)", logical<Op::And>);
  table.add("logical_or(input, other)", logical<Op::Or>);
  table.add("logical_xor(input, other)", logical<Op::Xor>);

  PointwiseOps ops(table);
  ops.add("logical_not(input)", kAnyDType, [](Value x) { return ~x.to(DType::Bool); });
  ops.add("bitwise_left_shift|lshift(input, other)", {kInteger}, Op::ShiftLeft);
  ops.add("bitwise_right_shift|rshift(input, other)", {kInteger}, Op::ShiftRight);
  ops.add("ne|not_equal(input, other)", kAnyDType, Op::Ne);
  ops.add("lt|less(input, other)", kAnyDType, Op::Lt);
  ops.add("le|less_equal(input, other)", kAnyDType, Op::Le);
  ops.add("gt|greater(input, other)", kAnyDType, [](Value a, Value b) { return a > b; });
  ops.add("ge|greater_equal(input, other)", kAnyDType, [](Value a, Value b) { return a >= b; });
  ops.add("isnan(input)", kAnyDType, is_nan);
  ops.add("isinf(input)", kAnyDType, is_infinite);
  ops.add("isfinite(input)", kAnyDType, is_finite);
  ops.add("isposinf(input)", kAnyDType, [](Value x) { return is_infinite(x) & (x > 0); });
  ops.add("isneginf(input)", kAnyDType, [](Value x) { return is_infinite(x) & (x < 0); });
  ops.add("signbit(input)", kAnyDType,
          [](Value x) { return (is_floating(x.dtype()) ? copysign(1, x) : x) < 0; });
  ops.add("heaviside(input, values)", kAnyDType,
          [](Value x, Value at_zero) { return where(x == 0, at_zero, (x > 0).to(x.dtype())); });
}

}  // namespace ks::descriptor
