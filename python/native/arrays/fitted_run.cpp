#include "python/native/arrays/fitted_run.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "python/native/arrays/strided_copy.h"
#include "runtime/program/host_copy.h"
#include "runtime/program/mirror.h"

namespace ks::python {
namespace {

// Counted from the lowest address.
Footprint footprint_of(const TensorView& view) {
  Footprint footprint{size_of(view.dtype), {view.shape.begin(), view.shape.end()}};
  for (const std::int64_t stride : view.strides) footprint.strides.push_back(std::abs(stride));
  return footprint;
}

bool overlap(const TensorView& a, const Extent& x, const TensorView& b, const Extent& y) {
  if (x.end <= y.begin || y.end <= x.begin) return false;
  return may_overlap(footprint_of(a), footprint_of(b), y.begin - x.begin);
}

bool is_on_host(const LooseCall& call, std::size_t i) {
  return call.is_on_host || call.ports[i].values;
}

// Also refuses the overlaps that copies would hide from the program.
bool needs_copy(const LooseCall& call, std::span<const Extent> extents, std::size_t i) {
  const Port& port = call.ports[i];
  const TensorView& tensor = call.tensors[i];
  const bool is_aligned =
      reinterpret_cast<std::uintptr_t>(tensor.data) % size_of(tensor.dtype) == 0;
  if (!is_aligned && !is_on_host(call, i)) {
    throw std::invalid_argument(fmt::format("{} is not aligned to its {}-byte elements", port.label,
                                            size_of(tensor.dtype)));
  }
  bool needed = !is_aligned || !call.layout.fits[i];
  if (!port.is_written) return needed;

  if (needed && may_overlap_itself(footprint_of(tensor))) {
    throw std::invalid_argument(port.label + " is written, but its strides let elements overlap");
  }
  for (std::size_t other = 0; other < call.ports.size(); ++other) {
    const Port& its = call.ports[other];
    if (other == i || is_on_host(call, other) != is_on_host(call, i)) continue;
    if (!overlap(tensor, extents[i], call.tensors[other], extents[other])) continue;
    if (!port.is_output || its.is_written) {
      throw std::invalid_argument(
          fmt::format("{} is written, and must not overlap {}", port.label, its.label));
    }
    needed = true;
  }
  return needed;
}

// A GPU's workspace is a stream-ordered pool, which lends any number of blocks.
std::shared_ptr<void> borrow(Device& device, bool on_host, std::size_t bytes, Stream stream) {
  bytes = std::max<std::size_t>(bytes, 1);
  if (on_host) return {::operator new(bytes), [](void* block) { ::operator delete(block); }};
  Allocator& pool = device.workspace();
  return {pool.allocate(bytes, stream),
          [&pool, stream](void* block) { pool.release(block, stream); }};
}

void run_exact(const Program& program, const LooseCall& loose,
               std::span<const TensorView> tensors) {
  const std::size_t inputs = arguments_of(program.graph()).size();
  Call call{.inputs = tensors.first(inputs),
            .outputs = tensors.subspan(inputs),
            .dims = loose.layout.dims};
  if (loose.is_on_host && program.device().target().is_cuda()) return run_mirrored(program, call);
  call.stream = loose.stream;
  program.run(call);
}

}  // namespace

void run_fitted(const Program& program, Store* store, const LooseCall& call) {
  std::vector<Extent> extents(call.tensors.size());
  std::ranges::transform(call.tensors, extents.begin(), extent_of);
  std::vector<std::size_t> copied;
  for (std::size_t i = 0; i < call.tensors.size(); ++i) {
    if (needs_copy(call, extents, i)) copied.push_back(i);
  }
  if (copied.empty()) return run_exact(program, call, call.tensors);

  const auto copy = [&](std::size_t i, const TensorView& to, const TensorView& from) {
    if (is_on_host(call, i)) return copy_on_host(to, from);
    copy_on_gpu(program.device(), store, to, from, call.stream);
  };
  std::vector<std::shared_ptr<void>> blocks;
  std::vector<TensorView> fitted(call.tensors.begin(), call.tensors.end());
  for (const std::size_t i : copied) {
    const Footprint& footprint = call.layout.footprints[i];
    blocks.push_back(borrow(program.device(), is_on_host(call, i), footprint.bytes(), call.stream));
    fitted[i].data = blocks.back().get();
    fitted[i].strides = footprint.strides;
    if (!call.ports[i].is_output) copy(i, fitted[i], call.tensors[i]);
  }
  run_exact(program, call, fitted);
  for (const std::size_t i : copied) {
    if (call.ports[i].is_written) copy(i, call.tensors[i], fitted[i]);
  }
}

}  // namespace ks::python
