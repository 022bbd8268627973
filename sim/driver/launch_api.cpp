// Entry points that launch kernels.
#include <algorithm>
#include <cstring>

#include "sim/driver/kernel_launch.h"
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

constexpr int kProgrammaticStreamSerialization = 6;

// CUlaunchAttribute.
struct LaunchAttribute {
  int id;
  alignas(8) std::byte value[64];
};

// CUlaunchConfig.
struct LaunchConfig {
  Dim3 grid, block;
  unsigned dynamic_shared_bytes;
  Handle stream;
  const LaunchAttribute* attributes = nullptr;
  unsigned attribute_count = 0;
};

}  // namespace

KernelWork prepare_kernel(Driver& driver, const KernelCall& call) {
  Context& context = driver.current();
  const Function& function = *driver.get<Function>(call.function);
  require(function.owner == &context, Status::InvalidHandle,
          {"the function must belong to the current context"});
  Launch prepared{function.kernel,
                  call.grid,
                  call.block,
                  call.dynamic_shared_bytes,
                  gather_arguments(*function.kernel, call.arguments, call.extra),
                  context.device,
                  driver.options};
  check_limits(prepared, function);
  return [&driver, &context, module = function.module,
          prepared = std::move(prepared)](std::vector<InUse>& in_use) {
    Launch launch = prepared;
    if (launch.options.races) launch.in_use = std::move(in_use);
    require(!module.expired(), Status::LaunchFailed,
            {"kernel ", launch.kernel->name, " was still to run when its module was unloaded"});
    Counters counters = run_grid(launch, driver.memory);
    in_use = left_in_use(launch, counters);
    const double seconds = estimate_launch(context.card, launch, counters);
    context.last_launch = {std::move(launch), std::move(counters), seconds, ++driver.launches_run};
    return seconds;
  };
}

Dim3 cluster_from(int attribute, const void* value) {
  constexpr int kClusterDimension = 4;
  require(attribute == kClusterDimension, Status::NotSupported,
          {"launch attribute ", attribute, " is not supported"});
  return out(static_cast<const Dim3*>(value));
}

// Nothing else changes, since no instruction that could tell a block's cluster is supported.
void check_cluster(const Architecture& card, Dim3 grid, Dim3 cluster) {
  constexpr uint32_t kMostPortableBlocks = 8;
  if (cluster == Dim3()) return;
  require(card.sm >= 90, Status::InvalidValue, {"sm_", card.sm, " has no clusters"});
  for (unsigned axis = 0; axis < 3; ++axis) {
    require(cluster[axis] > 0 && cluster[axis] <= kMostPortableBlocks &&
                cluster.volume() <= kMostPortableBlocks && grid[axis] % cluster[axis] == 0,
            Status::InvalidValue,
            {"a grid of ", describe(grid), " cannot have clusters of ", describe(cluster)});
  }
}

KS_DRIVER_API cuLaunchKernelEx(const LaunchConfig* config, Handle function, void** arguments,
                               void** extra) {
  return api([&](Driver& driver) {
    const Context& context = driver.current();
    const std::shared_ptr<Stream> stream = driver.stream(out(config).stream);
    require(stream->owner == &context, Status::InvalidHandle,
            {"the stream must belong to the current context"});
    bool overlaps = false;
    for (unsigned i = 0; i < config->attribute_count; ++i) {
      const LaunchAttribute& attribute = (&out(config->attributes))[i];
      if (attribute.id == kProgrammaticStreamSerialization) {
        overlaps = read_as<int>(attribute.value) != 0;
      } else {
        check_cluster(context.card, config->grid, cluster_from(attribute.id, attribute.value));
      }
    }
    stream->submit_kernel(prepare_kernel(driver, {function, config->grid, config->block,
                                                  config->dynamic_shared_bytes, arguments, extra}),
                          overlaps);
    ++driver.submissions.kernels_launched;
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
