// Sorts, and the ops that pick elements by their rank. All are stable, and NaN is the greatest.

#include <algorithm>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/ops/products.h"
#include "codegen/descriptor/ops/selection.h"
#include "codegen/descriptor/promotion.h"

namespace ks::descriptor {
namespace {

Value with_axes_exchanged(Value x, int a, int b) {
  Shape shape = x.shape();
  std::swap(shape[a], shape[b]);
  Index index = axes_of(shape);
  std::swap(index[a], index[b]);
  return view(x, shape, index);
}

// A tensor as rows along one axis, which comes last. A 0-dim tensor is a row of one.
class SortedRows {
 public:
  SortedRows(Value x, int axis)
      : is_scalar_(x.rank() == 0),
        axis_(axis),
        last_(std::max(x.rank() - 1, 0)),
        rows_(is_scalar_ ? with_axis(x, 0) : with_axes_exchanged(x, axis, last_)) {
    expect_category(x.dtype(), kBoolean | kNumber | kFloating);
    x.lowering().require_at_most(length(), INT32_MAX, "a sorted dimension is counted in 32 bits");
  }
  explicit SortedRows(const Call& call)
      : SortedRows(call.read(), call.axis("dim", call.tensor().rank())) {}

  Expr length() const { return rows_.size(last_); }

  // The positions of the first `count` of each row.
  Value first(const Expr& count, bool descending) const {
    const Value keys = rows_.dtype() == DType::Bool ? rows_.to(DType::UInt8) : widen(rows_);
    return keys.with_node(keys.lowering().builder().sort(keys.node(), descending, count));
  }

  Value pick(Value from, Value positions) const {
    Selection selection{positions.shape(), axes_of(positions.shape())};
    selection.index.back() = selection.add_operand(positions, from.size(last_));
    return selection.gather(from);
  }

  // The position of each row's median. Unless they are ignored, that of its first NaN if it has
  // one.
  Value median(bool ignores_nans) const {
    Lowering& lowering = rows_.lowering();
    lowering.require_at_most(1, length(), "a reduced dimension must not be empty");
    const Value all = Value::number(lowering, length());
    const Value numbers = reduce(Op::Add, (~is_nan(widen(rows_))).to(DType::Int32), {last_});
    const Value middle = maximum(numbers - 1, 0) >> 1;
    return pick(first(length(), false),
                ignores_nans ? middle : where(numbers < all, numbers, middle));
  }

  // The values at these positions, and the positions, along the tensor's own axis.
  std::vector<Value> results(Value positions, bool keeps_axis = true) const {
    std::vector results{pick(rows_, positions), positions.to(DType::Int64)};
    for (Value& result : results) {
      result = with_axes_exchanged(result, axis_, last_);
      if (is_scalar_ || !keeps_axis) result = without_axis(result, axis_);
    }
    return results;
  }

 private:
  bool is_scalar_;
  int axis_;
  int last_;
  Value rows_;
};

std::vector<Value> sorted(const Call& call) {
  const SortedRows rows(call);
  return rows.results(rows.first(rows.length(), call.flag("descending")));
}

Expr read_rank(const Call& call, const SortedRows& rows, int least) {
  const Expr k = call.size("k");
  call.lowering().require_at_most(least, k, "k is too small");
  call.lowering().require_at_most(k, rows.length(), "k must fit in the dimension");
  return k;
}

Results topk(const Call& call) {
  const SortedRows rows(call);
  return rows.results(
      rows.first(read_rank(call, rows, call.tensor().rank() == 0 ? 1 : 0), call.flag("largest")));
}

Results kthvalue(const Call& call) {
  const SortedRows rows(call);
  const Expr k = read_rank(call, rows, 1);
  const Value positions = rows.first(k, false);
  Shape shape = positions.shape();
  shape.back() = 1;
  Index index = axes_of(shape);
  index.back() = k - 1;
  return rows.results(view(positions, shape, index), call.flag("keepdim"));
}

template <bool IgnoresNans>
Results median(const Call& call) {
  if (call.has("dim")) {
    const SortedRows rows(call);
    return rows.results(rows.median(IgnoresNans), call.flag("keepdim"));
  }
  const SortedRows all(reshape(call.read(), {element_count(call.tensor().shape())}), 0);
  return all.results(all.median(IgnoresNans), false)[0];
}

}  // namespace

void add_sorting(OpTable& table) {
  using C = const Call&;
  table.add("sort(input; dim=-1, descending=false, stable=true)",
            [](C call) -> Results { return sorted(call); });
  table.add("argsort(input; dim=-1, descending=false, stable=true)",
            [](C call) -> Results { return sorted(call)[1]; });
  table.add("topk(input; k, dim=-1, largest=true, sorted=true)", topk);
  table.add("kthvalue(input; k, dim=-1, keepdim=false)", kthvalue);
  table.add("median(input; dim=null, keepdim=false)", median<false>);
  table.add("nanmedian(input; dim=null, keepdim=false)", median<true>);
}

}  // namespace ks::descriptor
