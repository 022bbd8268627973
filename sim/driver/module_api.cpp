// Entry points for modules and functions.
#include <algorithm>
#include <cstdio>

#include "sim/driver/module.h"

namespace ks::sim {
namespace {

enum FunctionAttribute : int {
  MaxThreads,
  StaticSharedBytes,
  ConstantBytes,
  LocalBytes,
  Registers,
  PtxVersion,
  BinaryVersion,
  CacheMode,
  MaxDynamicSharedBytes,
  SharedCarveout,
};

uint32_t attribute_of(const Function& function, int attribute) {
  const Kernel& kernel = *function.kernel;
  switch (attribute) {
    case MaxThreads:
      return kernel.max_threads;
    case StaticSharedBytes:
      return kernel.static_shared_bytes;
    case LocalBytes:
      return kernel.local_bytes;
    case Registers:
      return kernel.registers;
    case PtxVersion:
      return function.ptx_target;
    case BinaryVersion:
      return function.owner->card.sm;
    case MaxDynamicSharedBytes:
      return function.max_dynamic_shared_bytes;
    case ConstantBytes:
    case CacheMode:
    case SharedCarveout:
      return 0;
    default:
      fail(Status::InvalidValue, {"function attribute ", attribute, " is not supported"});
  }
}

// Gives a failed load's message to a caller who asked for the JIT's error log.
void fill_error_log(unsigned count, const int* options, void** values, const std::string& message) {
  enum { ErrorLog = 5, ErrorLogBytes };
  const int* const end = options + count;
  const int* const log = std::find(options, end, ErrorLog);
  const int* const size = std::find(options, end, ErrorLogBytes);
  if (log == end || size == end) return;
  auto* const buffer = static_cast<char*>(values[log - options]);
  const auto capacity = static_cast<uint32_t>(std::bit_cast<uintptr_t>(values[size - options]));
  if (buffer == nullptr || capacity == 0) return;
  const size_t length = message.copy(buffer, capacity - 1);
  buffer[length] = '\0';
  values[size - options] = std::bit_cast<void*>(length);
}

std::string read_file(const char* path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(&out(path), "rb"),
                                                             std::fclose);
  require(file != nullptr, Status::FileNotFound, {"cannot open ", path});
  std::string text;
  for (int c = 0; (c = std::getc(file.get())) != EOF;) text += static_cast<char>(c);
  return text;
}

}  // namespace

KS_DRIVER_API cuModuleLoadData(Handle* module, const char* image) {
  return api([&](Driver& driver) {
    Handle& result = out(module);
    result = load_module(driver, image);
  });
}

KS_DRIVER_API cuModuleLoadDataEx(Handle* module, const char* image, unsigned count,
                                 const int* options, void** values) {
  const Status status = cuModuleLoadData(module, image);
  if (options != nullptr && values != nullptr) {
    fill_error_log(count, options, values,
                   status == Status::Success ? "" : this_thread().last_error);
  }
  return status;
}

KS_DRIVER_API cuModuleLoad(Handle* module, const char* path) {
  std::string image;
  const Status status = api_without_driver([&] { image = read_file(path); });
  return status == Status::Success ? cuModuleLoadData(module, image.c_str()) : status;
}

KS_DRIVER_API cuModuleUnload(Handle module) {
  return api([&](Driver& driver) {
    driver.current();
    driver.forbid_during_capture("cuModuleUnload");
    unload_module(driver, *driver.get<Module>(module));
    driver.remove(module);
  });
}

KS_DRIVER_API cuModuleGetFunction(Handle* function, Handle module, const char* name) {
  return api([&](Driver& driver) {
    const auto& functions = driver.get<Module>(module)->functions;
    const auto found = functions.find(&out(name));
    require(found != functions.end(), Status::NotFound, {"the module has no kernel '", name, "'"});
    out(function) = found->second;
  });
}

KS_DRIVER_API cuModuleGetGlobal_v2(uint64_t* address, size_t* bytes, Handle module,
                                   const char* name) {
  return api([&](Driver& driver) {
    const auto& variables = driver.get<Module>(module)->variables;
    const auto found = variables.find(&out(name));
    require(found != variables.end(), Status::NotFound,
            {"the module has no variable '", name, "'"});
    if (address != nullptr) *address = found->second.address;
    if (bytes != nullptr) *bytes = found->second.bytes;
  });
}

KS_DRIVER_API cuFuncGetAttribute(int* value, int attribute, Handle function) {
  return api([&](Driver& driver) {
    out(value) = static_cast<int>(attribute_of(*driver.get<Function>(function), attribute));
  });
}

KS_DRIVER_API cuFuncSetAttribute(Handle handle, int attribute, int value) {
  return api([&](Driver& driver) {
    Function& function = *driver.get<Function>(handle);
    if (attribute == SharedCarveout) return;
    require(attribute == MaxDynamicSharedBytes, Status::InvalidValue,
            {"function attribute ", attribute, " cannot be set"});
    const Architecture& card = function.owner->card;
    const uint32_t fixed = function.kernel->static_shared_bytes;
    require(value >= 0 && fixed + value <= card.max_shared_bytes(), Status::InvalidValue,
            {value, " dynamic and ", fixed, " static bytes of shared memory exceed sm_", card.sm,
             "'s ", card.max_shared_bytes()});
    function.max_dynamic_shared_bytes = value;
  });
}

KS_DRIVER_API cuFuncSetCacheConfig(Handle function, int /*preference*/) {
  return api([&](Driver& driver) { driver.get<Function>(function); });
}

KS_DRIVER_API cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Handle handle, int threads,
                                                          size_t dynamic_shared_bytes) {
  return api([&](Driver& driver) {
    const Function& function = *driver.get<Function>(handle);
    require(threads > 0, Status::InvalidValue, {"a block needs threads"});
    out(blocks) = dynamic_shared_bytes > function.max_dynamic_shared_bytes
                      ? 0
                      : static_cast<int>(resident_blocks(function.owner->card, *function.kernel,
                                                         threads, dynamic_shared_bytes));
  });
}

KS_DRIVER_API cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, Handle function,
                                                                   int threads,
                                                                   size_t dynamic_shared_bytes,
                                                                   unsigned /*flags*/) {
  return cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads,
                                                     dynamic_shared_bytes);
}

KS_DRIVER_API cuOccupancyMaxPotentialBlockSize(int* grid, int* block, Handle handle,
                                               size_t (*shared_for)(int),
                                               size_t dynamic_shared_bytes, int limit) {
  return api([&](Driver& driver) {
    const Function& function = *driver.get<Function>(handle);
    const Architecture& card = function.owner->card;
    out(grid) = out(block) = 0;
    int most_threads = 0;
    for (int threads = kMaxThreadsPerBlock; threads > 0; threads -= kWarpSize) {
      const int size = limit > 0 ? std::min(threads, limit) : threads;
      const size_t shared = shared_for != nullptr ? shared_for(size) : dynamic_shared_bytes;
      const auto blocks = static_cast<int>(resident_blocks(card, *function.kernel, size, shared));
      if (blocks * size <= most_threads) continue;
      most_threads = blocks * size;
      *grid = blocks * static_cast<int>(card.sm_count);
      *block = size;
    }
  });
}

}  // namespace ks::sim
