#include "cli/verbs/inputs.h"

#include <fmt/core.h>

#include "cli/io/npy.h"
#include "cli/text/units.h"
#include "codegen/reference/inputs.h"
#include "codegen/reference/strided.h"
#include "runtime/program/call_checks.h"
#include "runtime/program/footprint.h"

namespace ks::cli {
namespace {

HostTensor read_input(const Graph& graph, const Input& input, const std::string& file) {
  const Node& node = graph[input.node];
  std::ifstream stream = open_input(file);
  HostTensor tensor = read_npy(stream, node.dtype);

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

std::string place_of(const Input& input, const std::string& file) {
  return fmt::format("{} (input '{}')", file, input.name);
}

}  // namespace

Inputs gather_inputs(const Graph& graph, const Assignments& files, const Assignments& dims) {
  Inputs inputs{.files = resolve("--input", files, names_of(graph.inputs))};
  DimSolver solver = solver_for(graph, dims);
  std::map<std::size_t, HostTensor> given;
  for (const auto& entry : inputs.files) {
    const Input& input = graph.inputs[entry.first];
    const std::string& file = entry.second;
    given[entry.first] =
        at_place(place_of(input, file), [&] { return read_input(graph, input, file); });
    learn_dims(solver, graph, input, given[entry.first], file);
  }
  inputs.dims = solver.solve_or_opt();
  check_requirements(graph, inputs.dims);
  for (const auto& entry : inputs.files) {
    const Input& input = graph.inputs[entry.first];
    at_place(place_of(input, entry.second),
             [&] { check_fits(given[entry.first], evaluate(input.strides, inputs.dims)); });
  }

  if (given.size() < graph.inputs.size()) {
    inputs.tensors = reference::generate_inputs(graph, inputs.dims);
  }
  inputs.tensors.resize(graph.inputs.size());
  for (auto& [index, tensor] : given) inputs.tensors[index] = std::move(tensor);
  return inputs;
}

}  // namespace ks::cli
