#include "support/harness.h"

#include <algorithm>
#include <random>
#include <stdexcept>
#include <utility>

#include "codegen/descriptor/descriptor.h"
#include "codegen/ir/hash.h"
#include "codegen/reference/blindness.h"
#include "codegen/reference/inputs.h"
#include "codegen/reference/interpreter.h"
#include "support/guarded_tensor.h"
#include "support/host_symbols.h"

namespace ks::test {
namespace {

using Access = GuardedTensor::Access;

constexpr int kMostConfigDraws = 200;

ProgramOptions with_store(ProgramOptions options) {
  if (!options.store) {
    options.store = private_store();
    options.frozen = true;
  }
  return options;
}

Constants none_for(const std::string& descriptor) {
  if (constants_of(parse_descriptor(descriptor)).empty()) return {};
  return NoConstants();
}

// Kernels read it where it is, between its guards.
ConstantValue in_place(const std::string& name, const TensorView& view) {
  return {.name = name,
          .data = view.data,
          .dtype = view.dtype,
          .shape = {view.shape.begin(), view.shape.end()},
          .strides = {view.strides.begin(), view.strides.end()},
          .place = ConstantValue::Place::Device,
          .owner = std::make_shared<int>()};
}

struct Result {
  std::string name;
  NodeId node;
};

std::vector<Result> results_of(const Graph& graph) {
  std::vector<Result> results;
  for (const Output& output : graph.outputs) results.push_back({output.name, output.node});
  for (const Input& input : graph.inputs) {
    if (input.updated != kNoNode) results.push_back({input.name, input.updated});
  }
  return results;
}

std::optional<std::string> blindness_of(const Graph& graph,
                                        const std::vector<reference::Estimate>& expected) {
  const std::vector<Result> results = results_of(graph);
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (const auto why = reference::blindness(graph, results[k].node, expected[k])) {
      return "of '" + results[k].name + "', " + *why;
    }
  }
  return std::nullopt;
}

}  // namespace

Harness::Harness(std::string descriptor, const std::string& device, ProgramOptions options)
    : descriptor_(std::move(descriptor)),
      device_(shared_device(device)),
      options_(with_store(std::move(options))),
      program_(descriptor_, device_, options_, none_for(descriptor_)) {}

DimValues Harness::dims_of(const Trial& trial) const {
  const std::vector<Dim>& dims = program_.graph().dims;
  DimValues values = program_.graph().opt_dims();
  for (const auto& setting : trial.dims) {
    const auto dim = std::find_if(dims.begin(), dims.end(),
                                  [&](const Dim& each) { return each.name == setting.first; });
    if (dim == dims.end()) throw std::logic_error("there is no dim " + setting.first);
    values[dim - dims.begin()] = setting.second;
  }
  return values;
}

std::vector<HostTensor> Harness::inputs_of(const Trial& trial) const {
  const Graph& graph = program_.graph();
  const DimValues dims = dims_of(trial);
  std::vector<HostTensor> inputs = trial.inputs;
  if (inputs.empty()) {
    inputs = reference::generate_inputs(graph, dims, {trial.seed, trial.special_values});
  }
  if (trial.non_finite) reference::add_non_finite_values(graph, dims, inputs, trial.seed);
  return inputs;
}

std::vector<HostTensor> Harness::run(const Trial& trial) const {
  const Graph& graph = program_.graph();
  const DimValues dims = dims_of(trial);
  const std::vector<HostTensor> values = inputs_of(trial);
  const auto place = [&](Device& device, NodeId node, const Strides& strides, int lanes,
                         Access access) {
    return GuardedTensor(device, graph[node].dtype, evaluate(graph[node].shape, dims),
                         evaluate(strides, dims), trial.offset * lanes, access);
  };

  std::vector<GuardedTensor> tensors;
  for (const Input& input : graph.inputs) {
    const HostTensor& value = values.at(tensors.size());
    Device& home = input.values.empty() ? program_.device() : *shared_device("cpu");
    tensors.push_back(place(home, input.node, input.strides, input.lanes,
                            input.updated == kNoNode ? Access::Read : Access::ReadWrite));
    tensors.back().write(value);
  }
  for (const Output& output : graph.outputs) {
    tensors.push_back(place(program_.device(), output.node, output.strides, 1, Access::ReadWrite));
  }

  std::vector<TensorView> views;
  for (const GuardedTensor& tensor : tensors) views.push_back(tensor.view());
  std::vector<NamedDim> named;
  for (const Dim& dim : graph.dims) named.push_back({dim.name, dims[named.size()]});
  const std::size_t inputs = graph.inputs.size();
  const std::size_t arguments = arguments_of(graph).size();
  ConstantValues constants;
  for (std::size_t k = arguments; k < inputs; ++k)
    constants.push_back(in_place(graph.inputs[k].name, views[k]));
  std::optional<Program> bound;
  if (!constants.empty()) bound.emplace(descriptor_, device_, options_, constants);
  const Program& program = bound ? *bound : program_;
  program.run({std::span(views).first(arguments), std::span(views).subspan(inputs), named});
  program.synchronize();

  std::vector<HostTensor> results;
  for (const Output& output : graph.outputs) {
    results.push_back(tensors[inputs + results.size()].read(output.name));
  }
  for (std::size_t k = 0; k < inputs; ++k) {
    HostTensor after = tensors[k].read(graph.inputs[k].name);
    if (graph.inputs[k].updated != kNoNode) results.push_back(std::move(after));
  }
  return results;
}

