// Convolutions over one to three axes, as products whose left factor is a view of the input's
// windows. Images lie in memory with their channels last, so that K runs along them.

#include <fmt/core.h>

#include <algorithm>

#include "codegen/descriptor/ops/affine_codes.h"
#include "codegen/descriptor/ops/convolution_axis.h"
#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/ops/products.h"
#include "codegen/descriptor/ops/windows.h"
#include "codegen/descriptor/promotion.h"
#include "codegen/ir/factors.h"
#include "codegen/ir/packing.h"

namespace ks::descriptor {
namespace {

// With fewer channels, one tap does not fill a packet.
constexpr std::int64_t kFewChannels = 16;
constexpr std::int64_t kFewTaps = 64;
// Sums of so many products of bytes, less their zero points, fit in 32 bits.
constexpr std::int64_t kDeepestIntegerSum = INT32_MAX / (255 * 255);

std::vector<ConvolutionAxis> read_axes(const Call& call, Value x, Value w, bool is_transposed) {
  const int rank = w.rank() - 2;
  const auto strides = per_axis(call, "stride", rank, 1);
  const auto dilations = per_axis(call, "dilation", rank, 1);
  const bool is_named = !is_transposed && call["padding"].is_string();
  const bool is_same = is_named && call.choice("padding", {"valid", "same"}) == "same";
  const std::vector<std::int64_t> none(rank);
  const auto paddings = is_named ? none : per_axis(call, "padding", rank, 0);
  const auto extra = is_transposed ? per_axis(call, "output_padding", rank, 0) : none;

  std::vector<ConvolutionAxis> axes;
  for (int i = 0; i < rank; ++i) {
    if (is_same && strides[i] != 1) call["padding"].fail("\"same\" needs a stride of 1");
    if (extra[i] >= std::max(strides[i], dilations[i]))
      call["output_padding"].fail("it must be less than the stride or the dilation");
    const Expr both = is_same ? dilations[i] * (w.size(i + 2) - 1) : 2 * paddings[i];
    const ConvolutionAxis& axis = axes.emplace_back(
        ConvolutionAxis{x.size(i + 2), w.size(i + 2), strides[i], dilations[i], floor_div(both, 2),
                        ceil_div(both, 2) - extra[i], is_transposed});
    call.lowering().require_at_most(1, axis.kernel, "a filter must not be empty");
    call.lowering().require_at_most(1, axis.results(), "the filter must fit in the padded input");
  }
  return axes;
}

// Its sums have the axes [batch, (position, phase) for each spatial axis, group, 1, filter], which
// in row-major order are the result with its channels last.
class Convolution {
 public:
  Convolution(const Call& call, Value x, Value w, bool is_transposed)
      : call_(call),
        x_(x),
        w_(w),
        is_transposed_(is_transposed),
        axes_(read_axes(call, x, w, is_transposed)),
        groups_(call.size("groups")) {
    Lowering& lowering = call.lowering();
    lowering.require_at_most(1, groups_, "there must be a group");
    lowering.require_equal(mod(w.size(0), groups_), 0,
                           "the groups must divide the weight's first size");
    channels_ = is_transposed ? floor_div(w.size(0), groups_) : w.size(1);
    filters_ = is_transposed ? w.size(1) : floor_div(w.size(0), groups_);
    lowering.require_equal(x.size(1), channels_ * groups_,
                           "the input must have the weight's channels");
    for (const ConvolutionAxis& axis : axes_) terms_.push_back(axis.taps());
    terms_.push_back(channels_);
  }

  // [batch, filters, spatial axes], in the type that it was summed in.
  Value sums() {
    if (element_count(x_.shape()) == 0 || element_count(w_.shape()) == 0) {
      return full(call_.lowering(), result_shape(), 0, accumulator_type(x_.dtype()));
    }
    const std::optional<AffineCodes> image = quantised_image();
    if (channels_ == 1 && groups_ != 1) return arranged(depthwise(image), true);
    const auto filters = image && !is_transposed_ && size_k().range().max <= kDeepestIntegerSum
                             ? affine_codes(w_, 0)
                             : std::nullopt;
    if (image && filters) return arranged(in_integers(*image, *filters), false);
    const bool is_stored = is_dequantized(call_.lowering().graph(), w_.node());
    const Value matrix = is_stored ? as_matrix(w_) : in_panels(w_, 1);
    return arranged(sum_products(windows(x_, 0), matrix, true), false);
  }

