#include "python/native/arrays/strided_copy.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <map>

#include "runtime/compile/build.h"
#include "runtime/support/fork.h"
#include "templates/embedded.h"

namespace ks::python {
namespace {

// Strides are in bytes.
struct Axis {
  std::int64_t size, to_stride, from_stride;
};

// The fewest axes that cover the copy, from the destination's innermost. At least one.
std::vector<Axis> collapsed_axes(const TensorView& to, const TensorView& from) {
  const int bytes = size_of(to.dtype);
  std::vector<Axis> axes;
  for (std::size_t k = 0; k < to.shape.size(); ++k) {
    if (to.shape[k] == 1) continue;
    axes.push_back({to.shape[k], to.strides[k] * bytes, from.strides[k] * bytes});
  }
  std::ranges::sort(axes, {}, [](const Axis& axis) { return std::abs(axis.to_stride); });

  std::vector<Axis> merged;
  for (const Axis& axis : axes) {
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

template <int Bytes>
void copy_axes(std::byte* to, const std::byte* from, std::span<const Axis> axes) {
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

// It is never unloaded, because a CUDA graph may hold it.
const Module& copy_kernel(Device& device, Store* store) {
  static ForkSafeMutex mutex;
  static auto& kernels = *new std::map<const Device*, std::shared_ptr<const Module>>;
  const std::lock_guard lock(mutex);
  std::shared_ptr<const Module>& kernel = kernels[&device];
  if (!kernel) {
    const std::array source = {embedded_template("cuda/strided_copy.h")};
    kernel = device.load(*build(device.compiler(), store, source).binaries.front());
  }
  return *kernel;
}

}  // namespace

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

void copy_on_gpu(Device& device, Store* store, const TensorView& to, const TensorView& from,
                 Stream stream) {
  // As in the kernel's StridedCopy.
  constexpr int kMostAxes = 48;
  constexpr int kSlots = 5 + 3 * kMostAxes;
  constexpr int kThreads = 256;

  const std::vector<Axis> axes = collapsed_axes(to, from);
  std::int64_t elements = 1;
  for (const Axis& axis : axes) elements *= axis.size;
  std::vector<std::uint64_t> slots = {reinterpret_cast<std::uintptr_t>(to.data),
                                      reinterpret_cast<std::uintptr_t>(from.data),
                                      static_cast<std::uint64_t>(elements),
                                      static_cast<std::uint64_t>(size_of(to.dtype)), axes.size()};
  for (const Axis& axis : axes) {
    for (const std::int64_t value : {axis.size, axis.to_stride, axis.from_stride}) {
      slots.push_back(value);
    }
  }
  slots.resize(kSlots);
  copy_kernel(device, store)
      .launch({.tasks = (elements + kThreads - 1) / kThreads, .threads = kThreads}, slots, stream);
}

}  // namespace ks::python
