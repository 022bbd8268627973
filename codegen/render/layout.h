#pragma once

#include <bit>
#include <functional>
#include <vector>

#include "codegen/ir/kernel.h"

namespace ks {

// The ids of the Loop variables, which are the members of the templates' Packet.
inline constexpr int kLine = 0;
inline constexpr int kSegment = 1;
inline constexpr int kPacket = 2;
// These are locals of the functors in which a warp shares out a tile. loop_variable() names them.
inline constexpr int kRank = 3, kMember = 4, kWarpNumber = 5, kOrigin = 6, kOwner = 7, kStrip = 8;

// A kernel's domain as lines x segments x columns, with the columns cut into packets.
struct Layout {
  int width = 1;
  Expr lines;
  Expr segments;
  Expr columns;
  Index axes;  // Each axis of the kernel, in terms of the Loop variables and the Lane.
  // If not empty, the Lane's value in each of `width` lanes. A packet is then any choice among the
  // positions of a longer stretch, and is always whole.
  std::vector<int> positions;
  bool is_per_group = false;  // Its packets are rare beside those of the elements.
  // If set, where a load finds its element in a copy that stands in for its buffer.
  std::function<Expr(int buffer, const Expr& offset)> relocate;

  int lanes() const { return static_cast<int>(std::bit_ceil<unsigned>(width)); }  // Of its Vecs.
  Expr packets_per_line() const { return segments * ceil_div(columns, width); }
  bool has_tail() const { return mod(columns, width) != 0; }
};

// Axes in none of the lists stay at 0.
Layout lay_out(const Kernel& kernel, int width, const std::vector<int>& line_axes,
               const std::vector<int>& segment_axes, const std::vector<int>& column_axes);

// The layout with `phases * counter + phase` in place of one of its Loop variables.
Layout in_phase(Layout layout, int loop, std::int64_t phases, std::int64_t phase);

// How many of the last of `axes` should be the columns: those that collapse for free, and more
// while a segment would be too short for its packets.
std::size_t axes_to_collapse(const Kernel& kernel, int width, const std::vector<int>& axes);

// The kernel's own line and lane axes. If `flat`, all lane axes are columns.
Layout lay_out(const Kernel& kernel, int width, bool flat);

}  // namespace ks
