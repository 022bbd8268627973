#include "python/native/arrays/strided_copy.h"

#include <array>
#include <map>

#include "runtime/compile/build.h"
#include "runtime/program/host_copy.h"
#include "runtime/support/fork.h"
#include "templates/embedded.h"

namespace ks::python {
namespace {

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

void copy_on_gpu(Device& device, Store* store, const TensorView& to, const TensorView& from,
                 Stream stream) {
  // As in the kernel's StridedCopy.
  constexpr int kMostAxes = 48;
  constexpr int kSlots = 5 + 3 * kMostAxes;
  constexpr int kThreads = 256;

  const std::vector<CopyAxis> axes = collapsed_axes(to, from);
  std::int64_t elements = 1;
  for (const CopyAxis& axis : axes) elements *= axis.size;
  std::vector<std::uint64_t> slots = {reinterpret_cast<std::uintptr_t>(to.data),
                                      reinterpret_cast<std::uintptr_t>(from.data),
                                      static_cast<std::uint64_t>(elements),
                                      static_cast<std::uint64_t>(size_of(to.dtype)), axes.size()};
  for (const CopyAxis& axis : axes) {
    for (const std::int64_t value : {axis.size, axis.to_stride, axis.from_stride}) {
      slots.push_back(value);
    }
  }
  slots.resize(kSlots);
  copy_kernel(device, store)
      .launch({.tasks = (elements + kThreads - 1) / kThreads, .threads = kThreads}, slots, stream);
}

}  // namespace ks::python
