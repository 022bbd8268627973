#include "runtime/program/constants.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <stdexcept>
#include <unordered_map>

#include "codegen/descriptor/spelling.h"
#include "runtime/program/constant_source.h"
#include "runtime/support/digest.h"
#include "runtime/support/watch.h"

namespace ks {
namespace {

// Several buffers may be views of one block of memory.
using BlockId = std::pair<Buffer::Role, int>;
using Blocks = std::map<BlockId, Memory>;

BlockId block_of(const Buffer& buffer) { return {buffer.role, buffer.index}; }

// The bytes in each constant that calls read, and in each packed buffer.
std::map<BlockId, std::size_t> kept_blocks(const Graph& graph, const Pipeline& pipeline) {
  std::map<BlockId, std::size_t> blocks;
  for (const Step& step : pipeline.steps) {
    for (const Binding& binding : step.bindings) {
      const Buffer& buffer = pipeline.buffers[binding.buffer];
      if (buffer.role == Buffer::Role::Packed) {
        blocks[block_of(buffer)] = pipeline.packed[buffer.index];
      } else if (buffer.role == Buffer::Role::Input && graph.inputs[buffer.index].constant) {
        blocks[block_of(buffer)] = declared_footprint(graph, graph.inputs[buffer.index]).bytes();
      }
    }
  }
  return blocks;
}

// The largest come first, so that little has been written while their sources take up memory too.
std::vector<std::size_t> repacking_order(const Pipeline& pipeline) {
  std::vector<std::int64_t> written;
  for (const Step& step : pipeline.repacking) {
    std::int64_t& bytes = written.emplace_back();
    for (const Binding& binding : step.bindings) {
      const Buffer& buffer = pipeline.buffers[binding.buffer];
      if (buffer.role == Buffer::Role::Packed) bytes += pipeline.packed[buffer.index];
    }
  }
  std::vector<std::size_t> order(written.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t step) { return written[step]; });
  return order;
}

// The descriptor's own tables, and room for the packed buffers, which share one allocation.
Blocks first_blocks(const Graph& graph, const Pipeline& pipeline, Device& device) {
  constexpr std::int64_t kAlignment = 256;
  Blocks blocks;
  for (const Buffer& buffer : pipeline.buffers) {
    if (buffer.role != Buffer::Role::Constant || blocks.contains(block_of(buffer))) continue;
    const std::vector<std::byte>& bytes = graph[buffer.index].data->bytes;
    const Memory& memory = blocks[block_of(buffer)] = device.allocate(bytes.size());
    device.upload(memory.get(), bytes.data(), bytes.size());
  }
  if (pipeline.packed.empty()) return blocks;

  std::vector<std::size_t> offsets = {0};
  for (const std::int64_t bytes : pipeline.packed) {
    offsets.push_back(offsets.back() + (bytes + kAlignment - 1) / kAlignment * kAlignment);
  }
  const Memory all = device.allocate(offsets.back());
  for (int index = 0; index < std::ssize(pipeline.packed); ++index) {
    blocks[{Buffer::Role::Packed, index}] = Memory(all, all.get() + offsets[index]);
  }
  return blocks;
}

std::vector<Memory> by_buffer(const Pipeline& pipeline, Blocks blocks) {
  std::vector<Memory> memory;
  for (const Buffer& buffer : pipeline.buffers) memory.push_back(blocks[block_of(buffer)]);
  return memory;
}

std::string layout_of(const Graph& graph, const Pipeline& pipeline) {
  std::string text;
  for (const auto& [block, bytes] : kept_blocks(graph, pipeline)) {
    text += fmt::format("{} {} {};", static_cast<int>(block.first), block.second, bytes);
  }
  for (const Step& step : pipeline.repacking) {
    text += step.signature;
    for (const Binding& binding : step.bindings) {
      text += fmt::format(" {}", pipeline.buffers[binding.buffer].index);
    }
  }
  return digest({text});
}

}  // namespace

std::span<const Input> arguments_of(const Graph& graph) {
  const auto is_argument = [](const Input& input) { return !input.constant; };
  return {graph.inputs.begin(), std::ranges::partition_point(graph.inputs, is_argument)};
}

std::span<const Input> constants_of(const Graph& graph) {
  return std::span(graph.inputs).subspan(arguments_of(graph).size());
}

