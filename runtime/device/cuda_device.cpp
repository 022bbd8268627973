#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>
#include <stdexcept>

#include "codegen/render/render.h"
#include "runtime/device/backends.h"
#include "runtime/device/cuda_context.h"
#include "runtime/support/fork.h"
#include "runtime/support/lazy.h"

namespace ks {
namespace {

cu::Address address_of(const void* pointer) { return reinterpret_cast<cu::Address>(pointer); }

// A handle of the driver's, which is destroyed with its last owner.
using Owned = std::shared_ptr<void>;

// While it lives, this thread's calls are exempt from the rules of other threads' graph captures.
class RelaxedCapture {
 public:
  explicit RelaxedCapture(const CudaContext& context) : context_(context) {
    context.call(context.driver().exchange_capture_mode, &mode_);
  }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;
  ~RelaxedCapture() { context_.try_call(context_.driver().exchange_capture_mode, &mode_); }

 private:
  CudaContext context_;
  int mode_ = cu::kCaptureRelaxed;
};

// Drivers differ in how they refuse another architecture's cubin.
bool is_foreign_cubin(cu::Result result) {
  return result == cu::kNoBinaryForGpu || result == cu::kInvalidImage ||
         result == cu::kInvalidSource;
}

class CudaModule final : public Module {
 public:
  CudaModule(const CudaContext& context, const Binary& binary) : context_(context) {
    const CudaDriver& driver = context.driver();
    cu::Handle module = nullptr;
    cu::Result result = context.try_call(driver.load_module, &module, binary.code.data());
    if (is_foreign_cubin(result)) {
      result = context.try_call(driver.load_module, &module, binary.ptx.c_str());
    }
    driver.check(result, driver.load_module.name);
    module_.reset(module, [context](cu::Handle handle) {
      // Unloading promises nothing about launches that are still queued.
      context.try_call(context.driver().synchronize_context);
      context.try_call(context.driver().unload_module, handle);
    });
    context.call(driver.find_function, &function_, module, kEntryPoint);
  }

  void launch(const Grid& grid, std::span<const std::uint64_t> arguments,
              Stream stream) const override {
    if (grid.tasks <= 0) return;
    if (grid.tasks > INT_MAX) {
      throw std::runtime_error(fmt::format("a grid of {} blocks is too large", grid.tasks));
    }
    void* block = const_cast<std::uint64_t*>(arguments.data());
    context_.call(context_.driver().launch, function_, grid.tasks, 1, 1, grid.threads, 1, 1, 0,
                  stream, &block, nullptr);
  }

 private:
  CudaContext context_;
  Owned module_;
  cu::Handle function_ = nullptr;
};

// Stream-ordered, and so safe while a graph is captured. The pool is our own because it must keep
// its memory between calls, and the default pool's settings are the host's.
class PooledWorkspace final : public Allocator {
 public:
  PooledWorkspace(const CudaContext& context, int ordinal) : context_(context) {
    const cu::PoolProperties properties{.location = ordinal};
    std::uint64_t keep = UINT64_MAX;
    context.call(context.driver().create_pool, &pool_, &properties);
    context.call(context.driver().set_pool_attribute, pool_, cu::kPoolReleaseThreshold, &keep);
  }

  void* allocate(std::size_t bytes, Stream stream) override {
    cu::Address block = 0;
    context_.call(context_.driver().allocate_from_pool, &block, bytes, pool_, stream);
    return reinterpret_cast<void*>(block);
  }

  void release(void* block, Stream stream) noexcept override {
    context_.try_call(context_.driver().free_to_pool, address_of(block), stream);
  }

 private:
  CudaContext context_;
  cu::Handle pool_ = nullptr;
};

// For devices without memory pools, such as some virtual GPUs.
class BlockingWorkspace final : public Allocator {
 public:
  explicit BlockingWorkspace(const CudaContext& context) : context_(context) {}

  void* allocate(std::size_t bytes, Stream /*stream*/) override {
    cu::Address block = 0;
    context_.call(context_.driver().allocate, &block, bytes);
    return reinterpret_cast<void*>(block);
  }

  void release(void* block, Stream stream) noexcept override {
    context_.try_call(context_.driver().synchronize_stream, stream);
    context_.try_call(context_.driver().free, address_of(block));
  }

 private:
  CudaContext context_;
};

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
                     .cache_bytes = driver.attribute(ordinal, cu::Attribute::L2Bytes)},
          .estimated = driver.is_simulator()};
}

