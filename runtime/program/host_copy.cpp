#include "runtime/program/host_copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace ks {
namespace {

template <int Bytes>
void copy_axes(std::byte* to, const std::byte* from, std::span<const CopyAxis> axes) {
  const auto [size, to_stride, from_stride] = axes.back();
  if (axes.size() > 1) {
    for (std::int64_t i = 0; i < size; ++i) {
      copy_axes<Bytes>(to + i * to_stride, from + i * from_stride, axes.first(axes.size() - 1));
    }
  } else if (to_stride == Bytes && from_stride == Bytes) {
    std::memcpy(to, from, size * Bytes);
  } else {
    for (std::int64_t i = 0; i < size; ++i) {
      std::memcpy(to + i * to_stride, from + i * from_stride, Bytes);
    }
  }
}

}  // namespace

Extent extent_of(const TensorView& view) {
  const auto address = reinterpret_cast<std::intptr_t>(view.data);
  Extent extent{address, address + size_of(view.dtype)};
  for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.shape[axis] == 0) return {};
    const std::int64_t reach = (view.shape[axis] - 1) * view.strides[axis] * size_of(view.dtype);
    (reach < 0 ? extent.begin : extent.end) += reach;
  }
  return extent;
}

std::vector<CopyAxis> collapsed_axes(const TensorView& to, const TensorView& from) {
  const int bytes = size_of(to.dtype);
  std::vector<CopyAxis> axes;
  for (std::size_t k = 0; k < to.shape.size(); ++k) {
    if (to.shape[k] == 1) continue;
    axes.push_back({to.shape[k], to.strides[k] * bytes, from.strides[k] * bytes});
  }
  std::ranges::sort(axes, {}, [](const CopyAxis& axis) { return std::abs(axis.to_stride); });

  std::vector<CopyAxis> merged;
  for (const CopyAxis& axis : axes) {
    if (!merged.empty() && axis.to_stride == merged.back().size * merged.back().to_stride &&
        axis.from_stride == merged.back().size * merged.back().from_stride) {
      merged.back().size *= axis.size;
    } else {
      merged.push_back(axis);
    }
  }
  if (merged.empty()) merged.push_back({1, bytes, bytes});
  return merged;
}

void copy_on_host(const TensorView& to, const TensorView& from) {
  if (std::ranges::count(to.shape, 0) > 0) return;
  const int bytes = size_of(to.dtype);
  const auto copy = bytes == 1   ? copy_axes<1>
                    : bytes == 2 ? copy_axes<2>
                    : bytes == 4 ? copy_axes<4>
                                 : copy_axes<8>;
  copy(static_cast<std::byte*>(to.data), static_cast<const std::byte*>(from.data),
       collapsed_axes(to, from));
}

}  // namespace ks
