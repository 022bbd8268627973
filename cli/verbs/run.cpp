#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <list>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/explain/explanation.h"
#include "cli/io/files.h"
#include "cli/io/tensor_file.h"
#include "cli/text/terminal.h"
#include "cli/text/units.h"
#include "cli/verbs/check.h"
#include "cli/verbs/report.h"
#include "codegen/descriptor/descriptor.h"
#include "codegen/user/user_kernel.h"
#include "runtime/bundle/export_folder.h"
#include "runtime/bundle/format.h"
#include "runtime/files/npy.h"
#include "runtime/program/staging.h"
#include "runtime/support/system.h"
#include "tuner/check_config.h"

namespace ks::cli {
namespace {

// An output, or an input that the program updates.
struct Result {
  std::string name;
  bool is_input = false;
  std::string file;  // Where it goes, if anywhere.
  HostTensor tensor;
  Verdict verdict;
};

struct Outcome {
  Inputs inputs;
  std::vector<Result> results;
  DeviceInfo device;
  ProgramCounters counters;
  double start_seconds = 0;
  bool checked = false;
  reference::NodeValues answers;    // From the files of a user's kernel.
  std::optional<bool> is_fallback;  // Set if there is a user's kernel, for any target.
  std::string why_fallback = "your kernel is for another target";
  std::optional<std::string> fault;  // How a user's kernel fails the tuner's checks.

