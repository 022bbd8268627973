#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "runtime/device/executor.h"

namespace ks::test {

// A real device, whose loads and allocations a test sees, and may answer in its place.
class SpiedDevice final : public Device {
 public:
  using Load = std::function<std::shared_ptr<const Module>(Device& real, const Binary&)>;

  SpiedDevice(std::shared_ptr<Device> real, Load on_load)
      : real_(std::move(real)), on_load_(std::move(on_load)) {}

  std::shared_ptr<const Module> load(const Binary& binary) override {
    return on_load_(*real_, binary);
  }

  Memory allocate(std::size_t bytes) override { return on_allocate(*real_, bytes); }

  const DeviceInfo& info() const override { return real_->info(); }
  const Compiler& compiler() const override { return real_->compiler(); }
  void upload(void* to, const void* from, std::size_t bytes) override {
    real_->upload(to, from, bytes);
  }
  void download(void* to, const void* from, std::size_t bytes) override {
    real_->download(to, from, bytes);
  }
  void fill(void* to, std::uint8_t value, std::size_t bytes) override {
    real_->fill(to, value, bytes);
  }
  Allocator& workspace() override { return real_->workspace(); }
  FaultWord make_fault_word() override { return real_->make_fault_word(); }
  std::unique_ptr<Executor> make_executor() override { return real_->make_executor(); }
  void synchronize(Stream stream) override { real_->synchronize(stream); }
  bool is_capturing(Stream stream) override { return real_->is_capturing(stream); }
  bool is_idle(Stream stream) override { return real_->is_idle(stream); }
  std::vector<double> time(const std::function<void()>& work,
                           const TimingOptions& options) override {
    return real_->time(work, options);
  }

  std::function<Memory(Device& real, std::size_t bytes)> on_allocate = &Device::allocate;

 private:
  std::shared_ptr<Device> real_;
  Load on_load_;
};

}  // namespace ks::test
