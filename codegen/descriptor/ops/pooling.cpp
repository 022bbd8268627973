// Max, average and adaptive pooling, over one to three axes.

#include <algorithm>
#include <functional>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/ops/reducer.h"
#include "codegen/descriptor/ops/windows.h"
#include "codegen/descriptor/promotion.h"

namespace ks::descriptor {
namespace {

// How windows lie along one axis.
struct PoolingAxis {
  Expr positions;
  Expr taps;
  // Where a tap reads, which is outside the input if it is not part of its window.
  std::function<Expr(const Expr& position, const Expr& tap)> source;
  std::function<Expr(const Expr& position)> divisor;  // Of an average.
};

// All the windows of the input, as [the result's axes in the input's order in memory, taps].
class Pooling {
 public:
  Pooling(const Call& call, Value images, std::vector<PoolingAxis> axes)
      : call_(call), x_(images), axes_(std::move(axes)), order_(order_in_memory()) {
    if (!is_given(x_)) x_ = kept(x_, order_);
    Shape result{x_.size(0), x_.size(1)};
    for (const PoolingAxis& axis : axes_) result.push_back(axis.positions);
    shape_ = sizes_along(result, order_);
    for (const PoolingAxis& axis : axes_) shape_.push_back(axis.taps);

    const Index at = axes_of(shape_);
    positions_.resize(rank());
    for (int axis = 0; axis < rank(); ++axis) positions_[order_[axis]] = at[axis];
    sources_ = positions_;
    for (std::size_t i = 0; i < axes_.size(); ++i)
      sources_[i + 2] = axes_[i].source(positions_[i + 2], at[rank() + i]);
  }

  Results maxima(bool with_indices) const {
    expect_category(x_.dtype(), kNumber | kFloating);
    const Value least =
        Value::number(call_.lowering(), identity_of(Op::Maximum, compute_type(x_.dtype())));
    const Value greatest = reduce_windows(Op::Maximum, least);
    std::vector results{finish(greatest.to(x_.dtype()))};
    if (with_indices) {
      const Value windows = padded_view(widen(x_), shape_, sources_, least);
      results.push_back(finish(index_of(greatest, windows)));
    }
    return results;
  }

  Results averages(std::optional<Value> divisor = {}) const {
    expect_category(x_.dtype(), kFloating);
    const Value sums = reduce_windows(Op::Add, 0);
    Expr count = 1;
    for (std::size_t i = 0; i < axes_.size(); ++i)
      count = count * axes_[i].divisor(positions_[i + 2]);
    return finish(
        (sums / divisor.value_or(iota(call_.lowering(), sums.shape(), count, sums.dtype())))
            .to(x_.dtype()));
  }

 private:
  int rank() const { return x_.rank(); }

  AxisOrder order_in_memory() const {
    const AxisOrder& own = call_.lowering().graph()[x_.node()].order;
    if (!own.empty()) return own;
    return call_.tensor().rank() == rank() ? call_.operand_order(rank()) : row_major(rank());
  }

  // A large window is cheaper one axis at a time, unless it is the whole image.
  Value reduce_windows(Op op, Value outside) const {
    constexpr std::int64_t kMostTapsAtOnce = 16;
    const Expr taps = element_count(Shape(shape_.begin() + rank(), shape_.end()));
    const bool is_global =
        std::ranges::all_of(axes_, [](const PoolingAxis& axis) { return axis.positions == 1; });
    if (is_global || taps.range().max <= kMostTapsAtOnce)
      return reduce_taps(op, padded_view(widen(x_), shape_, sources_, outside), rank());
    Value pooled = reduce_axis(op, widen(x_), 0, outside);
    for (int i = 1; i < std::ssize(axes_); ++i)
      pooled = reduce_axis(op, kept(in_logical_order(pooled, order_), order_), i, outside);
    return pooled;
  }

  Value reduce_axis(Op op, Value images, int pooled, Value outside) const {
    const PoolingAxis& along = axes_[pooled];
    Shape shape = images.shape();
    shape[pooled + 2] = along.positions;
    shape = sizes_along(shape, order_);
    shape.push_back(along.taps);
    const Index at = axes_of(shape);
    Index index(rank());
    for (int axis = 0; axis < rank(); ++axis) index[order_[axis]] = at[axis];
    index[pooled + 2] = along.source(index[pooled + 2], at.back());
    return reduce_taps(op, padded_view(images, shape, index, outside), rank());
  }

  Tensor finish(Value pooled) const { return like_images(call_, in_logical_order(pooled, order_)); }

  // Within its image. As in PyTorch, of the first that is greatest, or of the last NaN.
  Value index_of(Value greatest, Value windows) const {
    const Shape all = x_.shape();
    const Shape image(all.begin() + 2, all.end());
    const DType dtype = position_type(element_count(image));
    const Value none = Value::number(call_.lowering(), identity_of(Op::Minimum, dtype));
    const Value places =
        padded_view(iota(call_.lowering(), image, flatten(axes_of(image), image), dtype), shape_,
                    {sources_.begin() + 2, sources_.end()}, none);
    const Index at = axes_of(shape_);
    const Value is_greatest = windows == view(greatest, shape_, {at.begin(), at.begin() + rank()});
    Value index = reduce_taps(Op::Minimum, where(is_greatest, places, none), rank());
    if (is_floating(windows.dtype())) {
      index = where(is_nan(greatest),
                    reduce_taps(Op::Maximum, where(is_nan(windows), places, -1), rank()), index);
    }
    return index.to(DType::Int64);
  }

