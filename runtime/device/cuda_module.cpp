#include "runtime/device/cuda_module.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>
#include <stdexcept>
#include <vector>

namespace ks {
namespace {

constexpr std::int64_t kMostBlocksInYOrZ = 65535;
constexpr int kSharedBytesWithoutOptIn = 48 << 10;

// Drivers differ in how they refuse another architecture's cubin.
bool is_foreign_cubin(cu::Result result) {
  return result == cu::kNoBinaryForGpu || result == cu::kInvalidImage ||
         result == cu::kInvalidSource;
}

// The code itself says so, in templates/cuda/schedule/overlap.h, so no plan can be wrong about it.
bool waits_first(const Binary& binary) {
  return binary.ptx.find("// kernsmith: waits first") != std::string::npos;
}

}  // namespace

CudaModule::CudaModule(const CudaContext& context, int ordinal, const Binary& binary)
    : context_(context),
      ordinal_(ordinal),
      overlaps_(context.driver().can_overlap_launches() && waits_first(binary)) {
  const CudaDriver& driver = context.driver();
  cu::Handle module = nullptr;
  cu::Result result = context.try_call(driver.load_module, &module, binary.code.data());
  if (is_foreign_cubin(result)) {
    result = context.try_call(driver.load_module, &module, binary.ptx.c_str());
  }
  driver.check(result, driver.load_module.name);
  module_.reset(module, [context](cu::Handle handle) {
    // Unloading promises nothing about launches that are still queued.
    context.try_call(context.driver().synchronize_context);
    context.try_call(context.driver().unload_module, handle);
  });
  context.call(driver.find_function, &function_, module, entry_point_of(binary).c_str());
}

void CudaModule::launch(const Grid& grid, std::span<const std::uint64_t> arguments,
                        Stream stream) const {
  if (grid.is_empty()) return;
  const cu::KernelNode node = node_for(grid, arguments);
  std::array<cu::LaunchAttribute, 2> attributes;
  unsigned count = 0;
  if (grid.cluster.count() > 1)
    attributes[count++] = {cu::kClusterDimension, {dim3_of(grid.cluster)}};
  if (overlaps_) attributes[count++] = {cu::kProgrammaticStreamSerialization, {{1}}};
  const cu::LaunchConfig config{.grid = node.grid,
                                .block = node.block,
                                .shared_bytes = node.shared_bytes,
                                .stream = stream,
                                .attributes = attributes.data(),
                                .attribute_count = count};
  context_.call_directly(context_.driver().launch, &config, function_, node.arguments, nullptr);
}

void CudaModule::encode(const TensorMap<std::int64_t>& map, const void* base,
                        std::uint64_t* slots) const {
  using Map = TensorMap<std::int64_t>;
  alignas(128) std::array<std::uint64_t, Map::kSlots> encoded{};
  const std::array<int, 3> box{Map::kRowBytes / map.element_bytes, map.box_rows, 1};
  const std::array<int, 3> steps{1, 1, 1};
  // Copying needs only the size of an element.
  const int type = map.element_bytes == 1 ? cu::kTensorOfUint8 : cu::kTensorOfUint16;
  context_.call(context_.driver().encode_tensor_map, encoded.data(), type, 3U,
                cu::address_of(base) + map.offset, map.sizes.data(), map.strides.data(), box.data(),
                steps.data(), cu::kNotInterleaved, cu::kSwizzle128Bytes, cu::kPromoteTo256Bytes,
                cu::kFillWithZeros);
  std::ranges::copy(encoded, slots);
}

cu::KernelNode CudaModule::node_for(const Grid& grid,
                                    std::span<const std::uint64_t> arguments) const {
  const auto [x, y, z] = grid.tasks;
  if (x > INT_MAX || y > kMostBlocksInYOrZ || z > kMostBlocksInYOrZ)
    throw std::runtime_error(fmt::format("a grid of {} x {} x {} blocks is too large", x, y, z));
  if (grid.shared_bytes > allowed_shared_bytes_) allow_shared_memory(grid.shared_bytes);

  // The driver reads as many as the kernel has parameters, so one struct takes the whole block.
  thread_local std::vector<void*> pointers;
  pointers.clear();
  for (const std::uint64_t& slot : arguments) pointers.push_back(const_cast<std::uint64_t*>(&slot));
  return {.function = function_,
          .grid = dim3_of(grid.tasks),
          .block = dim3_of(grid.threads),
          .shared_bytes = static_cast<unsigned>(grid.shared_bytes),
          .arguments = pointers.data()};
}

void CudaModule::allow_shared_memory(std::int64_t bytes) const {
  const CudaDriver& driver = context_.driver();
  int fixed = 0;
  context_.call(driver.function_attribute, &fixed, cu::kStaticSharedBytes, function_);
  int allowed = kSharedBytesWithoutOptIn - fixed;
  if (bytes > allowed) {
    // All that the card has, so that no thread ever lowers what another has asked for.
    allowed = driver.attribute(ordinal_, cu::Attribute::SharedBytesByOptIn) - fixed;
    if (bytes > allowed) {
      throw std::runtime_error(
          fmt::format("a block needs {} bytes of shared memory, and this GPU has {}", bytes + fixed,
                      allowed + fixed));
    }
    context_.call(driver.set_function_attribute, function_, cu::kMostDynamicSharedBytes, allowed);
  }
  allowed_shared_bytes_ = allowed;
}

}  // namespace ks
