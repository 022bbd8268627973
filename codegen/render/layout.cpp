#include "codegen/render/layout.h"

#include <utility>

#include "codegen/render/lane_facts.h"

namespace ks {
namespace {

// A segment of fewer packets than this spends too much of its time in its tail.
constexpr std::int64_t kShortSegment = 8;

void assign(Index& positions, const Kernel& kernel, const std::vector<int>& axes,
            const Expr& flat) {
  const Index parts = unflatten(flat, kernel.extents(axes));
  for (std::size_t i = 0; i < axes.size(); ++i) positions[axes[i]] = parts[i];
}

std::vector<int> last_of(const std::vector<int>& axes, std::size_t count) {
  return {axes.end() - static_cast<std::ptrdiff_t>(count), axes.end()};
}

std::vector<int> all_but_last(const std::vector<int>& axes, std::size_t count) {
  return {axes.begin(), axes.end() - static_cast<std::ptrdiff_t>(count)};
}

// The divisions in all of the kernel's indices if `axes` become one.
int divisions_if_collapsed(const Kernel& kernel, const std::vector<int>& axes) {
  Index positions = axes_of(kernel.shape);
  assign(positions, kernel, axes,
         Expr::variable(AtomKind::Loop, kPacket, element_count(kernel.extents(axes))));
  int divisions = 0;
  for (const Write& store : kernel.stores)
    divisions += at_index(store.offset, positions).divisions();
  for (const ValueId id : kernel.live_values()) {
    divisions += at_index(kernel.values[id].index, positions).divisions();
  }
  return divisions;
}

int gathers_if_collapsed(const Kernel& kernel, int width, const std::vector<int>& axes,
                         std::size_t count) {
  const LaneFacts facts(kernel, lay_out(kernel, width, kernel.line_axes, all_but_last(axes, count),
                                        last_of(axes, count)));
  int gathers = 0;
  for (const Access& access : kernel.accesses())
    gathers += facts.pattern_of(access) == Pattern::Gathered ? 1 : 0;
  return gathers;
}

}  // namespace

Layout lay_out(const Kernel& kernel, int width, const std::vector<int>& line_axes,
               const std::vector<int>& segment_axes, const std::vector<int>& column_axes) {
  Layout layout{.width = width,
                .lines = element_count(kernel.extents(line_axes)),
                .segments = element_count(kernel.extents(segment_axes)),
                .columns = element_count(kernel.extents(column_axes)),
                .axes = Index(kernel.shape.size(), 0)};
  const Expr packet = Expr::variable(AtomKind::Loop, kPacket, ceil_div(layout.columns, width));
  assign(layout.axes, kernel, line_axes, Expr::variable(AtomKind::Loop, kLine, layout.lines));
  assign(layout.axes, kernel, segment_axes,
         Expr::variable(AtomKind::Loop, kSegment, layout.segments));
  assign(layout.axes, kernel, column_axes,
         packet * width + Expr::variable(AtomKind::Lane, 0, width));
  return layout;
}

Layout in_phase(Layout layout, int loop, std::int64_t phases, std::int64_t phase) {
  for (Expr& position : layout.axes) {
    position = position.substitute([&](const Atom& variable) -> std::optional<Expr> {
      if (variable.kind != AtomKind::Loop || variable.id != loop) return std::nullopt;
      return Expr::variable(AtomKind::Loop, loop, ceil_div(variable.left, phases)) * phases + phase;
    });
  }
  return layout;
}

std::size_t axes_to_collapse(const Kernel& kernel, int width, const std::vector<int>& axes) {
  if (axes.size() <= 1) return axes.size();
  std::size_t count = 1;
  int divisions = divisions_if_collapsed(kernel, last_of(axes, count));
  for (; count < axes.size(); ++count) {
    const int before =
        std::exchange(divisions, divisions_if_collapsed(kernel, last_of(axes, count + 1)));
    if (divisions <= before) continue;
    const Expr columns = element_count(kernel.extents(last_of(axes, count)));
    if (!columns.is_constant() || columns.constant() % width == 0) break;
    if (columns.constant() < width) continue;
    if (columns.constant() >= kShortSegment * width ||
        gathers_if_collapsed(kernel, width, axes, count + 1) >
            gathers_if_collapsed(kernel, width, axes, count)) {
      break;
    }
  }
  return count;
}

Layout lay_out(const Kernel& kernel, int width, bool flat) {
  const std::vector<int>& axes = kernel.lane_axes;
  const std::size_t count = flat ? axes.size() : axes_to_collapse(kernel, width, axes);
  return lay_out(kernel, width, kernel.line_axes, all_but_last(axes, count), last_of(axes, count));
}

}  // namespace ks
