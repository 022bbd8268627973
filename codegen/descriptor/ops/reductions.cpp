// Reductions and scans.

#include <cmath>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/ops/pointwise.h"
#include "codegen/descriptor/ops/reducer.h"

namespace ks::descriptor {
namespace {

using Over = const Reducer&;

Value finish(const Call& call, Over over, Value result, DType dtype) {
  return call.flag("keepdim") ? result.to(dtype) : over.drop_axes(result.to(dtype));
}

DType total_type(const Call& call) {
  return call.dtype(is_floating(call.tensor().dtype()) ? call.tensor().dtype() : DType::Int64);
}

// The input as `dtype`, in the type in which its totals are kept.
Value summands(const Call& call, DType dtype) {
  return call.read().to(dtype).to(dtype == DType::Bool ? DType::Int64 : compute_type(dtype));
}

template <class Formula>
Results total(const Call& call, Formula formula) {
  const Reducer over(call);
  return finish(call, over, formula(over, summands(call, total_type(call))), total_type(call));
}

template <class Formula>
Results real_total(const Call& call, Formula formula) {
  expect_category(call.dtype(call.tensor().dtype()), kFloating);
  return total(call, formula);
}

Value sum_of_numbers(Over over, Value x) { return over.sum(where(is_nan(x), 0, x)); }

template <Op Extreme>
Value extreme(const Call& call) {
  const Reducer over(call);
  over.require_elements();
  return finish(call, over, over.extreme(Extreme, widen(call.read())), call.tensor().dtype());
}

template <Op Extreme>
Value extreme_position(const Call& call) {
  const Reducer over(call);
  over.require_elements();
  const Value x = widen(call.read());
  return finish(call, over, over.position_of(over.extreme(Extreme, x), x), DType::Int64);
}

// PyTorch's max is three ops in one.
template <Op Extreme>
Results max_or_min(const Call& call) {
  if (call.has("other")) {
    if (call.has("dim")) reject("takes a second operand or dim, but not both");
    const Promoted x = promote(call, kAnyDType);
    return call.like_operands(x.round(apply(Extreme, x.operands)));
  }
  if (!call.has("dim")) return extreme<Extreme>(call);
  call.axis("dim", call.tensor().rank());
  return std::vector{extreme<Extreme>(call), extreme_position<Extreme>(call)};
}

template <Op Extreme>
Results any_or_all(const Call& call) {
  const Value x = call.read();
  // Unlike the other reductions, these take an empty list of dimensions literally.
  const Reducer over = call.has("dim")
                           ? Reducer(call.lowering(), x.shape(), call.axes("dim", x.rank()))
                           : Reducer(call);
  return finish(call, over, over.extreme(Extreme, x.to(DType::Bool)),
                x.dtype() == DType::UInt8 ? DType::UInt8 : DType::Bool);
}

template <bool Root, bool WithMean>
Results spread(const Call& call) {
  const Promoted x = promote(call, kFloatsOnly);
  if (call.has("correction") && call.has("unbiased"))
    reject("takes correction or unbiased, not both");
  const double correction = call.has("correction") ? call.real("correction")
                            : call.has("unbiased") ? call.flag("unbiased")
                                                   : 1;
  const Reducer over(call);
  const Value variance = over.variance(x[0], correction);
  std::vector results = {finish(call, over, Root ? sqrt(variance) : variance, x.dtype)};
  if (WithMean) results.push_back(finish(call, over, over.mean(x[0]), x.dtype));
  return results;
}

Results log_sum_exp(const Call& call) {
  const Promoted x = promote(call, kToFloat);
  const Reducer over(call);
  const Value greatest = over.extreme(Op::Maximum, x[0]);
  const Value shift = where(is_infinite(greatest), 0, greatest);
  return finish(call, over, log(over.sum(exp(x[0] - shift))) + shift, x.dtype);
}

Results vector_norm(const Call& call) {
  const double order = call.real("ord");
  return real_total(call, [&](Over over, Value x) {
    if (order < 0 || std::isinf(order)) over.require_elements();
    if (std::isinf(order)) return over.extreme(order > 0 ? Op::Maximum : Op::Minimum, abs(x));
    if (order == 0) return over.sum((x != 0).to(x.dtype()));
    return power(over.sum(power(order == 2 ? x : abs(x), order)), 1 / order);
  });
}

Results count_nonzero(const Call& call) {
  const Reducer over(call);
  return over.drop_axes(over.sum(call.read().to(DType::Bool).to(DType::Int64)));
}

Value running(const Call& call, Op op, Value x) {
  const int axis = call.axis("dim", x.rank());
  return x.rank() == 0 ? x : x.with_node(call.lowering().builder().scan(op, x.node(), axis));
}

template <Op Combine>
Results running_total(const Call& call) {
  return running(call, Combine, summands(call, total_type(call))).to(total_type(call));
}

// Here PyTorch's ties go to the last index.
template <Op Extreme>
Results running_extreme(const Call& call) {
  const DType dtype = call.tensor().dtype();
  const Value x = call.read().to(dtype == DType::Bool ? DType::UInt8 : compute_type(dtype));
  const Value best = running(call, Extreme, x);
  const int axis = call.axis("dim", x.rank());
  const Expr size = x.rank() == 0 ? 1 : x.size(axis);
  const Value position =
      iota(call.lowering(), x.shape(), Expr::axis(axis, size), position_type(size));
  const Value latest = running(call, Op::Maximum, where((x == best) | is_nan(x), position, 0));
  return std::vector{best.to(dtype), latest.to(DType::Int64)};
}

}  // namespace

void add_reductions(OpTable& table) {
  using C = const Call&;
  table.add("sum(input; dim=null, keepdim=false, dtype=null)",
            [](C call) { return total(call, std::mem_fn(&Reducer::sum)); });
  table.add("prod(input; dim=null, keepdim=false, dtype=null)",
            [](C call) { return total(call, std::mem_fn(&Reducer::product)); });
  table.add("mean(input; dim=null, keepdim=false, dtype=null)",
            [](C call) { return real_total(call, std::mem_fn(&Reducer::mean)); });
  table.add("nansum(input; dim=null, keepdim=false, dtype=null)",
            [](C call) { return total(call, sum_of_numbers); });
  table.add("nanmean(input; dim=null, keepdim=false, dtype=null)", [](C call) {
    return real_total(call, [](Over over, Value x) {
      return sum_of_numbers(over, x) / over.sum((~is_nan(x)).to(DType::Int64)).to(x.dtype());
    });
  });
  table.add("amax(input; dim=null, keepdim=false)",
            [](C call) -> Results { return extreme<Op::Maximum>(call); });
  table.add("amin(input; dim=null, keepdim=false)",
            [](C call) -> Results { return extreme<Op::Minimum>(call); });
  table.add("aminmax(input; dim=null, keepdim=false)", [](C call) -> Results {
    return std::vector{extreme<Op::Minimum>(call), extreme<Op::Maximum>(call)};
  });
  table.add("argmax(input; dim=null, keepdim=false)",
            [](C call) -> Results { return extreme_position<Op::Maximum>(call); });
  table.add("argmin(input; dim=null, keepdim=false)",
            [](C call) -> Results { return extreme_position<Op::Minimum>(call); });
  table.add("max(input, other=null; dim=null, keepdim=false)", max_or_min<Op::Maximum>);
  table.add("min(input, other=null; dim=null, keepdim=false)", max_or_min<Op::Minimum>);
  table.add("any(input; dim=null, keepdim=false)", any_or_all<Op::Maximum>);
  table.add("all(input; dim=null, keepdim=false)", any_or_all<Op::Minimum>);
  table.add("var(input; dim=null, correction=null, unbiased=null, keepdim=false)",
            spread<false, false>);
  table.add("std(input; dim=null, correction=null, unbiased=null, keepdim=false)",
            spread<true, false>);
  table.add("var_mean(input; dim=null, correction=null, unbiased=null, keepdim=false)",
            spread<false, true>);
  table.add("std_mean(input; dim=null, correction=null, unbiased=null, keepdim=false)",
            spread<true, true>);
  table.add("logsumexp(input; dim, keepdim=false)", log_sum_exp);
  table.add("vector_norm|linalg_vector_norm(input; ord=2, dim=null, keepdim=false, dtype=null)",
            vector_norm);
  table.add("count_nonzero(input; dim=null)", count_nonzero);

  table.add("cumsum(input; dim, dtype=null)", running_total<Op::Add>);
  table.add("cumprod(input; dim, dtype=null)", running_total<Op::Mul>);
  table.add("cummax(input; dim)", running_extreme<Op::Maximum>);
  table.add("cummin(input; dim)", running_extreme<Op::Minimum>);
}

}  // namespace ks::descriptor
