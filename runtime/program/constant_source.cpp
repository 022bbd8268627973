#include "runtime/program/constant_source.h"

#include <fmt/ranges.h>

#include <stdexcept>

#include "runtime/program/host_copy.h"
#include "runtime/support/mapped_file.h"

namespace ks {

namespace {

std::vector<std::int64_t> strides_of(const ConstantValue& value) {
  return value.strides.empty() ? row_major_strides(value.shape) : value.strides;
}

bool lies_as(const Footprint& declared, std::span<const std::int64_t> strides) {
  for (std::size_t axis = 0; declared.bytes() > 0 && axis < strides.size(); ++axis) {
    if (declared.shape[axis] > 1 && strides[axis] != declared.strides[axis]) return false;
  }
  return true;
}

}  // namespace

Footprint declared_footprint(const Graph& graph, const Input& constant) {
  const Node& node = graph[constant.node];
  return {size_of(node.dtype), evaluate(node.shape, {}), evaluate(constant.strides, {})};
}

void check_constant(const Graph& graph, const Input& declared, const ConstantValue& value) {
  const Footprint footprint = declared_footprint(graph, declared);
  const std::vector<std::int64_t> strides = strides_of(value);
  const auto refuse = [&](std::string_view fault) {
    throw std::invalid_argument(fmt::format("constant '{}' {}", declared.name, fault));
  };
  // Few libraries have the narrow floats, so their bits may come as unsigned integers.
  const DType dtype = graph[declared.node].dtype;
  const bool is_bits = (value.dtype == DType::UInt16 && dtype == DType::BFloat16) ||
                       (value.dtype == DType::UInt8 && size_of(dtype) == 1 && !is_integer(dtype) &&
                        dtype != DType::Bool);
  if (value.dtype != dtype && !is_bits) {
    refuse(fmt::format("is {}, but must be {}", name_of(value.dtype), name_of(dtype)));
  }
  if (value.shape != footprint.shape) {
    refuse(fmt::format("has the shape {}, but must have {}", value.shape, footprint.shape));
  }
  if (strides.size() != value.shape.size()) {
    refuse(fmt::format("has {} axes, but {} strides", value.shape.size(), strides.size()));
  }
  if (!value.data && footprint.bytes() > 0) refuse("is null");
  if (!lies_as(footprint, strides) && may_overlap_itself(footprint)) {
    refuse("must have the descriptor's strides: they overlap, so a copy would lose elements");
  }
}

ConstantSource::ConstantSource(const Graph& graph, const Input& declared,
                               const ConstantValue& value)
    : value_(value),
      is_updated_(declared.updated != kNoNode),
      declared_(declared_footprint(graph, declared)),
      strides_(strides_of(value)) {}

Memory ConstantSource::lend(Device& device, int alignment) const {
  const bool is_in_reach =
      !device.target().is_cuda() || value_.place == ConstantValue::Place::Device;
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(value_.data) % alignment == 0;
  if (!value_.data || !is_in_reach || !is_aligned || !lies_as(declared_, strides_))
    return copy(device);
  return {value_.owner, static_cast<std::byte*>(view().data)};
}

Memory ConstantSource::keep(Device& device) const {
  // A GPU's kernels read whole packets of up to 16 bytes, and need them aligned. A CPU's do not.
  const int alignment = device.target().is_cuda() ? 16 : declared_.element_bytes;
  return value_.owner && !is_updated_ ? lend(device, alignment) : copy(device);
}

void ConstantSource::release_pages() const {
  if (value_.place != ConstantValue::Place::ReadOnlyMapping) return;
  const auto [begin, end] = extent_of(view());
  release_file_pages(reinterpret_cast<const void*>(begin), end - begin);
}

TensorView ConstantSource::view() const {
  return {const_cast<void*>(value_.data), value_.dtype, value_.shape, strides_};
}

Memory ConstantSource::copy(Device& device) const {
  TensorView from = view();
  std::vector<std::byte> downloaded;
  if (value_.place == ConstantValue::Place::Device && device.target().is_cuda()) {
    const auto [begin, end] = extent_of(from);
    downloaded.resize(end - begin);
    device.download(downloaded.data(), reinterpret_cast<const void*>(begin), downloaded.size());
    if (end > begin) from.data = &downloaded[reinterpret_cast<std::intptr_t>(from.data) - begin];
  }
  std::vector<std::byte> fitted;
  if (!lies_as(declared_, strides_)) {
    fitted.resize(declared_.bytes());
    copy_on_host({fitted.data(), from.dtype, from.shape, declared_.strides}, from);
    from.data = fitted.data();
  }
  Memory memory = device.allocate(declared_.bytes());
  device.upload(memory.get(), from.data, declared_.bytes());
  release_pages();
  return memory;
}

}  // namespace ks