  const Call& call_;
  Value x_;
  std::vector<PoolingAxis> axes_;
  AxisOrder order_;
  Shape shape_;
  Index positions_;  // These two are by the input's axes.
  Index sources_;
};

Pooling sliding(const Call& call, int rank, const std::vector<std::int64_t>& dilations,
                bool counts_padding) {
  const Value x = read_images(call, rank);
  const auto taps = per_axis(call, "kernel_size", rank, 1);
  const auto paddings = per_axis(call, "padding", rank, 0);
  const bool has_stride = call.has("stride") && !call["stride"].items_or_self().empty();
  const auto strides = has_stride ? per_axis(call, "stride", rank, 1) : taps;
  std::vector<PoolingAxis> axes;
  for (int i = 0; i < rank; ++i) {
    const Expr size = x.size(i + 2);
    const std::int64_t stride = strides[i], padding = paddings[i], dilation = dilations[i];
    const std::int64_t reach = dilation * (taps[i] - 1) + 1;
    if (2 * padding > reach) call["padding"].fail("it may be at most half of the window");
    const Expr room = size + 2 * padding - reach;
    // A last window may overhang, but not start in the padding.
    const Expr positions = call.flag("ceil_mode")
                               ? min(ceil_div(room, stride) + 1, ceil_div(size + padding, stride))
                               : floor_div(room, stride) + 1;
    call.lowering().require_at_most(1, min(positions, size),
                                    "a window must fit in the padded input");
    const std::int64_t counted = counts_padding ? padding : 0;
    axes.push_back(
        {positions, taps[i],
         [=](const Expr& at, const Expr& tap) { return at * stride - padding + tap * dilation; },
         [=](const Expr& at) {
           const Expr start = at * stride - padding;
           return min(start + reach, size + counted) - max(start, -counted);
         }});
  }
  return {call, x, std::move(axes)};
}

Pooling adaptive(const Call& call, int rank) {
  const Value x = read_images(call, rank);
  std::vector<Cursor> wanted = call["output_size"].items_or_self();
  if (wanted.size() == 1) wanted.resize(rank, Cursor(wanted[0]));
  if (std::ssize(wanted) != rank) call["output_size"].fail_type("a size for each pooled dimension");
  std::vector<PoolingAxis> axes;
  for (int i = 0; i < rank; ++i) {
    const Expr size = x.size(i + 2);
    const Expr positions = wanted[i].is_null() ? size : call.scope().size(wanted[i]);
    call.lowering().require_at_most(1, size, "a pooled dimension must not be empty");
    const Expr parts = max(positions, 1);
    const auto start = [=](const Expr& at) { return floor_div(at * size, parts); };
    const auto length = [=](const Expr& at) {
      return ceil_div((at + 1) * size, parts) - start(at);
    };
    axes.push_back({positions, min(ceil_div(size, parts) + min(mod(size, parts), 1), size),
                    [=](const Expr& at, const Expr& tap) {
                      return start(at) + tap + size * max(tap + 1 - length(at), 0);
                    },
                    length});
  }
  return {call, x, std::move(axes)};
}

template <int Rank>
Results max_pool(const Call& call) {
  return sliding(call, Rank, per_axis(call, "dilation", Rank, 1), false)
      .maxima(call.result_names() == 2);
}

template <int Rank>
Results avg_pool(const Call& call) {
  const Pooling pooling =
      sliding(call, Rank, std::vector<std::int64_t>(Rank, 1), call.flag("count_include_pad"));
  if (!call.has("divisor_override")) return pooling.averages();
  const Value divisor = call.number("divisor_override");
  if (divisor.equals(0)) call["divisor_override"].fail("it must not be 0");
  return pooling.averages(divisor);
}

template <int Rank>
void add_of_rank(OpTable& table) {
  using C = const Call&;
  const auto named = [](std::string signature) {
    std::ranges::replace(signature, '#', '0' + Rank);
    return signature;
  };
  table.add(named("max_pool#d|max_pool#d_with_indices(input; kernel_size, stride=null, padding=0, "
                  "dilation=1, ceil_mode=false)"),
            max_pool<Rank>);
  table.add(named("avg_pool#d(input; kernel_size, stride=null, padding=0, ceil_mode=false, "
                  "count_include_pad=true, divisor_override=null)"),
            avg_pool<Rank>);
  table.add(named("adaptive_max_pool#d(input; output_size)"),
            [](C call) { return adaptive(call, Rank).maxima(call.result_names() == 2); });
  table.add(named("adaptive_avg_pool#d|_adaptive_avg_pool#d(input; output_size)"),
            [](C call) { return adaptive(call, Rank).averages(); });
}

}  // namespace

void add_pooling(OpTable& table) {
  add_of_rank<1>(table);
  add_of_rank<2>(table);
  add_of_rank<3>(table);
}

}  // namespace ks::descriptor
