#include "runtime/user/fit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "codegen/descriptor/json.h"
#include "codegen/descriptor/spelling.h"
#include "codegen/user/user_launch.h"
#include "runtime/support/digest.h"
#include "runtime/user/flatten.h"
#include "runtime/user/package.h"
#include "runtime/user/test_data.h"

namespace ks {
namespace {

using UserTensor = UserKernel::Tensor;

[[noreturn]] void refuse_at(const std::string& place, const std::string& cause) {
  throw std::invalid_argument(fmt::format("{}: {}", place, cause));
}

// Room for fused multiply-adds, another order of summation, and another library's math functions.
Tolerance default_tolerance(DType dtype) {
  if (dtype == DType::Float64) return {1e-12};
  if (dtype == DType::Float32) return {2e-5};
  const bool is_half = dtype == DType::Float16 || dtype == DType::BFloat16;
  return {is_half ? std::ldexp(1.0, 2 - info(dtype).precision) : 0};
}

std::vector<UserTensor> tensors_of(const Graph& graph) {
  std::vector<UserTensor> tensors;
  const auto add = [&](const auto& port, NodeId result) {
    const DType dtype = graph[port.node].dtype;
    tensors.push_back({.name = port.name,
                       .dtype = dtype,
                       .is_written = result != kNoNode,
                       .is_declared = result != kNoNode && graph.is_declared(result),
                       .tolerance = default_tolerance(dtype)});
  };
  for (const Input& input : graph.inputs) {
    if (input.values.empty()) add(input, input.updated);
  }
  for (const Output& output : graph.outputs) add(output, output.node);
  return tensors;
}

UserTensor& tensor_named(UserKernel& kernel, const std::string& name, const std::string& place) {
  if (const int binding = kernel.binding_of(name); binding >= 0) return kernel.tensors[binding];
  if (std::ranges::count(kernel.dims, name, &Dim::name) > 0 || kernel.file.defaults.contains(name))
    refuse_at(place, fmt::format("a number needs a type, as in {{\"int32\": \"{}\"}}", name));
  std::vector<std::string_view> names;
  for (const UserTensor& tensor : kernel.tensors) names.push_back(tensor.name);
  refuse_at(place, descriptor::unknown_name("input or output", name, names));
}

UserTensor& result_named(UserKernel& kernel, const std::string& name, const std::string& place) {
  UserTensor& tensor = tensor_named(kernel, name, place);
  if (!tensor.is_written) refuse_at(place, descriptor::quote(name) + " is only read");
  return tensor;
}

void check_arguments(UserKernel& kernel) {
  using Kind = KernelFile::Argument::Kind;
  const auto& arguments = kernel.file.arguments;
  std::set<const UserTensor*> passed;
  for (const auto& [kind, value, dtype, literal] : arguments) {
    if (kind == Kind::Tensor) passed.insert(&tensor_named(kernel, value.text, value.place));
  }
  for (const UserTensor& tensor : kernel.tensors) {
    if (!tensor.is_written || passed.contains(&tensor)) continue;
    refuse_at("arguments", descriptor::quote(tensor.name) + " is missing, and must be written");
  }
  if (std::ranges::none_of(kernel.tensors, &UserTensor::is_written))
    refuse_at("arguments", "the descriptor has nothing for a kernel to write");
  if (std::ranges::count(arguments, Kind::Scratch, &KernelFile::Argument::kind) > 1)
    refuse_at("arguments", "there may be only one of scratch memory");
}

void apply_tensor_keys(const Graph& graph, UserKernel& kernel) {
  using descriptor::member_path;
  const KernelFile& file = kernel.file;
  for (const auto& [name, formula] : file.alignments) tensor_named(kernel, name, formula.place);
  for (const auto& [name, tolerance] : file.tolerances)
    result_named(kernel, name, member_path("tolerances", name)).tolerance = tolerance;
  for (const auto& [name, path] : file.answers)
    result_named(kernel, name, member_path("answers", name));
  for (const auto& [name, path] : file.inputs) {
    tensor_named(kernel, name, member_path("inputs", name));
    if (std::ranges::count(graph.inputs, name, &Input::name) == 0)
      refuse_at(member_path("inputs", name), "this is an output: its file goes under \"answers\"");
  }
  for (const std::string& name : file.zeroed) {
    result_named(kernel, name, "zeroed").is_zeroed = true;
    if (std::ranges::count(graph.outputs, name, &Output::name) == 0)
      refuse_at("zeroed", descriptor::quote(name) + " is an input");
  }
}

void check_formulas(const Graph& graph, const UserKernel& kernel) {
  const KernelFile& file = kernel.file;
  for (const Dim& dim : graph.dims) {
    if (file.defaults.contains(dim.name))
      refuse_at(descriptor::member_path("parameters", dim.name), "this already names a dim");
  }
  for (const Formula* formula : file.formulas()) parameters_in(*formula, kernel);

  const UserLaunch launch =
      launch_of(kernel, file.defaults, kRoomiestGpu, kernel.sizes, graph.opt_dims());
  for (const auto& [must_be_zero, message] : launch.conditions) {
    if (const Range range = must_be_zero.range(); range.min <= 0 && range.max >= 0) continue;
    if (file.defaults.empty()) throw std::invalid_argument(message);
    throw std::invalid_argument(
        fmt::format("{} for the default config, which has each parameter's first value: {}",
                    message, to_string(file.defaults)));
  }
}

// A descriptor's name and its dims' bounds change no verdict on a config.
std::string signature_of(const KernelSnapshot& snapshot, const std::string& text,
                         const Graph& graph) {
  const descriptor::Json kernel_json = descriptor::parse_json(snapshot.text);
  std::string hash = digest({descriptor::Cursor(kernel_json).text()});
  for (const auto& [name, contents] : snapshot.files) hash = digest({hash, name, contents});
  const descriptor::Json json = descriptor::parse_json(text);
  for (const std::string_view key : {"inputs", "ops", "outputs"}) {
    const auto part = descriptor::Cursor(json).find(key);
    hash = digest({hash, part ? part->text() : ""});
  }
  for (const Dim& dim : graph.dims)
    hash = digest({hash, dim.name, dim.min == dim.max ? std::to_string(dim.min) : ""});
  return "user " + hash;
}

}  // namespace

UserKernel fit_kernel(const KernelSnapshot& snapshot, const std::string& descriptor,
                      const Graph& graph) try {
  UserKernel kernel{.path = snapshot.path,
                    .file = parse_kernel_file(snapshot.text),
                    .dims = graph.dims,
                    .tensors = tensors_of(graph)};
  for (const Dim& dim : graph.dims)
    kernel.sizes.push_back(Expr::dim(static_cast<int>(kernel.sizes.size()), {dim.min, dim.max}));
  check_arguments(kernel);
  apply_tensor_keys(graph, kernel);
  check_formulas(graph, kernel);
  read_test_data(graph, snapshot, kernel);

  kernel.code = std::make_shared<UserCode>(flatten(kernel.file, snapshot));
  kernel.signature = signature_of(snapshot, descriptor, graph);
  const KernelSnapshot alone{snapshot.path, snapshot.text, snapshot.files};
  kernel.package = std::make_shared<std::string>(pack(descriptor, {&alone, 1}));
  return kernel;
} catch (const std::invalid_argument& error) {
  throw std::invalid_argument(fmt::format("{}: {}", snapshot.path, error.what()));
}

}  // namespace ks
