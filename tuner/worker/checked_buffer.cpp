#include "tuner/worker/checked_buffer.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "codegen/reference/places.h"
#include "codegen/reference/strided.h"

namespace ks {
namespace {

constexpr std::size_t kGuardBytes = 4096;
// Around what is read lies NaN, which spreads to the results. Around what is written lies something
// else, or a stray copy from one guard to another would change nothing.
constexpr std::uint8_t kReadPoison = 0xff;
constexpr std::uint8_t kWritePoison = 0xa5;

std::size_t storage_bytes(const Buffer& buffer, const DimValues& dims) {
  if (element_count(buffer.shape).evaluate(dims) == 0) return 0;
  return storage_size(buffer.shape, buffer.strides).evaluate(dims) * size_of(buffer.dtype);
}

}  // namespace

GuardedMemory::GuardedMemory(Device& device, std::size_t bytes, std::size_t offset)
    : device_(&device),
      bytes_(bytes),
      offset_(offset),
      memory_(device.allocate(offset + bytes + 2 * kGuardBytes)) {}

std::byte* GuardedMemory::data() const { return memory_.get() + offset_ + kGuardBytes; }

void GuardedMemory::fill(std::uint8_t value) {
  device_->fill(data() - kGuardBytes, value, bytes_ + 2 * kGuardBytes);
}

bool GuardedMemory::guards_hold(std::uint8_t value) const {
  std::array<std::uint8_t, 2 * kGuardBytes> guards{};
  device_->download(guards.data(), data() - kGuardBytes, kGuardBytes);
  device_->download(guards.data() + kGuardBytes, data() + bytes_, kGuardBytes);
  return std::all_of(guards.begin(), guards.end(), [&](auto byte) { return byte == value; });
}

CheckedBuffer::CheckedBuffer(Device& device, const Buffer& buffer, const DimValues& dims,
                             std::size_t offset)
    : device_(&device),
      dtype_(buffer.dtype),
      shape_(evaluate(buffer.shape, dims)),
      strides_(evaluate(buffer.strides, dims)),
      memory_(device, storage_bytes(buffer, dims), offset) {
  memory_.fill(0);
}

std::uint8_t CheckedBuffer::poison() const { return pass_->expected ? kWritePoison : kReadPoison; }

void CheckedBuffer::add_pass() { pass_ = &passes_.emplace_back(); }

// Any fixed poison is the right answer for some element. The answer's complement is for none.
void CheckedBuffer::must_give(OutputCheck check) {
  const HostTensor* answer = pass_->expected.emplace(std::move(check)).whole_answer();
  if (!answer) return;
  HostTensor complement = *answer;
  for (std::byte& byte : complement.bytes) byte = ~byte;
  starts_with(complement);
}

void CheckedBuffer::starts_with(const HostTensor& values) {
  pass_->initial.assign(memory_.size(), std::byte{poison()});
  reference::write_strided(values, pass_->initial.data(), strides_);
}

HostTensor CheckedBuffer::read() const {
  std::vector<std::byte> image(memory_.size());
  device_->download(image.data(), memory_.data(), image.size());
  return reference::read_strided(image.data(), dtype_, shape_, strides_);
}

void CheckedBuffer::reset(int pass) {
  const Pass* const last = std::exchange(pass_, &passes_.at(pass));
  if (std::exchange(is_initial_, false) && last == pass_) return;
  memory_.fill(poison());
  if (!pass_->initial.empty())
    device_->upload(memory_.data(), pass_->initial.data(), pass_->initial.size());
}

std::optional<std::string> CheckedBuffer::inspect(bool is_default) {
  if (!memory_.guards_hold(poison())) return "written outside its bounds";
  if (!pass_->expected) {
    is_initial_ = holds(pass_->initial);
    if (!is_initial_) return "written, though it is only to be read";
    return std::nullopt;
  }
  // Most candidates give the very same bits, which is far quicker to see than that they are right.
  if (!pass_->accepted.empty() && holds(pass_->accepted)) return std::nullopt;
  return inspect_values(is_default);
}

bool CheckedBuffer::holds(const std::vector<std::byte>& image) const {
  std::vector<std::byte> part(std::min(image.size(), std::size_t{1} << 20));
  for (std::size_t start = 0; start < image.size(); start += part.size()) {
    const std::size_t bytes = std::min(part.size(), image.size() - start);
    device_->download(part.data(), memory_.data() + start, bytes);
    if (std::memcmp(part.data(), image.data() + start, bytes) != 0) return false;
  }
  return true;
}

std::optional<std::string> CheckedBuffer::inspect_values(bool is_default) {
  if (memory_.size() == 0) return std::nullopt;
  std::vector<std::byte> image(memory_.size());
  device_->download(image.data(), memory_.data(), image.size());
  if (strides_ == reference::row_major_strides(shape_)) {
    HostTensor values{dtype_, shape_, std::move(image)};
    auto mismatch = pass_->expected->mismatch(values, is_default);
    if (!mismatch) pass_->accepted = std::move(values.bytes);
    return mismatch;
  }

  const HostTensor values = reference::read_strided(image.data(), dtype_, shape_, strides_);
  if (auto mismatch = pass_->expected->mismatch(values, is_default)) return mismatch;

  pass_->accepted = pass_->initial;
  pass_->accepted.resize(image.size(), std::byte{poison()});
  reference::write_strided(values, pass_->accepted.data(), strides_);
  if (pass_->accepted != image) return "written between its elements";
  return std::nullopt;
}

}  // namespace ks