class CudaDevice final : public Device {
 public:
  CudaDevice(const CudaDriver& driver, int ordinal, std::string name)
      : driver_(driver),
        context_(driver, ordinal),
        info_(describe(driver, ordinal, std::move(name))),
        compiler_(cuda_compiler_for_driver(info_.target.sm, driver.version())) {
    if (driver.attribute(ordinal, cu::Attribute::MemoryPools) != 0) {
      workspace_ = std::make_unique<PooledWorkspace>(context_, ordinal);
    } else {
      workspace_ = std::make_unique<BlockingWorkspace>(context_);
    }
  }

  const DeviceInfo& info() const override { return info_; }
  const Compiler& compiler() const override { return *compiler_; }

  Memory allocate(std::size_t bytes) override {
    cu::Address block = 0;
    context_.call(driver_.allocate, &block, std::max<std::size_t>(bytes, 1));
    return {reinterpret_cast<std::byte*>(block), [context = context_](std::byte* memory) {
              context.try_call(context.driver().synchronize_context);
              context.try_call(context.driver().free, address_of(memory));
            }};
  }

  void upload(void* to, const void* from, std::size_t bytes) override {
    if (bytes == 0) return;
    context_.call(driver_.upload, address_of(to), from, bytes);
    // From pageable memory, the copy returns once the data is staged.
    synchronize(nullptr);
  }

  void download(void* to, const void* from, std::size_t bytes) override {
    if (bytes > 0) context_.call(driver_.download, to, address_of(from), bytes);
  }

  void fill(void* to, std::uint8_t value, std::size_t bytes) override {
    if (bytes == 0) return;
    context_.call(driver_.fill, address_of(to), value, bytes, nullptr);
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
    // The background thread loads winners at any moment.
    const RelaxedCapture relaxed(context_);
    return std::make_shared<CudaModule>(context_, binary);
  }

  void synchronize(Stream stream) override { context_.call(driver_.synchronize_stream, stream); }

  bool is_capturing(Stream stream) override {
    if (!stream) return false;  // The default stream cannot be captured.
    int status = 0;
    context_.call(driver_.capture_status, stream, &status);
    return status != 0;
  }

  // Everything is queued before anything is awaited. The flushes keep the GPU behind the host, so
  // that the events do not time the launches themselves.
  std::vector<double> time(const std::function<void()>& work,
                           const TimingOptions& options) override {
    std::vector<Owned> events(2 * options.samples);
    std::ranges::generate(events, [&] { return make_event(); });
    flush_cache();
    if (!options.flush_cache && !info_.estimated) work();  // Brings its data back.
    for (int sample = 0; sample < options.samples; ++sample) {
      if (options.flush_cache) flush_cache();
      context_.call(driver_.record_event, events[2 * sample].get(), nullptr);
      for (int run = 0; run < options.batch; ++run) work();
      context_.call(driver_.record_event, events[2 * sample + 1].get(), nullptr);
    }
    synchronize(nullptr);

    std::vector<double> seconds;
    for (int sample = 0; sample < options.samples; ++sample) {
      float milliseconds = 0;
      context_.call(driver_.elapsed_milliseconds, &milliseconds, events[2 * sample].get(),
                    events[2 * sample + 1].get());
      seconds.push_back(1e-3 * milliseconds / options.batch);
    }
    return seconds;
  }

  void retire(std::shared_ptr<const void> resources) override {
    const std::lock_guard lock(mutex_);
    retired_.push_back(std::move(resources));
  }

  void free_retired() override {
    std::vector<std::shared_ptr<const void>> freed;  // After the lock is gone.
    const std::lock_guard lock(mutex_);
    freed.swap(retired_);
  }

 private:
  Owned make_event() const {
    cu::Handle event = nullptr;
    context_.call(driver_.create_event, &event, 0);
    return {event, [this](cu::Handle handle) { context_.try_call(driver_.destroy_event, handle); }};
  }

  void flush_cache() {
    // The simulator has no cache to flush, and would take long to write one.
    const std::size_t bytes = info_.estimated ? 256 : info_.target.cache_bytes;
    const Memory& filler = filler_.get([&] { return allocate(bytes); });
    context_.call(driver_.fill, address_of(filler.get()), 0, bytes, nullptr);
  }

  const CudaDriver& driver_;
  CudaContext context_;
  DeviceInfo info_;
  std::shared_ptr<const Compiler> compiler_;
  std::unique_ptr<Allocator> workspace_;
  Lazy<Memory> filler_;
  ForkSafeMutex mutex_;
  std::vector<std::shared_ptr<const void>> retired_;
};

}  // namespace

std::shared_ptr<Device> make_cuda_device(const CudaDriver& driver, int ordinal, std::string name) {
  return std::make_shared<CudaDevice>(driver, ordinal, std::move(name));
}

}  // namespace ks
