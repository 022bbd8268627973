#include "support/guarded_tensor.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "codegen/ir/shape.h"
#include "codegen/reference/strided.h"

namespace ks::test {
namespace {

constexpr std::int64_t kGuardBytes = 512;
// Not a valid bool, and no float that a kernel is likely to give. A NaN would pass for any other.
constexpr std::byte kPoison{0xa5};

}  // namespace

GuardedTensor::GuardedTensor(Device& device, DType dtype, std::vector<std::int64_t> shape,
                             std::vector<std::int64_t> strides, std::int64_t offset, Access access)
    : device_(&device),
      dtype_(dtype),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      access_(access) {
  const bool empty = std::count(shape_.begin(), shape_.end(), 0) > 0;
  const Expr elements =
      empty ? 0 : storage_size({shape_.begin(), shape_.end()}, {strides_.begin(), strides_.end()});
  const std::int64_t guard = access == Access::ReadWrite || empty ? kGuardBytes : 0;
  start_ = guard + offset * size_of(dtype);
  image_.assign(start_ + elements.constant() * size_of(dtype) + guard, kPoison);
  memory_ = device.allocate(image_.size());
  device.upload(memory_.get(), image_.data(), image_.size());
}

void GuardedTensor::write(const HostTensor& values) {
  if (values.dtype != dtype_ || values.shape != shape_) {
    throw std::logic_error("a test's tensor does not have the descriptor's dtype and shape");
  }
  reference::write_strided(values, image_.data() + start_, strides_);
  device_->upload(memory_.get(), image_.data(), image_.size());
}

HostTensor GuardedTensor::read(const std::string& name) const {
  std::vector<std::byte> found(image_.size());
  device_->download(found.data(), memory_.get(), found.size());
  HostTensor values = reference::read_strided(found.data() + start_, dtype_, shape_, strides_);

  std::vector<std::byte> allowed = image_;
  if (access_ == Access::ReadWrite) {
    reference::write_strided(values, allowed.data() + start_, strides_);
  }
  if (std::memcmp(found.data(), allowed.data(), found.size()) != 0) {
    const auto stray = std::mismatch(found.begin(), found.end(), allowed.begin()).first;
    throw std::runtime_error(
        fmt::format("a stray write at byte {} of '{}'", stray - found.begin() - start_, name));
  }
  return values;
}

}  // namespace ks::test