void check_constants(const Graph& graph, ConstantValues& values) {
  std::vector<std::string_view> names;
  std::unordered_map<std::string_view, ConstantValue*> given;
  for (const Input& input : constants_of(graph)) given[names.emplace_back(input.name)] = nullptr;
  for (ConstantValue& value : values) {
    const auto entry = given.find(value.name);
    if (entry != given.end()) {
      if (!std::exchange(entry->second, &value)) continue;
      throw std::invalid_argument(fmt::format("constant '{}' is given twice", value.name));
    }
    if (std::ranges::count(graph.inputs, value.name, &Input::name) > 0) {
      throw std::invalid_argument(fmt::format(
          "input '{}' is an argument of each call: it lacks \"constant\": true", value.name));
    }
    throw std::invalid_argument(descriptor::unknown_name("constant", value.name, names));
  }
  ConstantValues ordered;
  for (const Input& input : constants_of(graph)) {
    ConstantValue* const value = given[input.name];
    if (!value) throw std::invalid_argument(fmt::format("constant '{}' is missing", input.name));
    check_constant(graph, input, ordered.emplace_back(std::move(*value)));
  }
  values = std::move(ordered);
}

std::vector<Memory> bind_constants(const Graph& graph, const Pipeline& pipeline, Device& device,
                                   std::span<const ConstantValue> values,
                                   const RepackingCode& repacking) {
  std::map<BlockId, ConstantSource> sources;
  for (int index = std::ssize(arguments_of(graph)); const ConstantValue& value : values) {
    sources.try_emplace({Buffer::Role::Input, index}, graph, graph.inputs[index], value);
    ++index;
  }
  Blocks blocks = first_blocks(graph, pipeline, device);
  for (const auto& [block, bytes] : kept_blocks(graph, pipeline)) {
    if (sources.contains(block)) blocks[block] = sources.at(block).keep(device);
  }

  std::unordered_map<const Binary*, std::shared_ptr<const Module>> modules;
  for (const std::size_t i : repacking_order(pipeline)) {
    Watch::look();
    const Step& step = pipeline.repacking[i];
    const StepVariant& variant = *repacking[i];
    std::shared_ptr<const Module>& module = modules[variant.code->binary.get()];
    if (!module) module = device.load(*variant.code->binary);

    std::vector<Memory> held;
    std::vector<void*> addresses;
    for (const Binding& binding : step.bindings) {
      const BlockId block = block_of(pipeline.buffers[binding.buffer]);
      const int alignment = variant.rendered.alignments[held.size()];
      Memory& memory = held.emplace_back(blocks[block]);
      if (!memory || reinterpret_cast<std::uintptr_t>(memory.get()) % alignment != 0) {
        memory = sources.at(block).lend(device, alignment);
      }
      addresses.push_back(memory.get());
    }
    repack(device, step, variant.rendered, *module, graph.opt_dims(), addresses);
    for (const Binding& binding : step.bindings) {
      const auto source = sources.find(block_of(pipeline.buffers[binding.buffer]));
      if (source != sources.end()) source->second.release_pages();
    }
  }
  // Reading a page of a file brings its neighbours back with it.
  for (const auto& [block, source] : sources) source.release_pages();
  return by_buffer(pipeline, std::move(blocks));
}

std::vector<Memory> bind_constants(const Graph& graph, const Pipeline& pipeline, Device& device,
                                   const ConstantImage& image) {
  const std::map<BlockId, std::size_t> kept = kept_blocks(graph, pipeline);
  const auto fits = [](const auto& block, const std::string& bytes) {
    return block.second == bytes.size();
  };
  if (image.layout != layout_of(graph, pipeline) || !std::ranges::equal(kept, image.blocks, fits)) {
    throw std::invalid_argument(
        "the program's constants were repacked by another version of Kernsmith: compile it again");
  }
  Blocks blocks = first_blocks(graph, pipeline, device);
  for (auto saved = image.blocks.begin(); const auto& [block, bytes] : kept) {
    Memory& memory = blocks[block];
    if (!memory) memory = device.allocate(bytes);
    device.upload(memory.get(), saved++->data(), bytes);
  }
  return by_buffer(pipeline, std::move(blocks));
}

ConstantImage image_of(const Graph& graph, const Pipeline& pipeline, Device& device,
                       std::span<const Memory> bound) {
  Blocks blocks;
  for (std::size_t i = 0; i < bound.size(); ++i) blocks[block_of(pipeline.buffers[i])] = bound[i];
  ConstantImage image{.layout = layout_of(graph, pipeline)};
  for (const auto& [block, bytes] : kept_blocks(graph, pipeline)) {
    device.download(image.blocks.emplace_back(bytes, '\0').data(), blocks[block].get(), bytes);
  }
  return image;
}

}  // namespace ks