std::vector<reference::Estimate> Harness::expect(const Trial& trial) const {
  const Graph& graph = program_.graph();
  std::vector<NodeId> wanted;
  for (const Result& result : results_of(graph)) wanted.push_back(result.node);
  return reference::interpret(graph, dims_of(trial),
                              reference::bind_inputs(graph, inputs_of(trial)), wanted);
}

testing::AssertionResult Harness::check(Trial trial) const {
  const Graph& graph = program_.graph();
  try {
    for (const StepReport& step : program_.report(dims_of(trial))) {
      if (program_.device().target().is_cuda()) break;
      if (const auto needed = symbols_needed_from_host(*step.binary); !needed.empty()) {
        return testing::AssertionFailure() << "a kernel needs its host to have " << needed.front();
      }
    }
    if (!trial.inputs.empty() || trial.special_values || trial.non_finite ||
        trial.may_compare_little) {
      return compare(trial, expect(trial));
    }
    testing::AssertionResult failure = testing::AssertionFailure();
    for (const auto& reals : reference::kRealRanges) {
      trial.inputs =
          reference::generate_inputs(graph, dims_of(trial), {.seed = trial.seed, .reals = reals});
      const std::vector<reference::Estimate> expected = expect(trial);
      const std::optional<std::string> why = blindness_of(graph, expected);
      if (!why) return compare(trial, expected);
      failure << *why << '\n';
    }
    return failure;
  } catch (const std::exception& error) {
    return testing::AssertionFailure() << error.what();
  }
}

testing::AssertionResult Harness::compare(const Trial& trial,
                                          const std::vector<reference::Estimate>& expected) const {
  const std::vector<HostTensor> got = run(trial);
  const std::vector<Result> results = results_of(program_.graph());
  for (std::size_t k = 0; k < results.size(); ++k) {
    if (const auto wrong = reference::mismatch(got[k], expected[k])) {
      return testing::AssertionFailure() << "'" << results[k].name << "' " << *wrong;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult matches_reference(std::string descriptor, const std::string& device,
                                           Trial trial, ProgramOptions options) {
  try {
    return Harness(std::move(descriptor), device, std::move(options)).check(std::move(trial));
  } catch (const std::exception& error) {
    return testing::AssertionFailure() << error.what();
  }
}

testing::AssertionResult same_values(const HostTensor& got, const HostTensor& expected) {
  if (const auto wrong = reference::mismatch(got, {expected, {}})) {
    return testing::AssertionFailure() << *wrong;
  }
  return testing::AssertionSuccess();
}

ProgramOptions forcing(Config settings) {
  return {.force = [settings = std::move(settings)](std::size_t, const Problem& problem,
                                                    Config config) {
    const auto schedule = settings.find(kSchedule);
    for (const Config& each :
         schedule == settings.end() ? std::vector<Config>() : default_configs(problem)) {
      if (std::ranges::count(each, *schedule) != 0) config = each;
    }
    for (const auto& [name, value] : settings) {
      if (config.contains(name)) config[name] = value;
    }
    return std::optional(config);
  }};
}

ProgramOptions random_configs(std::uint64_t seed) {
  return {.force = [seed](std::size_t step, const Problem& problem,
                          const Config&) -> std::optional<Config> {
    std::mt19937_64 random(mix(seed, step));
    // Half are for the default schedule, and half for any.
    const std::vector<SearchSpace> spaces = search_spaces(problem);
    const SearchSpace& space = spaces[seed % 2 == 0 ? 0 : seed / 2 % spaces.size()];
    for (int draw = 0; draw < kMostConfigDraws; ++draw) {
      Config config;
      for (const Parameter& parameter : space) {
        config[parameter.name] = parameter.values[random() % parameter.values.size()];
      }
      if (objection_to(problem, config).empty()) return config;
    }
    return std::nullopt;
  }};
}

}  // namespace ks::test