 private:
  int rank() const { return static_cast<int>(axes_.size()); }
  Expr size_k() const { return element_count(terms_); }

  Shape result_shape() const {
    Shape shape{x_.size(0), groups_ * filters_};
    for (const ConvolutionAxis& axis : axes_) shape.push_back(axis.results());
    return shape;
  }

  // The first axes of the sums, or those along which the filters move, and then `more`.
  Shape leading(bool of_image, const Shape& more) const {
    Shape shape{of_image ? x_.size(0) : 1};
    for (const ConvolutionAxis& axis : axes_)
      shape.insert(shape.end(), {of_image ? axis.positions() : 1, axis.phases()});
    shape.insert(shape.end(), more.begin(), more.end());
    return shape;
  }
  int after_leading() const { return 1 + 2 * rank(); }

  // Its padding is a code too, so the zero point must be one.
  std::optional<AffineCodes> quantised_image() const {
    const std::optional<AffineCodes> image = affine_codes(x_, std::nullopt);
    const auto zero = image ? image->zero_point.constant() : std::nullopt;
    return zero && zero->to(image->codes.dtype()).real() == zero->real() ? image : std::nullopt;
  }

  Value in_memory(Value image) const {
    const Layout& layout = call_.tensor().layout();
    const bool is_in_place = image.node() == x_.node() && is_given(image) &&
                             (layout.strides.end()[-1 - rank()] == 1 || image.size(1) == 1 ||
                              // A short depthwise sum is unrolled, with packets along any axis.
                              (channels_ == 1 && size_k().range().max <= kFewTaps));
    return is_in_place ? image : kept(image, channels_last(image.rank()));
  }

  // The element of an image that meets `term`, which is a tap for each axis and a channel.
  Value read_image(Value image, Value outside, const Shape& shape, const Expr& group,
                   const Index& term) const {
    const Index at = axes_of(shape);
    Index index{at[0], group * channels_ + term.back()};
    for (int i = 0; i < rank(); ++i)
      index.push_back(axes_[i].in_input(at[1 + 2 * i], at[2 + 2 * i], term[i]));
    const bool is_narrow = groups_ == 1 && !is_transposed_ && channels_.range().max < kFewChannels;
    if (!is_narrow) return padded_view(in_memory(image), shape, index, outside);

    // With its padding in memory too, a row of taps is one run that needs no mask.
    Shape padded = image.shape();
    for (int i = 0; i < rank(); ++i)
      padded[i + 2] = padded[i + 2] + axes_[i].before + axes_[i].after;
    Index inner = axes_of(padded);
    for (int i = 0; i < rank(); ++i) {
      inner[i + 2] = inner[i + 2] - axes_[i].before;
      index[i + 2] = index[i + 2] + axes_[i].before;
    }
    return view(in_memory(padded_view(image, padded, inner, outside)), shape, index);
  }

  Value read_filter(Value w, const Shape& shape, const Expr& group, const Expr& filter,
                    const Index& term) const {
    const Index at = axes_of(shape);
    Index index = is_transposed_ ? Index{group * channels_ + term.back(), filter}
                                 : Index{group * filters_ + filter, term.back()};
    for (int i = 0; i < rank(); ++i) index.push_back(axes_[i].in_filter(at[2 + 2 * i], term[i]));
    return padded_view(w, shape, index, 0);
  }

  Value windows(Value image, Value outside) const {
    const Shape shape = leading(true, {groups_, 1, size_k()});
    const Index at = axes_of(shape);
    return read_image(image, outside, shape, at.end()[-3], unflatten(at.back(), terms_));
  }

