#include "cli/verbs/inputs.h"

#include <fmt/core.h>

#include "cli/io/memory.h"
#include "cli/io/npy.h"
#include "cli/io/safetensors.h"
#include "cli/text/units.h"
#include "codegen/reference/strided.h"
#include "runtime/program/call_checks.h"
#include "runtime/program/footprint.h"

namespace ks::cli {
namespace {

// `source` is F.npy, F.safetensors:TENSOR, or F.safetensors for the tensor that has this name.
HostTensor read_tensor(const std::string& source, const std::string& name, DType dtype,
                       std::int64_t most_bytes) {
  constexpr std::string_view kMark = ".safetensors:";
  const std::size_t mark = (source + ':').find(kMark);
  if (mark == std::string::npos) {
    std::ifstream stream = open_input(source);
    return read_npy(stream, dtype, most_bytes);
  }
  const std::size_t colon = mark + kMark.size() - 1;
  std::ifstream stream = open_input(source.substr(0, colon));
  return read_safetensor(stream, colon < source.size() ? source.substr(colon + 1) : name, dtype,
                         most_bytes);
}

HostTensor read_input(const Graph& graph, const Input& input, const std::string& file,
                      std::int64_t most_bytes) {
  const Node& node = graph[input.node];
  HostTensor tensor = read_tensor(file, input.name, node.dtype, most_bytes);

  // A vector dtype's lanes may be folded into the axis before them.
  std::vector<std::int64_t>& shape = tensor.shape;
  if (input.lanes > 1 && !shape.empty() && shape.size() + 1 == node.shape.size() &&
      shape.back() % input.lanes == 0) {
    shape.back() /= input.lanes;
    shape.push_back(input.lanes);
  }
  if (shape.size() != node.shape.size()) {
    std::vector<std::string> sizes;
    for (const Expr& size : node.shape) sizes.push_back(size.to_string(names_of(graph.dims)));
    throw std::invalid_argument(
        fmt::format("has shape {}, where [{}] is needed", format_shape(shape), join(sizes)));
  }
  return tensor;
}

void learn_dims(DimSolver& solver, const Graph& graph, const Input& input, const HostTensor& tensor,
                const std::string& file) {
  const std::string place = fmt::format("input '{}' ({})", input.name, file);
  for (std::size_t k = 0; k < tensor.shape.size(); ++k) {
    solver.equate(graph[input.node].shape[k], tensor.shape[k],
                  fmt::format("axis {} of {}", k, place));
  }
  // With another size, the solver rejects the shape.
  if (tensor.size() != std::ssize(input.values)) return;
  for (std::int64_t k = 0; k < tensor.size(); ++k) {
    solver.equate(input.values[k], tensor.get(k).integer(),
                  fmt::format("element {} of {}", k, place));
  }
}

// Strides may put several elements in one place, which holds only one value.
void check_fits(const HostTensor& tensor, const std::vector<std::int64_t>& strides) {
  const Footprint footprint{size_of(tensor.dtype), tensor.shape, strides};
  if (!may_overlap_itself(footprint)) return;
  std::vector<std::byte> memory(footprint.bytes());
  reference::write_strided(tensor, memory.data(), strides);
  const HostTensor kept =
      reference::read_strided(memory.data(), tensor.dtype, tensor.shape, strides);
  if (kept.bytes == tensor.bytes) return;
  throw std::invalid_argument(
      fmt::format("has different values for elements that the strides {} put in one place",
                  format_shape(strides)));
}

// A run holds a tensor up to three times: as it is given, as it may be updated, and as it is laid
// out.
constexpr int kCopiesHeld = 3;

// In floating point, which no size overflows.
double bytes_needed(const Node& node, const Strides& strides, const DimValues& dims) {
  double elements = 1;
  double last = 0;
  for (std::size_t axis = 0; axis < node.shape.size(); ++axis) {
    const auto size = static_cast<double>(node.shape[axis].evaluate(dims));
    if (size == 0) return 0;
    elements *= size;
    last += (size - 1) * static_cast<double>(strides[axis].evaluate(dims));
  }
  return std::max(elements, last + 1) * size_of(node.dtype);
}

void check_memory(const Graph& graph, const DimValues& dims, std::int64_t most_bytes) {
  double total = 0;
  std::pair<double, std::string_view> largest;
  const auto add = [&](const auto& tensor) {
    const double bytes = bytes_needed(graph[tensor.node], tensor.strides, dims);
    total += bytes;
    if (bytes > largest.first) largest = {bytes, tensor.name};
  };
  for (const Input& input : graph.inputs) add(input);
  for (const Output& output : graph.outputs) add(output);
  if (total <= static_cast<double>(most_bytes)) return;
  throw std::invalid_argument(fmt::format(
      "the inputs and outputs take {} ('{}' takes {}), and the limit is {}, a third of memory",
      format_bytes(total), largest.second, format_bytes(largest.first),
      format_bytes(static_cast<double>(most_bytes))));
}

std::string place_of(const Input& input, const std::string& file) {
  return fmt::format("{} (input '{}')", file, input.name);
}

}  // namespace

Inputs gather_inputs(const Graph& graph, const Assignments& files, const Assignments& dims) {
  Inputs inputs{.files = resolve("--input", files, names_of(graph.inputs))};
  DimSolver solver = solver_for(graph, dims);
  const std::int64_t most_bytes = memory_limit() / kCopiesHeld;
  std::int64_t bytes_left = most_bytes;
  std::map<std::size_t, HostTensor> given;
  for (const auto& entry : inputs.files) {
    const Input& input = graph.inputs[entry.first];
    const std::string& file = entry.second;
    given[entry.first] =
        at_place(place_of(input, file), [&] { return read_input(graph, input, file, bytes_left); });
    bytes_left -= std::ssize(given[entry.first].bytes);
    learn_dims(solver, graph, input, given[entry.first], file);
  }
  inputs.dims = solver.solve_or_opt();
  check_requirements(graph, inputs.dims);
  check_memory(graph, inputs.dims, most_bytes);
  for (const auto& entry : inputs.files) {
    const Input& input = graph.inputs[entry.first];
    at_place(place_of(input, entry.second),
             [&] { check_fits(given[entry.first], evaluate(input.strides, inputs.dims)); });
  }

  inputs.tensors.resize(graph.inputs.size());
  for (auto& [index, tensor] : given) inputs.tensors[index] = std::move(tensor);
  generate_missing(graph, inputs, {});
  return inputs;
}

void generate_missing(const Graph& graph, Inputs& inputs, const reference::InputOptions& options) {
  if (inputs.files.size() == graph.inputs.size()) return;
  std::vector<HostTensor> generated = reference::generate_inputs(graph, inputs.dims, options);
  for (std::size_t k = 0; k < generated.size(); ++k) {
    if (!inputs.files.contains(k)) inputs.tensors[k] = std::move(generated[k]);
  }
}

}  // namespace ks::cli
