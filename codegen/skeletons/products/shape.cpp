#include "codegen/skeletons/products/shape.h"

#include <algorithm>

#include "codegen/fusion/loop_order.h"
#include "codegen/ir/cone.h"

namespace ks {
namespace {

void measure(const Problem& problem, FactorLines& lines) {
  const Kernel& kernel = problem.kernel;
  lines.count = element_count(kernel.extents(lines.axes));
  lines.bytes = size_of(kernel.values[lines.factor.value].dtype);
  const std::vector<bool> needed = cone_of(kernel, lines.factor);
  double largest = -1;
  for (const Access& access : kernel.accesses()) {
    if (access.load == kNoValue || !needed[access.load]) continue;
    const double footprint = kernel.footprint(access, problem.sizes);
    const std::vector<double> strides = probe_strides(kernel, access.offset, problem.sizes);
    const double along = strides.back();
    const double across = lines.axes.empty() ? 0 : strides[lines.axes.back()];
    if (footprint <= largest || along + across == 0) continue;
    largest = footprint;
    lines.along_depth = across == 0 || (along != 0 && along <= across);
    lines.bytes =
        (lines.along_depth ? along : across) * size_of(kernel.buffers[access.buffer].dtype);
  }
}

}  // namespace

std::vector<bool> axes_used(const Kernel& kernel, const Contraction::Factor& factor) {
  const std::vector<bool> needed = cone_of(kernel, factor);
  std::vector<bool> used(kernel.shape.size());
  for (ValueId id = 0; id < kernel.values.size(); ++id) {
    if (!needed[id]) continue;
    kernel.values[id].index.for_each_variable([&](const Atom& variable) {
      if (variable.kind == AtomKind::Axis) used[variable.id] = true;
    });
  }
  return used;
}

ProductShape::ProductShape(const Problem& problem)
    : kernel(&problem.kernel),
      rows{kernel->product.value().factors[0]},
      columns{kernel->product.value().factors[1]},
      depth_axis(static_cast<int>(kernel->shape.size()) - 1),
      depth(kernel->shape.back()),
      accumulator(accumulator_of(*kernel)) {
  const std::vector<bool> left = axes_used(*kernel, rows.factor);
  const std::vector<bool> right = axes_used(*kernel, columns.factor);
  for (int axis = 0; axis < depth_axis; ++axis) {
    if (kernel->shape[axis] == 1) continue;
    const bool is_column = right[axis] || axis == depth_axis - 1;
    (!is_column ? rows.axes : left[axis] ? batch_axes : columns.axes).push_back(axis);
  }
  measure(problem, rows);
  measure(problem, columns);
}

bool ProductShape::put_lesser_first(const DimValues& sizes) {
  const auto rank = [&](const FactorLines& lines) {
    const std::int64_t count = lines.count.evaluate(sizes);
    return std::tuple(count > kMostVectors, lines.factor.decoded, count);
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
  return lay_out(*kernel, width, lines.axes, batch_axes, {depth_axis});
}

Layout ProductShape::across(const FactorLines& lines, int width) const {
  return lay_out(*kernel, width, {depth_axis}, batch_axes, lines.axes);
}

Layout ProductShape::as_stored(const FactorLines& lines, int width) const {
  return lines.along_depth ? along(lines, width) : across(lines, width);
}

Layout ProductShape::results(const FactorLines& outer, const FactorLines& inner, int width) const {
  return lay_out(*kernel, width, outer.axes, batch_axes, inner.axes);
}

}  // namespace ks
