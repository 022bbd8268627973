#include <fmt/core.h>

#include <stdexcept>

#include "kernsmith/kernsmith.h"
#include "runtime/device/device.h"

namespace kernsmith::inline v2 {

struct [[gnu::visibility("hidden")]] Buffer::State {
  State(const std::string& name, std::size_t bytes)
      : device(ks::open_device(name)), memory(device->allocate(bytes)), size(bytes) {}

  void check_copy(const void* host, std::size_t bytes) const {
    if (bytes > size) {
      throw std::invalid_argument(
          fmt::format("a copy of {} bytes does not fit a buffer of {}", bytes, size));
    }
    if (!host && bytes > 0) throw std::invalid_argument("a copy's host address is null");
  }

  std::shared_ptr<ks::Device> device;
  ks::Memory memory;
  std::size_t size;
};

Buffer::Buffer(const std::string& device, std::size_t bytes)
    : state_(std::make_shared<State>(device, bytes)) {}

void* Buffer::data() const { return state_->memory.get(); }

std::size_t Buffer::size() const { return state_->size; }

void Buffer::write(const void* from, std::size_t bytes) {
  state_->check_copy(from, bytes);
  state_->device->upload(data(), from, bytes);
}

void Buffer::read(void* to, std::size_t bytes) const {
  state_->check_copy(to, bytes);
  state_->device->download(to, data(), bytes);
}

}  // namespace kernsmith::inline v2
