#include "cli/verbs/inputs.h"

#include <fmt/core.h>

#include "cli/io/memory.h"
#include "cli/io/tensor_file.h"
#include "cli/text/units.h"
#include "codegen/descriptor/json.h"
#include "codegen/descriptor/spelling.h"
#include "codegen/reference/strided.h"
#include "codegen/user/user_kernel.h"
#include "runtime/program/call_checks.h"
#include "runtime/program/footprint.h"

namespace ks::cli {
namespace {

// Some types have blocks of one size, so only the descriptor can say which it reads. The compiler
// never sees that.
void check_block_type(const Descriptor& program, const Input& input, std::string_view type) {
  const descriptor::Json json = descriptor::parse_json(program.text);
  for (const descriptor::Cursor& entry : descriptor::Cursor(json)["inputs"].items()) {
    const auto wanted = entry.find("gguf_type");
    if (!wanted || entry["name"].string() != input.name) continue;
    if (descriptor::lower_case(wanted->string()) == descriptor::lower_case(type)) continue;
    throw std::invalid_argument(fmt::format("the tensor is {}, and the descriptor dequantises {}",
                                            type, descriptor::quote(wanted->string())));
  }
}

// Gives [..., blocks, bytes] the input's rank: as it is, as whole rows, or as one run of blocks.
void fit_blocks(FoundTensor& found, const Shape& wanted, int lanes) {
  const std::size_t rank = wanted.size() - (lanes > 1 ? 1 : 0);
  std::vector<std::int64_t>& shape = found.tensor.shape;
  if (rank == 0 || rank > shape.size()) return;
  const std::int64_t bytes = shape.back();
  const Expr last = wanted[rank - 1] * lanes;
  if (rank == 1) {
    shape = {found.tensor.size()};
  } else if (rank == 2 && last == bytes) {
    shape = {found.tensor.size() / bytes, bytes};
  } else if (rank == shape.size() - 1) {
    shape[rank - 1] = bytes_of(DType::UInt8, std::span(shape).last(2));
    shape.pop_back();
  } else if (rank == shape.size() && last.is_constant() && last != bytes) {
    throw std::invalid_argument(
        fmt::format("the tensor is {}, whose blocks have {} bytes, and the input's have {}",
                    found.block_type, bytes, last.constant()));
  }
}

HostTensor read_input(const Descriptor& program, const Input& input, const std::string& file,
                      std::int64_t most_bytes) {
  const Graph& graph = program.graph;
  const Node& node = graph[input.node];
  FoundTensor found = read_tensor(file, {input.name, node.dtype, most_bytes});
  if (!found.block_type.empty()) {
    check_block_type(program, input, found.block_type);
    fit_blocks(found, node.shape, input.lanes);
  }
  HostTensor tensor = std::move(found.tensor);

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

Inputs gather_inputs(const Descriptor& descriptor, const Assignments& files,
                     const Assignments& dims) {
  const Graph& graph = descriptor.graph;
  Inputs inputs{.files = resolve("--input", files, names_of(graph.inputs))};
  DimSolver solver = solver_for(graph, dims);
  const std::int64_t most_bytes = memory_limit() / kCopiesHeld;
  std::int64_t bytes_left = most_bytes;
  std::map<std::size_t, HostTensor> given;
  for (const auto& entry : inputs.files) {
    const Input& input = graph.inputs[entry.first];
    const std::string& file = entry.second;
    given[entry.first] = at_place(place_of(input, file),
                                  [&] { return read_input(descriptor, input, file, bytes_left); });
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

Inputs inputs_of(const UserKernel& kernel, const Graph& graph) {
  Inputs inputs{.tensors = std::vector<HostTensor>(graph.inputs.size()), .dims = *kernel.data_dims};
  for (const UserKernel::Tensor& tensor : kernel.tensors) {
    if (!tensor.input) continue;
    const auto k =
        std::ranges::find(graph.inputs, tensor.name, &Input::name) - graph.inputs.begin();
    inputs.tensors[k] = *tensor.input;
    inputs.files[k] = kernel.file.inputs.at(tensor.name);
  }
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
