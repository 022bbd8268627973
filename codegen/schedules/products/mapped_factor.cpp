#include "codegen/schedules/products/mapped_factor.h"

#include <algorithm>

namespace ks {
namespace {

constexpr std::int64_t kLargestMapSize = std::int64_t{1} << 30;  // Coordinates are int32.
constexpr std::int64_t kLargestMapStride = (std::int64_t{1} << 40) - 1;

// The offset where one Loop variable is 1, if any is, and the others are 0.
Expr after_one_step(const Expr& offset, std::optional<int> loop) {
  return offset.substitute([&](const Atom& variable) -> std::optional<Expr> {
    if (variable.kind == AtomKind::Dim) return std::nullopt;
    return variable.kind == AtomKind::Loop && variable.id == loop ? 1 : 0;
  });
}

}  // namespace

std::optional<MappedFactor> map_factor(KernelWriter& writer, const Value& value,
                                       const ProductShape& shape, const FactorLines& lines) {
  if (value.kind != ValueKind::Load || !value.operands.empty() || !lines.factor.checks.empty())
    return std::nullopt;
  const Layout layout = shape.as_stored(lines, 1);
  const Expr offset = at_index(value.index, layout.axes);
  const Expr start = after_one_step(offset, std::nullopt);
  const Expr line_stride = after_one_step(offset, kLine) - start;
  const Expr batch_stride = after_one_step(offset, kSegment) - start;
  const Expr line_start = start +
                          line_stride * Expr::variable(AtomKind::Loop, kLine, layout.lines) +
                          batch_stride * Expr::variable(AtomKind::Loop, kSegment, layout.segments);
  if (offset != line_start + Expr::variable(AtomKind::Loop, kPacket, layout.columns))
    return std::nullopt;

  const int size = size_of(value.dtype);
  const bool is_batched = batch_stride != 0;
  const TensorMap<Expr> map{
      .element_bytes = size,
      .offset = start * size,
      .sizes = {layout.columns, layout.lines, is_batched ? layout.segments : 1},
      .strides = {line_stride * size, (is_batched ? batch_stride : line_stride) * size}};
  const auto are_from_1_to = [&](const auto& numbers, std::int64_t most) {
    return std::ranges::all_of(numbers, [&](const Expr& number) {
      return writer.guards().at_most(-number, -1) && writer.guards().at_most(number, most);
    });
  };
  if (writer.alignment(value.buffer, line_start, kWidestAccess / size) < kWidestAccess ||
      !are_from_1_to(map.sizes, kLargestMapSize) || !are_from_1_to(map.strides, kLargestMapStride))
    return std::nullopt;
  writer.note_read(value.buffer, TensorMap<Expr>::kRowBytes / size);
  return MappedFactor{value.buffer, map, is_batched};
}

}  // namespace ks