  bool is_right() const {
    return !fault && std::ranges::none_of(results, [](const Result& r) {
      return r.verdict.mismatch || r.verdict.inconclusive;
    });
  }
};

bool is_bundle(const std::string& path) {
  if (path.ends_with(".ksb") || is_file(path + "/" + kExportedBundle)) return true;
  std::string start(bundle_format::kHeaderBytes, '\0');
  // What is read from a pipe would be lost.
  if (is_file(path)) std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return bundle_format::has_magic(start);
}

struct Shipped {
  Bundle bundle;
  std::optional<std::string> weights;  // Of an export.
};

// Only generating inputs and checking results need the ops, which are in the bundle's descriptor.
Descriptor descriptor_in(const Shipped& shipped, const RunArguments& arguments) {
  const Graph& tensors = shipped.bundle.graph;
  const auto files = resolve("--input", arguments.inputs, names_of(tensors.inputs));
  const std::size_t needed = shipped.weights ? arguments_of(tensors).size() : tensors.inputs.size();
  if (!arguments.check && std::distance(files.begin(), files.lower_bound(needed)) ==
                              static_cast<std::ptrdiff_t>(needed)) {
    return {arguments.file, shipped.bundle.descriptor, tensors};
  }
  return at_place(arguments.file + ": its descriptor", [&] {
    Graph graph = parse_descriptor(shipped.bundle.descriptor);
    if (names_of(graph.outputs) != names_of(tensors.outputs)) {
      throw std::invalid_argument("it has other outputs than the bundle");
    }
    if (names_of(graph.inputs) != names_of(tensors.inputs)) {
      throw std::invalid_argument("it has other inputs than the bundle");
    }
    for (std::size_t k = 0; k < graph.inputs.size(); ++k)
      graph.inputs[k].constant = tensors.inputs[k].constant;
    return Descriptor{arguments.file, shipped.bundle.descriptor, std::move(graph)};
  });
}

// An export's weights are read only for a check. Otherwise they leave `graph`, and are mapped.
Assignments input_files(const RunArguments& arguments, const std::string& weights, Graph& graph) {
  std::set<std::string> given;
  for (const auto& [index, file] : resolve("--input", arguments.inputs, names_of(graph.inputs))) {
    given.insert(graph.inputs[index].name);
  }
  const auto is_exported = [&](const Input& input) {
    return input.constant && !given.contains(input.name);
  };
  if (!arguments.check) std::erase_if(graph.inputs, is_exported);
  Assignments files = arguments.inputs;
  for (const Input& input : graph.inputs) {
    if (is_exported(input)) files.push_back(input.name + "=" + weights);
  }
  return files;
}

std::vector<Result> plan_results(const Graph& graph, const Assignments& files) {
  std::vector<Result> results;
  for (const Output& output : graph.outputs) results.push_back({output.name});
  for (const Input& input : graph.inputs) {
    if (input.updated != kNoNode) results.push_back({input.name, true});
  }
  for (const auto& [index, file] : resolve("--output", files, names_of(results))) {
    const auto is_the_same =
        [place = std::filesystem::absolute(file).lexically_normal()](const Result& other) {
          return !other.file.empty() &&
                 std::filesystem::absolute(other.file).lexically_normal() == place;
        };
    if (std::ranges::any_of(results, is_the_same)) {
      throw std::invalid_argument(fmt::format("--output: {} is given for two results", file));
    }
    // It may be the checkpoint that the inputs came from.
    if (names_a_checkpoint(file)) {
      throw std::invalid_argument(
          fmt::format("--output: {} names a checkpoint, and only .npy is written", file));
    }
    results[index].file = file;
  }
  return results;
}

// Returns whether the user's kernel for this target has any.
bool take_test_data(const Descriptor& descriptor, const Target& target, Outcome& outcome) {
  if (descriptor.kernels.empty()) return false;
  const Pipeline pipeline = descriptor.translate(target).pipeline;
  const UserKernel* const kernel = user_kernel_of(pipeline);
  if (!kernel || !kernel->data_dims) return false;
  outcome.inputs = inputs_of(*kernel, descriptor.graph);
  const Step& step = *std::ranges::find(pipeline.steps, Step::Role::User, &Step::role);
  for (std::size_t i = 0; i < step.bindings.size(); ++i) {
    if (const auto& answer = kernel->tensors[i].answer)
      outcome.answers[step.bindings[i].after] = *answer;
  }
  return true;
}

// A check of a user's kernel begins in another process, since a faulty one could corrupt this one.
// One that tuning has refused is checked again, or generated code would pass in its name.
void examine_user_step(const Program& program, Store* store, Outcome& outcome) {
  const std::vector<Step>& steps = program.pipeline().steps;
  const std::size_t k = std::ranges::find(steps, Step::Role::User, &Step::role) - steps.begin();
  if (k == steps.size()) return;
  const DimValues& dims = outcome.inputs.dims;
  const StepReport report = program.report(dims)[k];
  const bool declines = report.rendered.launches.empty();
  const bool is_guarded = report.source == ConfigSource::General;
  outcome.is_fallback = declines;
  if (!store) {  // A bundle has no source, and keeps no words for its guards.
    outcome.why_fallback = declines && !is_guarded
                               ? "the bundle has no kernel of yours for this device"
                               : "this call fails your kernel's guards";
    return;
  }
  const Problem problem{*steps[k].kernel, program.device().target(), dims};
  outcome.why_fallback =
      declines ? why_fallback(problem, report) : "the tensors are not aligned as your kernel asks";
  if (outcome.checked && !is_guarded)
    outcome.fault = check_config(program, k, report.config, dims, *store);
}

void compute(const CommonOptions& common, const std::shared_ptr<Device>& device,
             const Descriptor& descriptor, const std::optional<Shipped>& shipped,
             Outcome& outcome) {
  const ProgramOptions options{.store = shipped ? nullptr : Store::open(common.db),
                               .kernels = descriptor.kernels};
  const auto program_for = [&](const Inputs& inputs) {
    ConstantValues constants = constants_among(descriptor.graph, inputs.tensors);
    if (!shipped) return Program(descriptor.text, device, options, constants);
    if (shipped->weights) map_weights(*shipped->weights, shipped->bundle.graph, constants);
    return at_place(descriptor.path,
                    [&] { return load_bundle(shipped->bundle, device, constants); });
  };
  const auto start = std::chrono::steady_clock::now();
  const Program program = program_for(outcome.inputs);
  outcome.start_seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

  outcome.device = device->info();
  if (!descriptor.kernels.empty()) outcome.is_fallback = true;
  examine_user_step(program, options.store.get(), outcome);
  if (outcome.fault) {
    outcome.counters = program.counters();
    outcome.is_fallback.reset();
    outcome.results.clear();
    return;
  }

  std::vector<HostTensor> tensors = run_once(program, outcome.inputs);
  outcome.counters = program.counters();
  if (outcome.counters.fallbacks > 0) outcome.is_fallback = true;
  std::vector<Verdict> verdicts(tensors.size());
  const Run run_again = [&](const Inputs& inputs) {
    return constants_of(program.graph()).empty() ? run_once(program, inputs)
                                                 : run_once(program_for(inputs), inputs);
  };
  const Run run_default = [&](const Inputs& inputs) {
    ProgramOptions untuned = options;
    untuned.frozen = true;
    untuned.force = [](std::size_t, const Problem& problem, const Config&) {
      return default_config(problem);
    };
    return run_once(Program(descriptor.text, device, untuned,
                            constants_among(descriptor.graph, inputs.tensors)),
                    inputs);
  };
  if (outcome.checked) {
    const Specification specification{descriptor.graph, program.pipeline(), outcome.answers,
                                      shipped ? nullptr : run_default};
    verdicts = check_results(specification, run_again, outcome.inputs, tensors);
  }
  for (std::size_t k = 0; k < outcome.results.size(); ++k) {
    outcome.results[k].tensor = std::move(tensors.at(k));
    outcome.results[k].verdict = std::move(verdicts.at(k));
  }
}

// No file is replaced until all have been written.
void save(const std::vector<Result>& results) {
  std::list<OutputFile> files;
  for (const Result& result : results) {
    if (result.file.empty()) continue;
    write_npy(result.tensor, std::bind_front(&OutputFile::write, &files.emplace_back(result.file)));
  }
  for (OutputFile& file : files) file.commit();
}

Json to_json(const Descriptor& descriptor, const Outcome& outcome) {
  Json outputs = Json::array();
  for (const Result& result : outcome.results) {
    Json& output = outputs.emplace_back(Json{{"name", result.name},
                                             {"dtype", name_of(result.tensor.dtype)},
                                             {"shape", result.tensor.shape}});
    if (!result.file.empty()) output["file"] = result.file;
    if (result.verdict.mismatch) output["mismatch"] = *result.verdict.mismatch;
    if (result.verdict.inconclusive) output["inconclusive"] = *result.verdict.inconclusive;
  }
  Json json = {{"name", descriptor.name()},
               {"device", outcome.device.name},
               {"dims", dims_json(descriptor.graph, outcome.inputs.dims)},
               {"kernels", outcome.counters.kernels},
               {"compiles", outcome.counters.compiles},
               {"cache_hits", outcome.counters.cache_hits},
               {"tuned", outcome.counters.tuned},
               {"start_seconds", outcome.start_seconds},
               {"outputs", outputs}};
  if (outcome.is_fallback) json["fallback"] = *outcome.is_fallback;
  if (outcome.fault) json["fault"] = *outcome.fault;
  if (outcome.checked) json["check"] = outcome.is_right() ? "passed" : "failed";
  return json;
}

void print(const Descriptor& descriptor, const Outcome& outcome) {
  print_line(headline(descriptor, outcome.device, outcome.inputs.dims), Style::Bold);
  Table table("<<<<");
  for (std::size_t k = 0; k < outcome.inputs.tensors.size(); ++k) {
    const HostTensor& tensor = outcome.inputs.tensors[k];
    const auto file = outcome.inputs.files.find(k);
    table.add({descriptor.graph.inputs[k].constant ? "constant" : "input",
               descriptor.graph.inputs[k].name, describe_tensor(tensor.dtype, tensor.shape),
               file == outcome.inputs.files.end() ? "generated" : "from " + file->second});
  }
  for (const Result& result : outcome.results) {
    table.add({result.is_input ? "updated" : "output", result.name,
               describe_tensor(result.tensor.dtype, result.tensor.shape),
               result.file.empty() ? "" : "to " + result.file});
  }
  table.print();

  const ProgramCounters& counters = outcome.counters;
  print_line(fmt::format(
      "{}, {} tuned. Ready in {}, with {} and {}.", format_count(counters.kernels, "kernel"),
      counters.tuned, format_seconds(outcome.start_seconds),
      format_count(counters.compiles, "compile"), format_count(counters.cache_hits, "cache hit")));
  if (outcome.is_fallback.value_or(false))
    print_line(fmt::format("Generated code ran, since {}.", outcome.why_fallback));
  if (outcome.fault)
    print_line("Your kernel fails the check. " + *outcome.fault, Style::Bad, stderr);
  if (outcome.checked && outcome.is_right()) {
    print_line("The results match the reference.", Style::Good);
  }
  for (const Result& result : outcome.results) {
    if (const auto& how = result.verdict.mismatch) {
      print_line(fmt::format("'{}' differs from the reference: {}", result.name, *how), Style::Bad,
                 stderr);
    } else if (const auto& why = result.verdict.inconclusive) {
      print_line(fmt::format("'{}' cannot be checked on these inputs: {}. Give other inputs, or a "
                             "\"range\" for those that are generated.",
                             result.name, *why),
                 Style::Bad, stderr);
    }
  }
}

}  // namespace

bool run(const CommonOptions& common, const RunArguments& arguments) {
  std::optional<Shipped> shipped;
  if (is_bundle(arguments.file)) {
    if (!arguments.kernels.empty())
      throw std::invalid_argument("--kernel: a bundle holds its kernels, so give this to `export`");
    const BundleFiles files = files_at(arguments.file);
    shipped = {read_bundle(files.bundle), files.weights};
  }
  Descriptor descriptor = shipped ? descriptor_in(*shipped, arguments)
                                  : Descriptor::load(arguments.file, arguments.kernels);
  Outcome outcome{.checked = arguments.check};
  outcome.results = plan_results(descriptor.graph, arguments.outputs);
  const Assignments files = shipped && shipped->weights
                                ? input_files(arguments, *shipped->weights, descriptor.graph)
                                : arguments.inputs;
  const std::shared_ptr<Device> device = open_device(common.device);
  descriptor.warn_if_no_kernel_for(device->info());
  if (!files.empty() || !arguments.dims.empty() ||
      !take_test_data(descriptor, device->target(), outcome))
    outcome.inputs = gather_inputs(descriptor, files, arguments.dims);

  compute(common, device, descriptor, shipped, outcome);
  save(outcome.results);

  common.json ? print_json(to_json(descriptor, outcome)) : print(descriptor, outcome);
  return outcome.is_right();
}

}  // namespace ks::cli
