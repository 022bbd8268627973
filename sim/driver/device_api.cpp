// Entry points for devices and contexts.
#include <algorithm>
#include <cstring>

#include "sim/driver/driver.h"

namespace ks::sim {
namespace {

uint32_t attribute_of(int device, int attribute) {
  constexpr int kAttributeCount = 148;
  const Architecture& card = architecture_of(device);
  switch (attribute) {
    case 1:  // MAX_THREADS_PER_BLOCK
    case 2:  // MAX_BLOCK_DIM_X
    case 3:  // MAX_BLOCK_DIM_Y
      return kMaxThreadsPerBlock;
    case 4:
      return kMaxBlockDepth;
    case 5:
      return kMaxGridWidth;
    case 6:  // MAX_GRID_DIM_Y
    case 7:  // MAX_GRID_DIM_Z
      return kMaxGridHeight;
    case 8:
      return kDefaultSharedLimit;
    case 9:  // TOTAL_CONSTANT_MEMORY
      return 65536;
    case 10:
      return kWarpSize;
    case 12:  // MAX_REGISTERS_PER_BLOCK
    case 82:  // MAX_REGISTERS_PER_MULTIPROCESSOR
      return kRegistersPerSm;
    case 13:
      return card.clock_mhz * 1000;
    case 16:
      return card.sm_count;
    case 19:   // CAN_MAP_HOST_MEMORY
    case 31:   // CONCURRENT_KERNELS
    case 41:   // UNIFIED_ADDRESSING
    case 91:   // CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM
    case 99:   // HOST_REGISTER_SUPPORTED
    case 115:  // MEMORY_POOLS_SUPPORTED
      return 1;
    case 33:  // PCI_BUS_ID
      return device;
    case 36:
      return card.memory_clock_mhz * 1000;
    case 37:
      return card.bus_bits;
    case 38:
      return card.l2_mib << 20;
    case 39:
      return card.threads_per_sm;
    case 75:
      return card.sm / 10;
    case 76:
      return card.sm % 10;
    case 81:
      return card.shared_kib_per_sm << 10;
    case 97:
      return card.max_shared_bytes();
    case 106:
      return card.blocks_per_sm;
    case 111:
      return card.reserved_shared_bytes();
    default:
      require(attribute > 0 && attribute < kAttributeCount, Status::InvalidValue,
              {"there is no device attribute ", attribute});
      return 0;  // a feature that the simulator lacks
  }
}

Context& named_or_current(Driver& driver, Handle context) {
  return context == Handle::Null ? driver.current() : *driver.get<Context>(context);
}

}  // namespace

KS_DRIVER_API cuInit(unsigned flags) {
  return api_without_driver([&] {
    require(flags == 0, Status::InvalidValue, {"the flags of cuInit must be 0"});
    initialize_driver();
  });
}

KS_DRIVER_API cuDriverGetVersion(int* version) {
  return api_without_driver([&] { out(version) = kDriverVersion; });
}

KS_DRIVER_API cuDeviceGetCount(int* count) {
  return api([&](Driver&) { out(count) = static_cast<int>(architectures().size()); });
}

KS_DRIVER_API cuDeviceGet(int* device, int ordinal) {
  return api([&](Driver& driver) { out(device) = driver.primary_context(ordinal).device; });
}

KS_DRIVER_API cuDeviceGetName(char* name, int capacity, int device) {
  return api([&](Driver&) {
    require(name != nullptr && capacity > 0, Status::InvalidValue,
            {"there is no room for the name"});
    const std::string text = join({"Kernsmith simulator sm_", architecture_of(device).sm});
    name[text.copy(name, capacity - 1)] = '\0';
  });
}

KS_DRIVER_API cuDeviceGetUuid_v2(std::array<char, 16>* uuid, int device) {
  return api([&](Driver&) {
    join({"kernsmith-sm", architecture_of(device).sm}).copy((out(uuid) = {}).data(), uuid->size());
  });
}

KS_DRIVER_API cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return api([&](Driver& driver) { out(bytes) = driver.total_memory(device); });
}

