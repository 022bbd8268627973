// Entry points that allocate, free and describe memory.
#include "sim/driver/driver.h"

namespace ks::sim {
namespace {

uint64_t free_bytes(const Driver& driver, const Context& context) {
  uint64_t taken = driver.memory.bytes_in_use(context.device);
  for (const std::shared_ptr<Pool>& pool : context.pools) taken += pool->kept;
  const uint64_t total = driver.total_memory(context.device);
  return total - std::min(taken, total);
}

void check_room(const Driver& driver, const Context& context, size_t bytes) {
  require(bytes <= free_bytes(driver, context), Status::OutOfMemory,
          {"the device has no room for ", bytes, " more bytes"});
}

uint64_t adopt(Context& context, const Allocation& allocation) {
  context.allocations[allocation.address] = false;
  return allocation.address;
}

Context& owner_of(const Driver& driver, uint64_t address, Allocation::Kind kind,
                  Status otherwise = Status::InvalidValue) {
  const Allocation* allocation = driver.memory.find(address);
  for (const auto& context : driver.contexts()) {
    const auto found = context->allocations.find(address);
    if (found != context->allocations.end() && !found->second && allocation->kind == kind)
      return *context;
  }
  fail(otherwise, {Hex{address}, " is not the start of a live allocation of this kind"});
}

// Freeing waits for the device, as it does on a real one.
void free_now(Driver& driver, uint64_t address, Allocation::Kind kind,
              Status otherwise = Status::InvalidValue) {
  driver.current();
  if (address == 0) return;
  driver.forbid_during_capture("freeing memory");
  Context& context = owner_of(driver, address, kind, otherwise);
  context.synchronize();
  context.release(driver.memory, address);
}

uint64_t allocate_in_order(Driver& driver, size_t bytes, Stream& stream) {
  if (bytes == 0) return 0;
  Context& context = *stream.owner;
  if (stream.capture() == nullptr) driver.forbid_during_capture("cuMemAllocAsync");
  check_room(driver, context, bytes);
  const uint64_t start =
      adopt(context, driver.memory.reserve(bytes, Allocation::Device, context.device));
  stream.submit([&memory = driver.memory, start] {
    require(memory.find(start) != nullptr, Status::IllegalAddress,
            {"the allocation at ", Hex{start}, " was freed before its stream made it"});
    memory.commit(start);
    return 0.0;
  });
  return start;
}

template <typename T>
void put(void* to, T value) {
  out(static_cast<T*>(to)) = value;
}

// An unknown pointer has zeros for attributes.
void describe_pointer(const Driver& driver, uint64_t address, int attribute, void* value) {
  enum {
    OwningContext = 1,
    MemoryType,
    DevicePointer,
    HostPointer,
    BufferId = 7,
    IsManaged,
    Ordinal,
    RangeStart = 11,
    RangeSize
  };
  const Allocation* found = driver.memory.find(address);
  const Allocation allocation = found != nullptr ? *found : Allocation{.device = -2};
  Handle owner = Handle::Null;
  for (const auto& context : driver.contexts()) {
    if (context->allocations.contains(allocation.address)) owner = context->handle;
  }
  switch (attribute) {
    case OwningContext:
      return put(value, owner);
    case MemoryType:
      return put(value, found == nullptr ? 0 : allocation.is_host() ? 1 : 2);
    case DevicePointer:
      return put(value, found == nullptr ? 0 : address);
    case HostPointer:
      return put(value, allocation.is_host() ? address : 0);
    case BufferId:
      return put(value, allocation.id);
    case IsManaged:
      return put(value, 0);
    case Ordinal:
      return put(value, allocation.device);
    case RangeStart:
      return put(value, allocation.address);
    case RangeSize:
      return put(value, allocation.bytes);
    default:
      fail(Status::InvalidValue, {"pointer attribute ", attribute, " is not supported"});
  }
}

const Allocation& allocation_at(const Driver& driver, uint64_t address, Status otherwise) {
  const Allocation* found = driver.memory.find(address);
  if (found == nullptr) fail(otherwise, {Hex{address}, " is in no allocation"});
  return *found;
}

}  // namespace

KS_DRIVER_API cuMemGetInfo_v2(size_t* free, size_t* total) {
  return api([&](Driver& driver) {
    out(free) = free_bytes(driver, driver.current());
    out(total) = driver.total_memory(driver.current().device);
  });
}

KS_DRIVER_API cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  return api([&](Driver& driver) {
    Context& context = driver.current();
    require(address != nullptr && bytes != 0, Status::InvalidValue,
            {"cuMemAlloc needs a pointer and a size"});
    driver.forbid_during_capture("cuMemAlloc");
    check_room(driver, context, bytes);
    *address = adopt(context, driver.memory.allocate(bytes, Allocation::Device, context.device));
  });
}

KS_DRIVER_API cuMemFree_v2(uint64_t address) {
  return api([&](Driver& driver) { free_now(driver, address, Allocation::Device); });
}

KS_DRIVER_API cuMemAllocAsync(uint64_t* address, size_t bytes, Handle stream) {
  return api([&](Driver& driver) {
    out(address) = 0;
    *address = allocate_in_order(driver, bytes, *driver.stream(stream));
  });
}

