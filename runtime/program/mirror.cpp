#include "runtime/program/mirror.h"

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "runtime/program/call_checks.h"
#include "runtime/program/footprint.h"
#include "runtime/program/program.h"

namespace ks {
namespace {

constexpr std::size_t kAlignment = 256;  // Of a device's memory.

std::size_t misalignment(HostMirror::Bytes range) {
  return reinterpret_cast<std::uintptr_t>(range.data()) % kAlignment;
}

HostMirror::Bytes bytes_of(const TensorView& view) {
  const Footprint footprint{size_of(view.dtype),
                            {view.shape.begin(), view.shape.end()},
                            view.strides.empty()
                                ? row_major_strides(view.shape)
                                : std::vector(view.strides.begin(), view.strides.end())};
  return {static_cast<std::byte*>(view.data), static_cast<std::size_t>(footprint.bytes())};
}

}  // namespace

HostMirror::HostMirror(Device& device, std::vector<Bytes> ranges) : device_(device) {
  std::erase_if(ranges, [](Bytes range) { return range.empty(); });
  std::ranges::sort(ranges, {}, &Bytes::data);
  for (const Bytes range : ranges) {
    if (blocks_.empty() || range.begin() >= blocks_.back().host.end()) {
      blocks_.push_back({.host = range});
    } else {
      Bytes& host = blocks_.back().host;
      host = {host.begin(), std::max(host.end(), range.end())};
    }
  }
  for (Block& block : blocks_) {
    block.memory = device.allocate(misalignment(block.host) + block.host.size());
  }
}

void* HostMirror::address_of(Bytes range) const {
  if (range.empty()) return nullptr;
  const auto start = [](const Block& block) { return block.host.data(); };
  const Block& block = *std::prev(std::ranges::upper_bound(blocks_, range.data(), {}, start));
  return block.memory.get() + misalignment(block.host) + (range.data() - block.host.data());
}

void HostMirror::upload(Bytes range) const {
  device_.upload(address_of(range), range.data(), range.size());
}

void HostMirror::download(Bytes range) const {
  device_.download(range.data(), address_of(range), range.size());
}

void run_mirrored(const Program& program, const Call& call) {
  const Graph& graph = program.graph();
  bind_dims(graph, call);  // Refuses a wrong call before its shapes are trusted.

  const std::size_t inputs = call.inputs.size();
  std::vector<TensorView> views(call.inputs.begin(), call.inputs.end());
  views.insert(views.end(), call.outputs.begin(), call.outputs.end());
  std::vector<HostMirror::Bytes> ranges(views.size());
  for (std::size_t i = 0; i < views.size(); ++i) {
    const bool stays_on_host = i < inputs && !graph.inputs[i].values.empty();
    if (views[i].data && !stays_on_host) ranges[i] = bytes_of(views[i]);
  }

  const HostMirror mirror(program.device(), ranges);
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (ranges[i].empty()) continue;
    const std::size_t elements = std::reduce(views[i].shape.begin(), views[i].shape.end(),
                                             std::int64_t{1}, std::multiplies());
    // An output's gaps come back with it, so they must hold what they held.
    if (i < inputs || ranges[i].size() > elements * size_of(views[i].dtype)) {
      mirror.upload(ranges[i]);
    }
    views[i].data = mirror.address_of(ranges[i]);
  }

  Call mirrored = call;
  mirrored.inputs = std::span(views).first(inputs);
  mirrored.outputs = std::span(views).subspan(inputs);
  program.run(mirrored);
  program.synchronize(call.stream);
  for (std::size_t i = 0; i < views.size(); ++i) {
    if (i >= inputs || graph.inputs[i].updated != kNoNode) mirror.download(ranges[i]);
  }
}

}  // namespace ks
