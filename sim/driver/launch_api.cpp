// Entry points that launch kernels.
#include <algorithm>
#include <cstring>

#include "sim/driver/module.h"
#include "sim/exec/roofline.h"

namespace ks::sim {
namespace {

std::string describe(Dim3 size) { return join({size.x, "x", size.y, "x", size.z}); }

void check_limits(const Launch& launch, const Function& function) {
  const auto check = [&](bool holds, Message cause, Status status = Status::InvalidValue) {
    if (!holds) fail(status, {"kernel ", launch.kernel->name, ": ", join(cause)});
  };
  const Dim3 grid = launch.grid;
  const Dim3 block = launch.block;
  check(std::min({grid.x, grid.y, grid.z}) > 0 && grid.x <= kMaxGridWidth &&
            std::max(grid.y, grid.z) <= kMaxGridHeight,
        {"a grid cannot be ", describe(grid)});
  check(std::max(block.x, block.y) <= kMaxThreadsPerBlock && block.z <= kMaxBlockDepth &&
            block.volume() > 0 && block.volume() <= kMaxThreadsPerBlock,
        {"a block cannot be ", describe(block)});
  check(block.volume() <= launch.kernel->max_threads,
        {"a block of ", describe(block), " exceeds its launch bounds of ",
         launch.kernel->max_threads, " threads"});
  const Dim3 required = launch.kernel->required_block.value_or(block);
  check(block == required, {"its blocks must be ", describe(required)});
  check(launch.dynamic_shared_bytes <= function.max_dynamic_shared_bytes,
        {launch.dynamic_shared_bytes, " bytes of dynamic shared memory exceed its limit of ",
         function.max_dynamic_shared_bytes, " (CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)"});
}

// Arguments come as one pointer each, or packed in a buffer that `extra` names.
std::vector<std::byte> gather_arguments(const Kernel& kernel, void** arguments, void** extra) {
  enum : uintptr_t { End, BufferPointer, BufferSize };
  require(arguments == nullptr || extra == nullptr, Status::InvalidValue,
          {"arguments are given twice"});
  std::vector<std::byte> bytes(kernel.parameter_bytes);
  if (bytes.empty()) return bytes;
  if (arguments != nullptr) {
    for (const Kernel::Parameter& parameter : kernel.parameters) {
      std::copy_n(&out(static_cast<const std::byte*>(*arguments++)), parameter.bytes,
                  bytes.begin() + parameter.offset);
    }
    return bytes;
  }
  const void* buffer = nullptr;
  size_t size = 0;
  for (; extra != nullptr && std::bit_cast<uintptr_t>(extra[0]) != End; extra += 2) {
    if (std::bit_cast<uintptr_t>(extra[0]) == BufferPointer) buffer = extra[1];
    if (std::bit_cast<uintptr_t>(extra[0]) == BufferSize)
      size = out(static_cast<const size_t*>(extra[1]));
  }
  if (buffer == nullptr || size < bytes.size()) {
    fail(Status::InvalidValue,
         {"kernel ", kernel.name, " needs ", bytes.size(), " bytes of arguments"});
  }
  std::memcpy(bytes.data(), buffer, bytes.size());
  return bytes;
}

// CUlaunchConfig.
struct LaunchConfig {
  Dim3 grid, block;
  unsigned dynamic_shared_bytes;
  Handle stream;
  const void* attributes = nullptr;
  unsigned attribute_count = 0;
};

}  // namespace

KS_DRIVER_API cuLaunchKernelEx(const LaunchConfig* config, Handle handle, void** arguments,
                               void** extra) {
  return api([&](Driver& driver) {
    Context& context = driver.current();
    const std::shared_ptr<Stream> stream = driver.stream(out(config).stream);
    const Function& function = *driver.get<Function>(handle);
    require(function.owner == &context && stream->owner == &context, Status::InvalidHandle,
            {"the function and the stream must belong to the current context"});
    require(config->attribute_count == 0, Status::NotSupported,
            {"launch attributes are not supported"});
    Launch launch{function.kernel,
                  config->grid,
                  config->block,
                  config->dynamic_shared_bytes,
                  gather_arguments(*function.kernel, arguments, extra),
                  context.device,
                  driver.options};
    check_limits(launch, function);
    stream->submit([&driver, &context, module = function.module, launch = std::move(launch)] {
      require(!module.expired(), Status::LaunchFailed,
              {"kernel ", launch.kernel->name, " was still to run when its module was unloaded"});
      Counters counters = run_grid(launch, driver.memory);
      const double seconds = estimate_launch(context.card, launch, counters);
      context.last_launch = {launch, std::move(counters), seconds, ++driver.launches_run};
      return seconds;
    });
  });
}

KS_DRIVER_API cuLaunchKernel(Handle function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                             unsigned block_x, unsigned block_y, unsigned block_z,
                             unsigned dynamic_shared_bytes, Handle stream, void** arguments,
                             void** extra) {
  const LaunchConfig config{
      {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, dynamic_shared_bytes, stream};
  return cuLaunchKernelEx(&config, function, arguments, extra);
}

}  // namespace ks::sim
