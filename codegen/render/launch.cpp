#include "codegen/render/launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <stdexcept>

namespace ks {

TensorMap<std::int64_t> evaluate(const TensorMap<Expr>& map, const DimValues& dims) {
  TensorMap<std::int64_t> sized{map.element_bytes, map.box_rows, map.offset.evaluate(dims)};
  const auto at_dims = [&](const Expr& size) { return size.evaluate(dims); };
  std::ranges::transform(map.sizes, sized.sizes.begin(), at_dims);
  std::ranges::transform(map.strides, sized.strides.begin(), at_dims);
  return sized;
}

std::uint64_t KernelArgument::slot_at(const DimValues& dims) const {
  const std::int64_t size = value.evaluate(dims);
  if (kind == Kind::Float32) return std::bit_cast<std::uint32_t>(static_cast<float>(size));
  if (kind == Kind::Float64) return std::bit_cast<std::uint64_t>(static_cast<double>(size));
  if (kind == Kind::Int32 && !std::in_range<std::int32_t>(size))
    throw std::invalid_argument(fmt::format("a kernel's int32 argument cannot be {}", size));
  return size;
}

std::vector<KernelArgument> memory_arguments(std::size_t bindings) {
  using enum KernelArgument::Kind;
  std::vector<KernelArgument> arguments;
  while (arguments.size() < bindings) arguments.emplace_back(Binding, std::ssize(arguments));
  for (const auto kind : {Scratch, FaultWord, FirstFault}) arguments.emplace_back(kind);
  return arguments;
}

Grid Launch::grid_at(const DimValues& dims) const {
  return {.tasks = {tasks.x.evaluate(dims), tasks.y.evaluate(dims), tasks.z.evaluate(dims)},
          .threads = threads,
          .tile = std::max<std::int64_t>(tile.evaluate(dims), 1),
          .shared_bytes = std::max<std::int64_t>(shared_bytes.evaluate(dims), 0),
          .cluster = cluster};
}

}  // namespace ks
