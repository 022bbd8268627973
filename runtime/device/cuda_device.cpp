#include <algorithm>
#include <array>

#include "runtime/device/backends.h"
#include "runtime/device/cuda_context.h"
#include "runtime/device/cuda_graphs.h"
#include "runtime/device/cuda_module.h"
#include "runtime/device/cuda_timer.h"
#include "runtime/device/cuda_workspace.h"
#include "runtime/support/fork.h"

namespace ks {
namespace {

// Freeing waits for the whole device, and so stalls it and ends any thread's graph capture.
constexpr std::size_t kMostRetired = 64;
// But a model's weights must not lie beside those of one that is gone.
constexpr std::size_t kLargeBlockBytes = 16 << 20;

DeviceInfo describe(const CudaDriver& driver, int ordinal, std::string name) {
  int device = 0;
  std::array<char, 256> model{};
  driver.call(driver.device_get, &device, ordinal);
  driver.call(driver.device_name, model.data(), static_cast<int>(model.size()) - 1, device);
  return {.name = std::move(name),
          .model = model.data(),
          .target = {.kind = Target::Kind::Cuda,
                     .sm = driver.sm(ordinal),
                     .processors = driver.attribute(ordinal, cu::Attribute::Multiprocessors),
                     .cache_bytes = driver.attribute(ordinal, cu::Attribute::L2Bytes),
                     .shared_bytes = driver.attribute(ordinal, cu::Attribute::SharedBytesByOptIn)},
          .estimated = driver.is_simulator()};
}

class CudaDevice final : public Device {
 public:
  CudaDevice(const CudaDriver& driver, int ordinal, std::string name)
      : driver_(driver),
        ordinal_(ordinal),
        context_(driver, ordinal),
        info_(describe(driver, ordinal, std::move(name))),
        compiler_(cuda_compiler_for_driver(info_.target.sm, driver.version())),
        workspace_(make_cuda_workspace(context_, ordinal)),
        timer_(context_, *this) {}

  const DeviceInfo& info() const override { return info_; }
  const Compiler& compiler() const override { return *compiler_; }

  Memory allocate(std::size_t bytes) override {
    if (bytes >= kLargeBlockBytes) free_retired_from(1);
    cu::Address block = 0;
    context_.call(driver_.allocate, &block, std::max<std::size_t>(bytes, 1));
    return {reinterpret_cast<std::byte*>(block), [context = context_](std::byte* memory) {
              context.try_call(context.driver().synchronize_context);
              context.try_call(context.driver().free, cu::address_of(memory));
            }};
  }

  void upload(void* to, const void* from, std::size_t bytes) override {
    if (bytes == 0) return;
    context_.call(driver_.upload, cu::address_of(to), from, bytes);
    // From pageable memory, the copy returns once the data is staged.
    synchronize(nullptr);
  }

  void download(void* to, const void* from, std::size_t bytes) override {
    if (bytes > 0) context_.call(driver_.download, to, cu::address_of(from), bytes);
  }

  void fill(void* to, std::uint8_t value, std::size_t bytes) override {
    if (bytes == 0) return;
    context_.call(driver_.fill, cu::address_of(to), value, bytes, nullptr);
    synchronize(nullptr);
  }

  Allocator& workspace() override { return *workspace_; }

  FaultWord make_fault_word() override {
    void* host = nullptr;
    context_.call(driver_.allocate_host, &host, sizeof(std::int32_t), cu::kHostAllocDeviceMap);
    std::shared_ptr<std::int32_t> word(static_cast<std::int32_t*>(host),
                                       [context = context_](std::int32_t* memory) {
                                         context.try_call(context.driver().synchronize_context);
                                         context.try_call(context.driver().free_host, memory);
                                       });
    *word = 0;
    cu::Address mapped = 0;
    context_.call(driver_.map_host, &mapped, host, 0);
    return {.host = std::move(word), .device = reinterpret_cast<void*>(mapped)};
  }

  std::shared_ptr<const Module> load(const Binary& binary) override {
    return std::make_shared<CudaModule>(context_, ordinal_, binary);
  }

  std::unique_ptr<Executor> make_executor() override {
    return make_graph_executor(context_, *this);
  }

  void synchronize(Stream stream) override { context_.call(driver_.synchronize_stream, stream); }

  bool is_capturing(Stream stream) override {
    if (!stream) return false;  // The default stream cannot be captured.
    int status = 0;
    context_.call_directly(driver_.capture_status, stream, &status);
    return status != 0;
  }

  bool is_idle(Stream stream) override {
    // An error is left for the next launch to report.
    return context_.try_call(driver_.query_stream, stream) == cu::kSuccess;
  }

  std::vector<double> time(const std::function<void()>& work,
                           const TimingOptions& options) override {
    return timer_.time(work, options);
  }

  void retire(std::shared_ptr<const void> resources) override {
    const std::lock_guard lock(mutex_);
    retired_.push_back(std::move(resources));
  }

  void free_retired() override { free_retired_from(kMostRetired); }

 private:
  void free_retired_from(std::size_t count) {
    std::vector<std::shared_ptr<const void>> freed;  // After the lock is gone.
    const std::lock_guard lock(mutex_);
    if (retired_.size() >= count) freed.swap(retired_);
  }

  const CudaDriver& driver_;
  int ordinal_;
  CudaContext context_;
  DeviceInfo info_;
  std::shared_ptr<const Compiler> compiler_;
  std::unique_ptr<Allocator> workspace_;
  CudaTimer timer_;
  ForkSafeMutex mutex_;
  std::vector<std::shared_ptr<const void>> retired_;
};

}  // namespace

std::shared_ptr<Device> make_cuda_device(const CudaDriver& driver, int ordinal, std::string name) {
  return std::make_shared<CudaDevice>(driver, ordinal, std::move(name));
}

}  // namespace ks
