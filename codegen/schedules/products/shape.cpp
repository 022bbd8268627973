#include "codegen/schedules/products/shape.h"

#include <algorithm>
#include <cmath>

#include "codegen/ir/cone.h"
#include "codegen/schedules/products/normal_form.h"

namespace ks {
namespace {

constexpr std::int64_t kNeighbours = 8;
constexpr std::int64_t kLongestBlock = 256;

// How far an offset moves for a step along an axis: among neighbours or, if that is less, on
// average over a whole block of codes.
double mean_stride(const Problem& problem, const Expr& offset, int axis) {
  const auto offset_at = [&](std::int64_t position) {
    return static_cast<double>(offset.evaluate([&](const Atom& variable) -> std::int64_t {
      if (variable.kind == AtomKind::Dim)
        return std::max<std::int64_t>(problem.sizes[variable.id], 1);
      return variable.kind == AtomKind::Axis && variable.id == axis ? position : 0;
    }));
  };
  const std::int64_t extent =
      std::max<std::int64_t>(problem.kernel.shape[axis].evaluate(problem.sizes), 2);
  double least = 0;
  for (const std::int64_t most : {kNeighbours, kLongestBlock / 2, kLongestBlock}) {
    const std::int64_t steps = std::min(extent - 1, most);
    const double stride = std::abs(offset_at(steps) - offset_at(0)) / static_cast<double>(steps);
    if (least == 0 || (stride != 0 && stride < least)) least = stride;
  }
  return least;
}

void measure(const Problem& problem, FactorLines& lines) {
  const Kernel& kernel = problem.kernel;
  lines.count = element_count(kernel.extents(lines.axes));
  lines.bytes = size_of(kernel.values[lines.factor.value].dtype);
  ValueDag values = kernel.values;
  const ValueId root = lines.factor.dequantized
                           ? normal_form(values, kernel.buffers, lines.factor.value)
                           : lines.factor.value;
  const std::vector<bool> needed = cone_of(values, {root});
  std::pair<double, bool> largest(-1, false);
  for (ValueId id = 0; id <= root; ++id) {
    if (!needed[id] || values[id].kind != ValueKind::Load) continue;
    const Access access{values[id].buffer, values[id].index, id};
    const double along =
        mean_stride(problem, access.offset, static_cast<int>(kernel.shape.size()) - 1);
    const double across =
        lines.axes.empty() ? 0 : mean_stride(problem, access.offset, lines.axes.back());
    const std::pair rank(kernel.footprint(access, problem.sizes), along * across != 0);
    if (rank <= largest || along + across == 0) continue;
    largest = rank;
    lines.along_k = across == 0 || (along != 0 && along <= across);
    lines.bytes = (lines.along_k ? along : across) * size_of(kernel.buffers[access.buffer].dtype);
  }
}

}  // namespace

ProductShape::ProductShape(const Problem& problem, std::size_t which)
    : kernel(&problem.kernel),
      rows{kernel->product.value().left},
      columns{kernel->product.value().rights[which].factor},
      k_axis(static_cast<int>(kernel->shape.size()) - 1),
      size_k(kernel->shape.back()),
      accumulator(accumulator_of(*kernel)) {
  const std::vector<bool> left = axes_used(*kernel, rows.factor);
  const std::vector<bool> right = axes_used(*kernel, columns.factor);
  for (int axis = 0; axis < k_axis; ++axis) {
    if (kernel->shape[axis] == 1) continue;
    const bool is_column = right[axis] || axis == k_axis - 1;
    (!is_column ? rows.axes : left[axis] ? batch_axes : columns.axes).push_back(axis);
  }
  measure(problem, rows);
  measure(problem, columns);
}

ProductShape gemv_shape(const Problem& problem) {
  ProductShape shape(problem);
  shape.put_lesser_first(problem.sizes);
  return shape;
}

bool are_few(const Expr& rows, const Problem& problem, Variant variant) {
  return (variant == Variant::General ? rows.range().max : rows.evaluate(problem.sizes)) <=
         kMostVectors;
}

std::int64_t vector_count(const Problem& problem, const ProductShape& shape) {
  return std::clamp<std::int64_t>(shape.rows.count.evaluate(problem.sizes), 1, kMostVectors);
}

int gemv_lanes(const Problem& problem) {
  if (problem.target.is_cuda()) return 1;
  return problem.target.register_bytes / size_of(accumulator_of(problem.kernel));
}

bool ProductShape::put_lesser_first(const DimValues& sizes) {
  const auto rank = [&](const FactorLines& lines) {
    const std::int64_t count = lines.count.evaluate(sizes);
    return std::tuple(count > kMostVectors, lines.factor.dequantized, count);
  };
  const bool exchanges = rank(columns) < rank(rows);
  if (exchanges) std::swap(rows, columns);
  return exchanges;
}

void ProductShape::straighten(FactorLines& lines) {
  if (lines.axes.size() <= 1) return;
  batch_axes.insert(batch_axes.end(), lines.axes.begin(), lines.axes.end() - 1);
  std::ranges::sort(batch_axes);
  lines.axes = {lines.axes.back()};
  lines.count = kernel->shape[lines.axes[0]];
}

Layout ProductShape::along(const FactorLines& lines, int width) const {
  return lay_out(*kernel, width, lines.axes, batch_axes, {k_axis});
}

Layout ProductShape::across(const FactorLines& lines, int width) const {
  return lay_out(*kernel, width, {k_axis}, batch_axes, lines.axes);
}

Layout ProductShape::as_stored(const FactorLines& lines, int width) const {
  return lines.along_k ? along(lines, width) : across(lines, width);
}

Layout ProductShape::results(const FactorLines& outer, const FactorLines& inner, int width) const {
  return lay_out(*kernel, width, outer.axes, batch_axes, inner.axes);
}

}  // namespace ks