  Value as_matrix(Value w) const {
    const Shape shape = leading(false, {groups_, filters_, size_k()});
    const Index at = axes_of(shape);
    return read_filter(w, shape, at.end()[-3], at.end()[-2], unflatten(at.back(), terms_));
  }

  // The same matrix, read from a copy that is [panel][K / quad][column][quad].
  Value in_panels(Value w, int quad) const {
    const Shape along = quad == 1 ? terms_ : Shape{ceil_div(size_k(), quad)};
    Shape shape = leading(false, {groups_, ceil_div(filters_, kPanelColumns)});
    shape.insert(shape.end(), along.begin(), along.end());
    shape.insert(shape.end(), {kPanelColumns, quad});
    const Index at = axes_of(shape);
    const auto own = at.begin() + after_leading();
    const Index term =
        quad == 1 ? Index(own + 2, at.end() - 2) : unflatten(own[2] * quad + at.back(), terms_);
    // A panel's spare columns repeat others, or are zeros.
    const Value panels =
        kept(read_filter(w, shape, own[0], own[1] * kPanelColumns + at.end()[-2], term),
             row_major(shape.size()));

    const Shape matrix = leading(false, {groups_, filters_, size_k()});
    Index index = axes_of(matrix);
    const Expr k = index.back();
    const Expr filter = index.end()[-2];
    index.resize(index.size() - 2);
    index.push_back(floor_div(filter, kPanelColumns));
    std::ranges::copy(unflatten(floor_div(k, quad), along), std::back_inserter(index));
    index.insert(index.end(), {mod(filter, kPanelColumns), mod(k, quad)});
    return view(panels, matrix, index);
  }

  // A value for each filter, which broadcasts over the sums.
  Value of_each_filter(Value like_weight) const {
    const Shape shape{groups_, 1, filters_};
    Index index(w_.rank());
    index[0] = axes_of(shape)[0] * filters_ + axes_of(shape)[2];
    return view(like_weight, shape, index);
  }

  // Unsigned bytes times signed ones, as processors multiply them. The zero points come off after.
  Value in_integers(const AffineCodes& image, const AffineCodes& filters) const {
    const auto as = [](DType dtype, Value codes) {
      return codes.dtype() == dtype ? codes : (codes.bitcast(DType::UInt8) ^ 128).bitcast(dtype);
    };
    const Value left = as(DType::UInt8, windows(image.codes, image.zero_point));
    const Value right = as(DType::Int8, filters.codes);
    const int image_zero = static_cast<int>(image.zero_point.constant().value().integer()) +
                           (image.codes.dtype() == DType::Int8 ? 128 : 0);
    Value total = sum_products(left, in_panels(right, 4), true);
    if (image_zero != 0) {
      AxisOrder terms = row_major(right.rank());
      terms.erase(terms.begin());
      total = total - of_each_filter(reduce(Op::Add, right.to(DType::Int32), terms)) * image_zero;
    }
    const Value filter_zero = of_each_filter(filters.zero_point).to(DType::Int64) -
                              (filters.codes.dtype() == DType::UInt8 ? 128 : 0);
    if (!filter_zero.equals(0)) {
      const Value levels = reduce(Op::Add, left.to(DType::Int32) - image_zero, {left.rank() - 1});
      total = total.to(DType::Int64) - filter_zero * levels.to(DType::Int64);
    }
    return total.to(DType::Float32) * (first_of(image.scale) * of_each_filter(filters.scale));
  }

  static Value first_of(Value x) { return view(x, {}, Index(x.rank())); }