KS_DRIVER_API cuMemFreeAsync(uint64_t address, Handle handle) {
  return api([&](Driver& driver) {
    const std::shared_ptr<Stream> stream = driver.stream(handle);
    if (address == 0) return;
    Context& context = owner_of(driver, address, Allocation::Device);
    // A graph keeps its addresses, and allocates them afresh at each launch.
    const bool in_graph = stream->capture() != nullptr;
    if (!in_graph) driver.forbid_during_capture("cuMemFreeAsync");
    require(!in_graph || driver.memory.find(address)->data == nullptr, Status::InvalidValue,
            {"a capture can free only what a capture allocated"});
    stream->submit([&memory = driver.memory, &context, address, in_graph] {
      in_graph ? memory.decommit(address) : context.release(memory, address);
      return 0.0;
    });
    context.allocations[address] = true;
  });
}

KS_DRIVER_API cuMemPoolCreate(Handle* pool, const int* properties) {
  return api([&](Driver& driver) {
    constexpr int kDeviceField = 3;
    require(properties != nullptr, Status::InvalidValue, {"a pool needs properties"});
    Context& context = driver.primary_context(properties[kDeviceField]);
    out(pool) = driver.add(context.pools.emplace_back(std::make_shared<Pool>()));
  });
}

KS_DRIVER_API cuMemPoolSetAttribute(Handle handle, int attribute, const void* value) {
  return api([&](Driver& driver) {
    constexpr int kReleaseThreshold = 4;
    Pool& pool = *driver.get<Pool>(handle);
    if (attribute != kReleaseThreshold) return;
    pool.release_threshold = out(static_cast<const uint64_t*>(value));
  });
}

KS_DRIVER_API cuMemPoolTrimTo(Handle pool, size_t bytes) {
  return api([&](Driver& driver) { driver.get<Pool>(pool)->trim_to(bytes); });
}

KS_DRIVER_API cuMemPoolDestroy(Handle handle) {
  return api([&](Driver& driver) {
    const std::shared_ptr<Pool> pool = driver.get<Pool>(handle);
    for (const auto& context : driver.contexts()) std::erase(context->pools, pool);
    driver.remove(handle);
  });
}

KS_DRIVER_API cuMemAllocFromPoolAsync(uint64_t* address, size_t bytes, Handle pool_handle,
                                      Handle stream_handle) {
  return api([&](Driver& driver) {
    const std::shared_ptr<Pool> pool = driver.get<Pool>(pool_handle);
    const std::shared_ptr<Stream> stream = driver.stream(stream_handle);
    const bool is_pooled = stream->capture() == nullptr;  // A graph has memory of its own.
    if (is_pooled) pool->kept -= std::min<uint64_t>(pool->kept, bytes);
    out(address) = 0;
    *address = allocate_in_order(driver, bytes, *stream);
    if (!is_pooled || bytes == 0) return;
    pool->in_use += bytes;
    stream->owner->pool_of[*address] = pool;
  });
}

KS_DRIVER_API cuMemHostAlloc(uint64_t* pointer, size_t bytes, unsigned /*flags*/) {
  return api([&](Driver& driver) {
    Context& context = driver.current();
    driver.forbid_during_capture("cuMemHostAlloc");
    out(pointer) = 0;
    if (bytes != 0) *pointer = adopt(context, driver.memory.allocate_pinned(bytes, context.device));
  });
}

KS_DRIVER_API cuMemAllocHost_v2(uint64_t* pointer, size_t bytes) {
  return cuMemHostAlloc(pointer, bytes, 0);
}

KS_DRIVER_API cuMemFreeHost(uint64_t pointer) {
  return api([&](Driver& driver) { free_now(driver, pointer, Allocation::Pinned); });
}

KS_DRIVER_API cuMemHostRegister_v2(void* pointer, size_t bytes, unsigned /*flags*/) {
  return api([&](Driver& driver) {
    Context& context = driver.current();
    require(pointer != nullptr && bytes != 0, Status::InvalidValue, {"the range is empty"});
    driver.memory.register_host(pointer, bytes, context.device);
    context.allocations[reinterpret_cast<uint64_t>(pointer)] = false;
  });
}

KS_DRIVER_API cuMemHostUnregister(uint64_t pointer) {
  return api([&](Driver& driver) {
    free_now(driver, pointer, Allocation::Registered, Status::HostMemoryNotRegistered);
  });
}

KS_DRIVER_API cuMemHostGetDevicePointer_v2(uint64_t* address, uint64_t pointer, unsigned flags) {
  return api([&](Driver& driver) {
    driver.current();
    require(flags == 0 && allocation_at(driver, pointer, Status::InvalidValue).is_host(),
            Status::InvalidValue, {"the memory is not page-locked host memory"});
    out(address) = pointer;
  });
}

KS_DRIVER_API cuMemGetAddressRange_v2(uint64_t* start, size_t* bytes, uint64_t address) {
  return api([&](Driver& driver) {
    const Allocation& allocation = allocation_at(driver, address, Status::NotFound);
    if (start != nullptr) *start = allocation.address;
    if (bytes != nullptr) *bytes = allocation.bytes;
  });
}

KS_DRIVER_API cuPointerGetAttribute(void* value, int attribute, uint64_t address) {
  return api([&](Driver& driver) {
    allocation_at(driver, address, Status::InvalidValue);
    describe_pointer(driver, address, attribute, value);
  });
}

KS_DRIVER_API cuPointerGetAttributes(unsigned count, const int* attributes, void** values,
                                     uint64_t address) {
  return api([&](Driver& driver) {
    for (unsigned i = 0; i < count; ++i)
      describe_pointer(driver, address, (&out(attributes))[i], (&out(values))[i]);
  });
}

}  // namespace ks::sim
