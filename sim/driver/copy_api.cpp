// Entry points that copy and fill memory. Each returns as early as a real driver may.
#include <cstring>

#include "sim/driver/driver.h"
#include "sim/exec/roofline.h"

namespace ks::sim {
namespace {

enum class Timing : uint8_t { Blocking, Asynchronous };

void check_range(const AddressSpace& memory, uint64_t address, size_t bytes) {
  const Allocation* allocation = memory.find(address);
  if (allocation != nullptr && allocation->holds(address, bytes)) return;
  fail(Status::InvalidValue,
       {bytes, " bytes at ", Hex{address}, ": ", memory.explain(address, bytes)});
}

// Memory may have gone between queuing and running.
std::byte* data_now(const AddressSpace& memory, uint64_t address, size_t bytes) {
  if (std::byte* data = memory.data(address, bytes)) return data;
  fail(Status::IllegalAddress, {"a copy or fill of ", bytes, " bytes at ", Hex{address}, ": ",
                                memory.explain(address, bytes)});
}

// One end of a copy.
struct End {
  enum Kind : uint8_t { Device, Host, Either };

  uint64_t address;
  Kind kind;
  bool on_host = false;
  std::byte* pageable = nullptr;  // set for host memory that the driver does not know

  void classify(const AddressSpace& memory, size_t bytes) {
    const Allocation* allocation = memory.find(address);
    const bool is_device_address = AddressSpace::is_device_address(address);
    require(kind != Host || !is_device_address, Status::InvalidValue,
            {Hex{address}, " is not a host pointer"});
    on_host = !is_device_address;
    if (allocation != nullptr || kind == Device || is_device_address)
      return check_range(memory, address, bytes);
    pageable = &out(std::bit_cast<std::byte*>(address));
  }

  std::byte* data(const AddressSpace& memory, size_t bytes) const {
    return pageable != nullptr ? pageable : data_now(memory, address, bytes);
  }
};

Status copy(End to, End from, size_t bytes, Timing timing, Handle handle = Handle::Null) {
  return api([&](Driver& driver) {
    const std::shared_ptr<Stream> stream = driver.stream(handle);
    if (bytes == 0) return;
    const AddressSpace& memory = driver.memory;
    to.classify(memory, bytes);
    from.classify(memory, bytes);
    const bool crosses_bus = to.on_host || from.on_host;
    const bool waits = stream->capture() == nullptr &&
                       (to.pageable != nullptr || (timing == Timing::Blocking && crosses_bus));

    // The caller may reuse pageable memory as soon as the call returns.
    std::shared_ptr<std::vector<std::byte>> staged;
    if (from.pageable != nullptr && !waits && stream->capture() == nullptr) {
      staged = std::make_shared<std::vector<std::byte>>(from.pageable, from.pageable + bytes);
      from.pageable = staged->data();
    }
    const double seconds = crosses_bus ? estimate_host_transfer(bytes)
                                       : estimate_device_traffic(stream->owner->card, 2 * bytes);
    stream->submit([&memory, to, from, bytes, seconds, staged] {
      std::memmove(to.data(memory, bytes), from.data(memory, bytes), bytes);
      return seconds;
    });
    if (waits) stream->synchronize();
  });
}

// Even the blocking forms return at once, unless the memory is the host's.
template <typename T>
Status fill(uint64_t address, T value, size_t count, Timing timing, Handle handle = Handle::Null) {
  return api([&](Driver& driver) {
    const std::shared_ptr<Stream> stream = driver.stream(handle);
    if (count == 0) return;
    require(address % sizeof(T) == 0 && count <= SIZE_MAX / sizeof(T), Status::InvalidValue,
            {"the range is misaligned or too long"});
    const size_t bytes = count * sizeof(T);
    check_range(driver.memory, address, bytes);
    stream->submit([&memory = driver.memory, &card = stream->owner->card, address, value, bytes] {
      std::fill_n(reinterpret_cast<T*>(data_now(memory, address, bytes)), bytes / sizeof(T), value);
      return estimate_device_traffic(card, bytes);
    });
    if (timing == Timing::Blocking && driver.memory.find(address)->is_host()) stream->synchronize();
  });
}

}  // namespace

KS_DRIVER_API cuMemcpy(uint64_t to, uint64_t from, size_t bytes) {
  return copy({to, End::Either}, {from, End::Either}, bytes, Timing::Blocking);
}
KS_DRIVER_API cuMemcpyHtoD_v2(uint64_t to, uint64_t from, size_t bytes) {
  return copy({to, End::Device}, {from, End::Host}, bytes, Timing::Blocking);
}
KS_DRIVER_API cuMemcpyDtoH_v2(uint64_t to, uint64_t from, size_t bytes) {
  return copy({to, End::Host}, {from, End::Device}, bytes, Timing::Blocking);
}
KS_DRIVER_API cuMemcpyDtoD_v2(uint64_t to, uint64_t from, size_t bytes) {
  return copy({to, End::Device}, {from, End::Device}, bytes, Timing::Blocking);
}

KS_DRIVER_API cuMemcpyAsync(uint64_t to, uint64_t from, size_t bytes, Handle stream) {
  return copy({to, End::Either}, {from, End::Either}, bytes, Timing::Asynchronous, stream);
}
KS_DRIVER_API cuMemcpyHtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, Handle stream) {
  return copy({to, End::Device}, {from, End::Host}, bytes, Timing::Asynchronous, stream);
}
KS_DRIVER_API cuMemcpyDtoHAsync_v2(uint64_t to, uint64_t from, size_t bytes, Handle stream) {
  return copy({to, End::Host}, {from, End::Device}, bytes, Timing::Asynchronous, stream);
}
KS_DRIVER_API cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, Handle stream) {
  return copy({to, End::Device}, {from, End::Device}, bytes, Timing::Asynchronous, stream);
}

KS_DRIVER_API cuMemsetD8_v2(uint64_t to, uint8_t value, size_t count) {
  return fill(to, value, count, Timing::Blocking);
}
KS_DRIVER_API cuMemsetD16_v2(uint64_t to, uint16_t value, size_t count) {
  return fill(to, value, count, Timing::Blocking);
}
KS_DRIVER_API cuMemsetD32_v2(uint64_t to, uint32_t value, size_t count) {
  return fill(to, value, count, Timing::Blocking);
}

KS_DRIVER_API cuMemsetD8Async(uint64_t to, uint8_t value, size_t count, Handle stream) {
  return fill(to, value, count, Timing::Asynchronous, stream);
}
KS_DRIVER_API cuMemsetD16Async(uint64_t to, uint16_t value, size_t count, Handle stream) {
  return fill(to, value, count, Timing::Asynchronous, stream);
}
KS_DRIVER_API cuMemsetD32Async(uint64_t to, uint32_t value, size_t count, Handle stream) {
  return fill(to, value, count, Timing::Asynchronous, stream);
}

}  // namespace ks::sim