  // No product: each channel is its own short sum. It has the axes [leading, filters of all
  // groups].
  Value depthwise(const std::optional<AffineCodes>& image) const {
    const DType dtype = accumulator_type(x_.dtype());
    const auto with_taps = [&](bool of_image) {
      Shape shape = leading(of_image, {groups_ * filters_});
      shape.insert(shape.end(), terms_.begin(), terms_.end());
      return shape;
    };
    const auto place = [&](const Shape& shape) {
      const Index at = axes_of(shape);
      return std::pair(at[after_leading()], Index(at.begin() + after_leading() + 1, at.end()));
    };
    const auto [filter, term] = place(with_taps(false));
    AxisOrder filters_last = row_major(with_taps(false).size());
    std::rotate(filters_last.begin() + after_leading(), filters_last.begin() + after_leading() + 1,
                filters_last.end());
    const Value weights =
        kept(read_filter(w_.to(dtype), with_taps(false), floor_div(filter, filters_),
                         mod(filter, filters_), term),
             filters_last);

    const Value zero = image ? first_of(image->zero_point) : 0;
    const Value inputs = read_image(image ? image->codes : x_, zero, with_taps(true),
                                    floor_div(filter, filters_), term)
                             .to(dtype);
    const Value levels = zero.equals(0) ? inputs : inputs - zero.to(dtype);
    const Value total = reduce_taps(Op::Add, levels * weights, after_leading() + 1);
    return image ? total * first_of(image->scale) : total;
  }

  Value arranged(Value sums, bool has_one_filter_axis) const {
    const AxisOrder order = channels_last(rank() + 2);
    const Shape shape = sizes_along(result_shape(), order);
    const Index at = axes_of(shape);
    Index index{at[0]};
    for (int i = 0; i < rank(); ++i)
      index.insert(index.end(),
                   {floor_div(at[i + 1], axes_[i].phases()), mod(at[i + 1], axes_[i].phases())});
    if (has_one_filter_axis) {
      index.push_back(at.back());
    } else if (groups_ == 1) {
      index.insert(index.end(), {0, 0, at.back()});
    } else {
      index.insert(index.end(), {floor_div(at.back(), filters_), 0, mod(at.back(), filters_)});
    }
    return in_logical_order(view(sums, shape, index), order);
  }

  const Call& call_;
  Value x_;
  Value w_;
  bool is_transposed_;
  std::vector<ConvolutionAxis> axes_;
  Expr groups_;
  Expr channels_;  // These two are of one group.
  Expr filters_;
  Shape terms_;  // K, as the taps along each axis and then the channels.
};

Results convolve(const Call& call, int rank, bool is_transposed) {
  const Value x = read_images(call, rank);
  expect_category(x.dtype(), kNumber | kFloating);
  const auto like_input = [&](std::string_view name, int wanted_rank) {
    const Value operand = call.read(name);
    if (operand.dtype() != x.dtype() || operand.rank() != wanted_rank) {
      call[name].fail(fmt::format("expected {} with {} dimensions, not {} of shape {}",
                                  name_of(x.dtype()), wanted_rank, name_of(operand.dtype()),
                                  call.lowering().text(operand.shape())));
    }
    return operand;
  };
  Value total = Convolution(call, x, like_input("weight", rank + 2), is_transposed).sums();
  if (call.has("bias")) {
    const Value bias =
        conform(like_input("bias", 1), {total.size(1)}, "each filter needs one bias");
    total = total + view(bias.to(total.dtype()), total.shape(), {axes_of(total.shape())[1]});
  }
  return like_images(call, total.to(x.dtype()));
}

template <int Rank>
void add_of_rank(OpTable& table) {
  using C = const Call&;
  table.add(
      fmt::format("conv{}d(input, weight, bias=null; stride=1, padding=0, dilation=1, groups=1)",
                  Rank),
      [](C call) { return convolve(call, Rank, false); });
  table.add(fmt::format("conv_transpose{}d(input, weight, bias=null; stride=1, padding=0, "
                        "output_padding=0, groups=1, dilation=1)",
                        Rank),
            [](C call) { return convolve(call, Rank, true); });
}

}  // namespace

void add_convolution(OpTable& table) {
  add_of_rank<1>(table);
  add_of_rank<2>(table);
  add_of_rank<3>(table);
  table.add(
      "convolution(input, weight, bias=null; stride=1, padding=0, dilation=1, transposed=false, "
      "output_padding=0, groups=1)",
      [](const Call& call) {
        const int rank = call.tensor("weight").rank() - 2;
        if (rank < 1 || rank > 3) call["weight"].fail("expected 3, 4 or 5 dimensions");
        return convolve(call, rank, call.flag("transposed"));
      });
}

}  // namespace ks::descriptor
