#include "runtime/user/test_data.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>
#include <stdexcept>

#include "codegen/descriptor/json.h"
#include "runtime/files/npy.h"
#include "runtime/program/call_checks.h"
#include "runtime/program/dim_solver.h"
#include "runtime/user/includes.h"

namespace ks {
namespace {

HostTensor read_fitting(const KernelSnapshot& snapshot, const std::string& place,
                        const std::string& path, const Node& node, DimSolver& solver) try {
  const auto found = snapshot.files.find(normal_path(path));
  if (found == snapshot.files.end()) throw std::invalid_argument("the snapshot lacks it");
  std::istringstream stream(found->second);
  HostTensor tensor = read_npy(stream, node.dtype, std::ssize(found->second));
  if (tensor.shape.size() != node.shape.size()) {
    throw std::invalid_argument(fmt::format("has the shape [{}], and must have {} axes",
                                            fmt::join(tensor.shape, ", "), node.shape.size()));
  }
  for (std::size_t axis = 0; axis < node.shape.size(); ++axis)
    solver.equate(node.shape[axis], tensor.shape[axis], fmt::format("axis {} of {}", axis, path));
  return tensor;
} catch (const std::invalid_argument& error) {
  throw std::invalid_argument(fmt::format("{}: {}: {}", place, path, error.what()));
}

}  // namespace

void read_test_data(const Graph& graph, const KernelSnapshot& snapshot, UserKernel& kernel) {
  const KernelFile& file = kernel.file;
  if (file.inputs.empty() && file.answers.empty()) return;
  DimSolver solver(graph.dims);
  const auto read = [&](const char* key, const std::map<std::string, std::string>& files,
                        const auto& port) -> std::optional<HostTensor> {
    const auto path = files.find(port.name);
    if (path == files.end()) return std::nullopt;
    return read_fitting(snapshot, descriptor::member_path(key, port.name), path->second,
                        graph[port.node], solver);
  };

  auto tensor = kernel.tensors.begin();
  for (const Input& input : graph.inputs) {
    if (!input.values.empty()) continue;
    tensor->input = read("inputs", file.inputs, input);
    if (!tensor->input && !file.answers.empty()) {
      throw std::invalid_argument(fmt::format(
          "inputs: answers need a file for every input, and '{}' has none", input.name));
    }
    if (tensor->is_written) tensor->answer = read("answers", file.answers, input);
    ++tensor;
  }
  for (const Output& output : graph.outputs)
    tensor++->answer = read("answers", file.answers, output);

  kernel.data_dims = solver.solve_or_opt();
  check_requirements(graph, *kernel.data_dims);
}

}  // namespace ks
