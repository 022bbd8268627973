#include "codegen/fusion/loop_order.h"

#include <algorithm>
#include <cmath>

namespace ks {
namespace {

constexpr std::int64_t kProbeSteps = 8;  // Enough to cross a byte of packed bits.
constexpr double kShortestRun = 8;       // Of contiguous elements that is worth a packet.
constexpr std::size_t kMostStaged = 4;

// Sizes at which every axis that can move does.
std::int64_t extent_at(const Kernel& kernel, int axis, const DimValues& sizes) {
  return std::max<std::int64_t>(kernel.shape[axis].evaluate(sizes), 2);
}

double length(const Kernel& kernel, const std::vector<int>& axes, const DimValues& sizes) {
  return static_cast<double>(element_count(kernel.extents(axes)).evaluate(sizes));
}

// The first of the accesses that touch the most bytes.
Access dominant(const Kernel& kernel, const std::vector<Access>& accesses, const DimValues& sizes) {
  return *std::max_element(accesses.begin(), accesses.end(), [&](const Access& a, const Access& b) {
    return kernel.footprint(a, sizes) < kernel.footprint(b, sizes);
  });
}

// The axes along which a load is contiguous, if packets along `axes` would only stride through it.
std::vector<int> crosswise_run(const Kernel& kernel, const Access& access,
                               const std::vector<int>& axes, const DimValues& sizes) {
  if (access.load == kNoValue || access.offset.uses(AtomKind::Indirect)) return {};
  const std::vector<double> strides = probe_strides(kernel, access.offset, sizes);
  const auto unit =
      std::find_if(axes.begin(), axes.end(), [&](int axis) { return strides[axis] == 1; });
  if (unit == axes.end() || strides[axes.back()] < kShortestRun) return {};
  auto first = unit;
  while (first != axes.begin() &&
         strides[*(first - 1)] == length(kernel, std::vector<int>(first, unit + 1), sizes)) {
    --first;
  }
  std::vector<int> run(first, unit + 1);
  const bool both_long =
      length(kernel, run, sizes) >= kShortestRun &&
      length(kernel, std::vector<int>(unit + 1, axes.end()), sizes) >= kShortestRun;
  return both_long ? run : std::vector<int>();
}

void order_map(Kernel& kernel, std::vector<int> axes, const DimValues& sizes) {
  const std::vector<Access> accesses = kernel.accesses();
  const auto loads = accesses.begin() + static_cast<std::ptrdiff_t>(kernel.stores.size());
  const Access store = dominant(kernel, {accesses.begin(), loads}, sizes);
  kernel.kind = KernelKind::Map;
  kernel.lane_axes = axes;
  // In logical order, a serial scatter keeps the last of several values, as PyTorch does.
  if (axes.empty() || store.offset.uses(AtomKind::Indirect)) return;
  axes = outermost_first(axes, probe_strides(kernel, store.offset, sizes));

  for (const Access& access : accesses) {
    if (16 * kernel.footprint(access, sizes) < kernel.footprint(store, sizes)) continue;
    const std::vector<int> run = crosswise_run(kernel, access, axes, sizes);
    if (run.empty() || kernel.staged.size() == kMostStaged) continue;
    if (kernel.staged.empty()) kernel.line_axes = run;
    if (run == kernel.line_axes) kernel.staged.push_back(access.load);
  }
  if (!kernel.staged.empty()) kernel.kind = KernelKind::Transpose;
  for (const int axis : kernel.line_axes) std::erase(axes, axis);
  kernel.lane_axes = std::move(axes);
}

void order_reduction(Kernel& kernel, std::vector<int> kept, std::vector<int> reduced,
                     const DimValues& sizes, bool over_windows) {
  std::vector<Access> accesses = kernel.accesses();
  if (over_windows) {  // The image decides, though the result may be as large.
    std::vector<Access> windows = accesses;
    std::erase_if(windows, [&](const Access& access) {
      const std::vector<double> moves = probe_strides(kernel, access.offset, sizes);
      return std::ranges::all_of(reduced, [&](int axis) { return moves[axis] == 0; });
    });
    if (!windows.empty()) accesses = std::move(windows);
  }
  const std::vector<double> strides =
      probe_strides(kernel, dominant(kernel, accesses, sizes).offset, sizes);
  kept = outermost_first(kept, strides);
  if (!kernel.has(ValueKind::Scan)) reduced = outermost_first(reduced, strides);

  // A window's rows are short, so packets lie across windows that start near each other.
  const double step =
      (reduced.empty() ? 0 : strides[reduced.back()]) * (over_windows ? kShortestRun : 1);
  std::vector<int> inside = kept;
  std::erase_if(inside, [&](int axis) { return strides[axis] == 0 || strides[axis] >= step; });
  const bool by_columns = length(kernel, inside, sizes) >= kShortestRun;
  kernel.kind = by_columns ? KernelKind::Column : KernelKind::Row;
  kernel.line_axes = by_columns ? reduced : kept;
  kernel.lane_axes = by_columns ? kept : reduced;
}

}  // namespace

std::vector<double> probe_strides(const Kernel& kernel, const Expr& offset,
                                  const DimValues& sizes) {
  std::vector<double> strides;
  for (int axis = 0; axis < static_cast<int>(kernel.shape.size()); ++axis) {
    const auto offset_at = [&](std::int64_t position) {
      return static_cast<double>(offset.evaluate([&](const Atom& variable) -> std::int64_t {
        if (variable.kind == AtomKind::Dim) return std::max<std::int64_t>(sizes[variable.id], 1);
        return variable.kind == AtomKind::Axis && variable.id == axis ? position : 0;
      }));
    };
    const std::int64_t steps = std::min(extent_at(kernel, axis, sizes) - 1, kProbeSteps);
    strides.push_back(std::abs(offset_at(steps) - offset_at(0)) / static_cast<double>(steps));
  }
  return strides;
}

std::vector<int> outermost_first(std::vector<int> axes, const std::vector<double>& strides) {
  std::vector<int> moving = axes;
  std::erase_if(moving, [&](int axis) { return strides[axis] == 0; });
  std::stable_sort(moving.begin(), moving.end(),
                   [&](int a, int b) { return strides[a] > strides[b]; });
  auto next = moving.begin();
  for (int& axis : axes) {
    if (strides[axis] != 0) axis = *next++;
  }
  return axes;
}

void choose_loop_order(Kernel& kernel, const std::vector<int>& reduced, const DimValues& sizes,
                       bool over_windows) {
  std::vector<int> kept;
  std::vector<int> combined;
  for (int axis = 0; axis < static_cast<int>(kernel.shape.size()); ++axis) {
    if (kernel.shape[axis] == 1) continue;
    (std::count(reduced.begin(), reduced.end(), axis) != 0 ? combined : kept).push_back(axis);
  }
  if (kernel.sorting) {
    kernel.kind = KernelKind::Sort;
    kernel.lane_axes = {kept.back()};
    kernel.line_axes = {kept.begin(), kept.end() - 1};
    return;
  }
  if (reduced.empty()) return order_map(kernel, std::move(kept), sizes);
  order_reduction(kernel, std::move(kept), std::move(combined), sizes, over_windows);
}

}  // namespace ks
