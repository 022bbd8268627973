// grid_sample: each result is a weighted sum of the input's elements around a point.

#include <fmt/core.h>

#include <vector>

#include "codegen/descriptor/ops/families.h"
#include "codegen/descriptor/ops/selection.h"
#include "codegen/descriptor/promotion.h"

namespace ks::descriptor {
namespace {

// In the order of PyTorch's numbers.
enum class Interpolation : std::uint8_t { Linear, Nearest, Cubic };
enum class Border : std::uint8_t { Zeros, Repeat, Reflect };

struct Tap {
  Value position;  // A whole number, which may be outside the input.
  Value weight;
};

class AxisSampler {
 public:
  AxisSampler(Value size, Border border, bool aligns_corners)
      : size_(size), border_(border), aligns_corners_(aligns_corners) {}

  std::vector<Tap> taps(Value normalised, Interpolation interpolation) const {
    const Value at = aligns_corners_ ? (normalised + 1) * ((size_ - 1) / 2)
                                     : (normalised + 1) * (size_ / 2) - 0.5;
    if (interpolation == Interpolation::Nearest) return {{round(bordered(at)), 1}};
    if (interpolation == Interpolation::Linear) {
      const Value point = bordered(at);
      const Value low = floor(point);
      return {{low, 1 - (point - low)}, {low + 1, point - low}};
    }
    constexpr double kA = -0.75;
    const auto near = [](Value d) { return ((kA + 2) * d - (kA + 3)) * d * d + 1; };
    const auto far = [](Value d) { return ((kA * d - 5 * kA) * d + 8 * kA) * d - 4 * kA; };
    const Value low = floor(at);
    const Value t = at - low;
    return {{bordered(low - 1), far(t + 1)},
            {bordered(low), near(t)},
            {bordered(low + 1), near(1 - t)},
            {bordered(low + 2), far(2 - t)}};
  }

 private:
  Value bordered(Value at) const {
    if (border_ == Border::Zeros) return at;
    if (border_ == Border::Reflect) {
      const double edge = aligns_corners_ ? 0 : -0.5;
      const Value period = 2 * (aligns_corners_ ? size_ - 1 : size_);
      const Value distance = abs(at - edge);
      const Value within = distance - trunc(distance / period) * period;
      at = minimum(within, period - within) + edge;
    }
    // NaN goes to the first element.
    return where(at > 0, minimum(at, size_ - 1), 0);
  }

  Value size_;
  Border border_;
  bool aligns_corners_;
};

Results sample(const Call& call, Interpolation interpolation, Border border) {
  Lowering& lowering = call.lowering();
  const Value x = call.read();
  const Value grid = call.read("grid");
  const int rank = x.rank() - 2;
  expect_category(x.dtype(), kFloating);
  if (rank != 2 && rank != 3) call["input"].fail("expected 4 or 5 dimensions");
  if (grid.rank() != x.rank() || grid.dtype() != x.dtype()) {
    call["grid"].fail(fmt::format("expected {} with {} dimensions, like the input",
                                  name_of(x.dtype()), x.rank()));
  }
  lowering.require_equal(grid.size(0), x.size(0), "the grid must have the input's batch");
  lowering.require_equal(grid.size(rank + 1), rank, "a point has a coordinate for each dimension");

  Shape shape{x.size(0), x.size(1)};
  for (int i = 1; i <= rank; ++i) shape.push_back(grid.size(i));
  Shape points = shape;
  points[1] = 1;
  std::vector<std::vector<Tap>> taps;
  for (int axis = 0; axis < rank; ++axis) {
    lowering.require_at_most(1, x.size(axis + 2), "a sampled dimension must not be empty");
    Index index = axes_of(points);
    index.erase(index.begin() + 1);
    index.emplace_back(rank - 1 - axis);
    const Value coordinate = widen(view(grid, points, index));
    const Value size = Value::number(lowering, x.size(axis + 2)).to(coordinate.dtype());
    taps.push_back(
        AxisSampler(size, border, call.flag("align_corners")).taps(coordinate, interpolation));
  }

  const Shape counts(rank, std::ssize(taps[0]));
  Value total = full(lowering, shape, 0, compute_type(x.dtype()));
  for (std::int64_t corner = 0; corner < element_count(counts).constant(); ++corner) {
    Selection element{shape, axes_of(shape)};
    Value weight = full(lowering, points, 1, total.dtype());
    Value is_inside = full(lowering, points, 1, DType::Bool);
    for (int axis = 0; const Expr& choice : unflatten(corner, counts)) {
      const auto& [position, share] = taps[axis][choice.constant()];
      const Expr size = x.size(axis + 2);
      const Value fits = (position >= 0) & (position < Value::number(lowering, size));
      element.index[2 + axis++] =
          element.add_operand(where(fits, position, 0).to(DType::Int32), size);
      weight = weight * share;
      is_inside = is_inside & fits;
    }
    total = total + where(is_inside, widen(element.gather(x)), 0) * weight;
  }
  return total.to(x.dtype());
}

}  // namespace

void add_grid_sampling(OpTable& table) {
  using C = const Call&;
  table.add(
      R"(grid_sample(input, grid; mode="bilinear", padding_mode="zeros", align_corners=false))",
      [](C call) {
        const std::string_view mode = call.choice("mode", {"bilinear", "nearest", "bicubic"});
        const std::string_view padding =
            call.choice("padding_mode", {"zeros", "border", "reflection"});
        return sample(call,
                      mode == "bilinear"  ? Interpolation::Linear
                      : mode == "nearest" ? Interpolation::Nearest
                                          : Interpolation::Cubic,
                      padding == "zeros"    ? Border::Zeros
                      : padding == "border" ? Border::Repeat
                                            : Border::Reflect);
      });
  table.add(
      "grid_sampler|grid_sampler_2d|grid_sampler_3d(input, grid; interpolation_mode, padding_mode, "
      "align_corners)",
      [](C call) {
        return sample(call, static_cast<Interpolation>(call.integer("interpolation_mode", 0, 2)),
                      static_cast<Border>(call.integer("padding_mode", 0, 2)));
      });
}

}  // namespace ks::descriptor
