#include "runtime/device/cuda_workspace.h"

#include <stdexcept>

namespace ks {
namespace {

// Mapping memory afresh takes longer than most calls, so the pool keeps this share of the card. The
// driver takes back the rest whenever the host waits for the device.
constexpr std::size_t kCardOverKept = 64;

// Stream-ordered, and so safe while a graph is captured. The pool is our own because it must keep
// its memory between calls, and the default pool's settings are the host's.
class PooledWorkspace final : public Allocator {
 public:
  PooledWorkspace(const CudaContext& context, int ordinal) : context_(context) {
    const cu::PoolProperties properties{.location = ordinal};
    int device = 0;
    std::size_t total = 0;
    context.call(context.driver().device_get, &device, ordinal);
    context.call(context.driver().total_memory, &total, device);
    std::uint64_t keep = total / kCardOverKept;
    context.call(context.driver().create_pool, &pool_, &properties);
    context.call(context.driver().set_pool_attribute, pool_, cu::kPoolReleaseThreshold, &keep);
  }

  void* allocate(std::size_t bytes, Stream stream) override {
    cu::Address block = 0;
    context_.call(context_.driver().allocate_from_pool, &block, bytes, pool_, stream);
    return reinterpret_cast<void*>(block);
  }

  void release(void* block, Stream stream) noexcept override {
    context_.try_call(context_.driver().free_to_pool, cu::address_of(block), stream);
  }

  void trim() noexcept override { context_.try_call(context_.driver().trim_pool, pool_, 0); }

 private:
  CudaContext context_;
  cu::Handle pool_ = nullptr;
};

// For devices without memory pools, such as some virtual GPUs.
class BlockingWorkspace final : public Allocator {
 public:
  explicit BlockingWorkspace(const CudaContext& context) : context_(context) {}

  void* allocate(std::size_t bytes, Stream stream) override {
    int capturing = 0;
    if (stream) context_.call(context_.driver().capture_status, stream, &capturing);
    if (capturing != 0) {
      throw std::runtime_error(
          "this GPU has no memory pools, so a call that needs workspace cannot be captured "
          "without an allocator of the caller's");
    }
    cu::Address block = 0;
    context_.call(context_.driver().allocate, &block, bytes);
    return reinterpret_cast<void*>(block);
  }

  void release(void* block, Stream stream) noexcept override {
    context_.try_call(context_.driver().synchronize_stream, stream);
    context_.try_call(context_.driver().free, cu::address_of(block));
  }

 private:
  CudaContext context_;
};

}  // namespace

std::unique_ptr<Allocator> make_cuda_workspace(const CudaContext& context, int ordinal) {
  if (context.driver().attribute(ordinal, cu::Attribute::MemoryPools) == 0)
    return std::make_unique<BlockingWorkspace>(context);
  return std::make_unique<PooledWorkspace>(context, ordinal);
}

}  // namespace ks
