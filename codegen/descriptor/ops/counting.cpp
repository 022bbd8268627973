// Ops that find each element's bin or class, or count the elements in each.

#include <bit>
#include <cmath>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/ops/pointwise.h"
#include "codegen/descriptor/ops/reducer.h"
#include "codegen/descriptor/ops/selection.h"

namespace ks::descriptor {
namespace {

// Along the last axis of `rows`, which has one row, or one for each row of the positions.
Value look_up(Value rows, Value positions) {
  Selection selection{positions.shape(), axes_of(positions.shape())};
  selection.index.resize(rows.rank());
  selection.index.back() = selection.add_operand(positions, rows.shape().back());
  return selection.gather(rows);
}

// PyTorch's own bisection, so that NaNs and rows that are not sorted get its answers.
Results search(const Call& call, Value boundaries, std::optional<Value> sorter, bool is_right) {
  Lowering& lowering = call.lowering();
  Value x = call.value("input");
  if (boundaries.rank() == 0) reject("the boundaries need a dimension");
  const Expr length = boundaries.shape().back();
  if (boundaries.rank() > 1) {
    Shape shape = boundaries.shape();
    if (x.rank() > 0) shape.back() = x.shape().back();
    x = conform(x, shape, "all but the last sizes must match the boundaries'");
  }
  const DType common = result_type(std::vector{boundaries, x});
  const auto comparable = [&](Value each) { return widen(each.to(common)); };

  Value low = full(lowering, x.shape(), 0, position_type(length + 1));
  Value high = full_like(low, Value::number(lowering, length));
  for (auto steps = std::bit_width<std::uint64_t>(length.range().max); steps > 0; --steps) {
    const Value middle = low + ((high - low) >> 1);
    const Value place = minimum(middle, Value::number(lowering, length - 1));
    const Value boundary =
        comparable(look_up(boundaries, sorter ? look_up(*sorter, place) : place));
    const Value is_before = is_right ? boundary > comparable(x) : boundary >= comparable(x);
    low = where(is_before, low, minimum(middle + 1, high));
    high = where(is_before, middle, high);
  }
  if (length != 0)
    lowering.require_at_most(1, length, "boundaries whose size varies must not be empty");
  return low.to(call.flag("out_int32") ? DType::Int32 : DType::Int64);
}

Results searchsorted(const Call& call) {
  const Value boundaries = call.read("sorted_sequence");
  const bool is_right =
      call.has("side") ? call.choice("side", {"left", "right"}) == "right" : call.flag("right");
  if (call.flag("right") && !is_right) call["side"].fail("it contradicts \"right\"");
  std::optional<Value> sorter;
  if (call.has("sorter")) {
    sorter = conform(read_positions(call, call["sorter"]), boundaries.shape(),
                     "the sorter must have the sequence's shape");
  }
  return search(call, boundaries, sorter, is_right);
}

Results bucketize(const Call& call) {
  if (call.tensor("boundaries").rank() != 1) call["boundaries"].fail("expected one dimension");
  return search(call, call.read("boundaries"), std::nullopt, call.flag("right"));
}

Value add_up(const Expr& bins, Value positions, Value amounts) {
  Selection selection{positions.shape()};
  selection.index = {selection.add_operand(positions, bins)};
  return selection.scatter(Op::Add, full(amounts.lowering(), {bins}, 0, amounts.dtype()), amounts);
}

Results bincount(const Call& call) {
  const Value x = call.read();
  expect_category(x.dtype(), kInteger);
  if (x.rank() != 1) call["input"].fail("expected one dimension");
  Value amounts = full(call.lowering(), x.shape(), 1, DType::Int64);
  if (call.has("weights")) {
    amounts = conform(call.read("weights"), x.shape(), "each element needs one weight");
    if (amounts.dtype() != DType::Float32) amounts = amounts.to(DType::Float64);
  }
  return add_up(call.size("minlength"), x.to(DType::Int64), amounts);
}

Results histc(const Call& call) {
  Lowering& lowering = call.lowering();
  const DType dtype = call.tensor().dtype();
  expect_category(dtype, kNumber | kFloating);
  const Value x = is_floating(dtype) ? widen(call.read()) : call.read().to(DType::Float64);
  const Expr bins = call.size("bins");
  lowering.require_at_most(1, bins, "there must be a bin");
  if (!std::isfinite(call.real("max") - call.real("min")) || call.real("min") > call.real("max"))
    reject("min and max must be finite, and in that order");

  Value low = call.number("min").to(x.dtype());
  Value high = call.number("max").to(x.dtype());
  if (call.real("min") == call.real("max")) {
    const Value least = reduce(Op::Minimum, x, row_major(x.rank()));
    const Value greatest = reduce(Op::Maximum, x, row_major(x.rank()));
    low = where(least == greatest, least - 1, least);
    high = where(least == greatest, greatest + 1, greatest);
  }
  const Value is_inside = (x >= low) & (x <= high);
  const Value count = Value::number(lowering, bins);
  const Value bin = where(is_inside, (x - low) * count / (high - low), 0).to(DType::Int64);
  const Value ones = is_inside.to(position_type(element_count(x.shape())));
  // No bins cover a NaN or an infinity, so a range that was taken from one is out of range.
  const Value place = where(is_nan((high - high) + (low - low)), count.to(DType::Int64),
                            clamp(bin, 0, Value::number(lowering, bins - 1)));
  return add_up(bins, place, ones).to(dtype);
}

Results one_hot(const Call& call) {
  const Expr count = call.size("num_classes");
  call.lowering().require_at_most(1, count, "the number of classes must be given");
  const Value all = iota(call.lowering(), {count}, Expr::axis(0, count), DType::Int64);
  // Looking a class up makes one that is out of range an error.
  const Value classes = look_up(all, read_positions(call, call["input"]));
  Shape shape = classes.shape();
  shape.push_back(count);
  return (view(classes, shape, axes_of(classes.shape())) == all).to(DType::Int64);
}

}  // namespace

void add_counting(OpTable& table) {
  table.add(
      "searchsorted(sorted_sequence, input, sorter=null; out_int32=false, right=false, side=null)",
      searchsorted);
  table.add("bucketize(input, boundaries; out_int32=false, right=false)", bucketize);
  table.add("bincount(input, weights=null; minlength)", bincount);
  table.add("histc(input; bins=100, min=0, max=0)", histc);
  table.add("one_hot(input; num_classes)", one_hot);
}

}  // namespace ks::descriptor
