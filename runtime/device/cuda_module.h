#pragma once

#include <atomic>
#include <memory>

#include "runtime/device/cuda_context.h"
#include "runtime/device/device.h"

namespace ks {

class CudaModule final : public Module {
 public:
  CudaModule(const CudaContext& context, int ordinal, const Binary& binary);

  void launch(const Grid& grid, std::span<const std::uint64_t> arguments,
              Stream stream) const override;
  void encode(const TensorMap<std::int64_t>& map, const void* base,
              std::uint64_t* slots) const override;

  // The launch as the driver takes it, but for its attributes. It points into `arguments`, and
  // lasts until this thread asks for another. Throws if the device cannot launch such a grid.
  cu::KernelNode node_for(const Grid& grid, std::span<const std::uint64_t> arguments) const;
  // Whether it may start before the kernel ahead of it has finished.
  bool overlaps() const { return overlaps_; }

 private:
  void allow_shared_memory(std::int64_t bytes) const;

  CudaContext context_;
  int ordinal_;
  bool overlaps_;
  std::shared_ptr<void> module_;
  cu::Handle function_ = nullptr;
  mutable std::atomic<std::int64_t> allowed_shared_bytes_ = 0;  // Of dynamic shared memory.
};

inline cu::Dim3 dim3_of(const auto& extents) {
  return {static_cast<unsigned>(extents.x), static_cast<unsigned>(extents.y),
          static_cast<unsigned>(extents.z)};
}

}  // namespace ks