KS_DRIVER_API cuDeviceGetAttribute(int* value, int attribute, int device) {
  return api([&](Driver&) { out(value) = static_cast<int>(attribute_of(device, attribute)); });
}

KS_DRIVER_API cuDevicePrimaryCtxRetain(Handle* context, int device) {
  return api([&](Driver& driver) {
    Context& primary = driver.primary_context(device);
    require(primary.references > 0 || driver.total_memory(device) > 0, Status::OutOfMemory,
            {"the device has no room for a context"});
    out(context) = primary.handle;
    ++primary.references;
  });
}

KS_DRIVER_API cuDevicePrimaryCtxRelease_v2(int device) {
  return api([&](Driver& driver) {
    Context& primary = driver.primary_context(device);
    require(primary.references > 0, Status::InvalidContext, {"the context is not retained"});
    if (--primary.references == 0) driver.reset(primary);
  });
}

KS_DRIVER_API cuDevicePrimaryCtxReset_v2(int device) {
  return api([&](Driver& driver) { driver.reset(driver.primary_context(device)); });
}

KS_DRIVER_API cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  return api([&](Driver& driver) {
    out(active) = driver.primary_context(device).references > 0 ? 1 : 0;
    out(flags) = 0;
  });
}

KS_DRIVER_API cuCtxCreate_v2(Handle* context, unsigned /*flags*/, int device) {
  return api([&](Driver& driver) {
    Handle& result = out(context);
    Context& created = driver.create_context(device);
    created.references = 1;
    this_thread().contexts.push_back(result = created.handle);
  });
}

KS_DRIVER_API cuCtxCreate_v4(Handle* context, const void* /*parameters*/, unsigned flags,
                             int device) {
  return cuCtxCreate_v2(context, flags, device);
}

KS_DRIVER_API cuCtxDestroy_v2(Handle handle) {
  return api([&](Driver& driver) {
    Context& context = *driver.get<Context>(handle);
    require(&context != &driver.primary_context(context.device), Status::InvalidContext,
            {"a primary context is released, not destroyed"});
    driver.reset(context);
    driver.remove(handle);
    std::erase(this_thread().contexts, handle);
  });
}

KS_DRIVER_API cuCtxGetCurrent(Handle* context) {
  return api([&](Driver&) {
    const std::vector<Handle>& stack = this_thread().contexts;
    out(context) = stack.empty() ? Handle::Null : stack.back();
  });
}

KS_DRIVER_API cuCtxSetCurrent(Handle context) {
  return api([&](Driver& driver) {
    std::vector<Handle>& stack = this_thread().contexts;
    if (context != Handle::Null) driver.get<Context>(context);
    if (!stack.empty()) stack.pop_back();
    if (context != Handle::Null) stack.push_back(context);
  });
}

KS_DRIVER_API cuCtxPushCurrent_v2(Handle context) {
  return api([&](Driver& driver) {
    this_thread().contexts.push_back(driver.get<Context>(context)->handle);
  });
}

KS_DRIVER_API cuCtxPopCurrent_v2(Handle* context) {
  return api([&](Driver&) {
    std::vector<Handle>& stack = this_thread().contexts;
    require(!stack.empty(), Status::InvalidContext, {"this thread has no current context"});
    if (context != nullptr) *context = stack.back();
    stack.pop_back();
  });
}

KS_DRIVER_API cuCtxGetDevice_v2(int* device, Handle context) {
  return api([&](Driver& driver) { out(device) = named_or_current(driver, context).device; });
}

KS_DRIVER_API cuCtxGetDevice(int* device) { return cuCtxGetDevice_v2(device, Handle::Null); }

KS_DRIVER_API cuCtxSynchronize_v2(Handle handle) {
  return api([&](Driver& driver) {
    Context& context = named_or_current(driver, handle);
    for (const auto& stream : context.streams()) {
      if (Capture* capture = stream->capture())
        capture->invalidate(Status::CaptureUnsupported, "cuCtxSynchronize");
    }
    context.synchronize();
  });
}

KS_DRIVER_API cuCtxSynchronize() { return cuCtxSynchronize_v2(Handle::Null); }

}  // namespace ks::sim
