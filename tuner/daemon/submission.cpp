#include "tuner/daemon/submission.h"

#include <fmt/core.h>

#include <charconv>
#include <map>

#include "codegen/descriptor/descriptor.h"
#include "runtime/program/dim_solver.h"
#include "runtime/program/kernel_use.h"
#include "runtime/program/tuning_key.h"
#include "runtime/program/winner_checks.h"
#include "runtime/user/translation.h"

namespace ks {
namespace {

constexpr std::string_view kDimPrefix = "dim.";

template <typename Number>
Number parse_number(const std::string& name, const std::string& text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw std::invalid_argument(fmt::format("{}: '{}' is not a number", name, text));
  }
  return number;
}

struct Settings {
  std::string device;
  std::optional<double> budget_seconds;
  DimValues dims;
};

Settings read_settings(const Graph& graph, const Query& query) {
  Settings settings;
  DimSolver solver(graph.dims);
  for (const auto& [name, value] : query) {
    if (name == "device") {
      settings.device = value;
    } else if (name == "budget") {
      const auto seconds = parse_number<double>(name, value);
      if (!(seconds > 0) || seconds > kLongestSubmittedBudget) {
        throw std::invalid_argument(fmt::format("budget: it must be above 0 and at most {} seconds",
                                                kLongestSubmittedBudget));
      }
      settings.budget_seconds = seconds;
    } else if (name.starts_with(kDimPrefix)) {
      solver.set(name.substr(kDimPrefix.size()), parse_number<std::int64_t>(name, value));
    } else {
      throw std::invalid_argument(
          fmt::format("unknown parameter '{}': they are device, budget and dim.NAME", name));
    }
  }
  settings.dims = dims_to_tune_at(graph, solver.solve_or_opt());
  return settings;
}

// Every node counts, since the reference works out even those that no kernel stores.
void check_sizes(const Graph& graph, const DimValues& dims) {
  const auto check = [&](const Expr& size, const std::string& place) {
    if (const std::int64_t elements = size.evaluate(dims); elements > kMostSubmittedElements) {
      throw Refusal(413, fmt::format("{} spans {} elements, and a tensor may span at most {}",
                                     place, elements, kMostSubmittedElements));
    }
  };
  for (const Input& input : graph.inputs) {
    check(storage_size(graph[input.node].shape, input.strides), "input '" + input.name + "'");
  }
  for (const Output& output : graph.outputs) {
    check(storage_size(graph[output.node].shape, output.strides), "output '" + output.name + "'");
  }
  for (const Node& node : graph.nodes) {
    check(element_count(node.shape),
          node.origin < 0 ? "an input" : graph.origins[node.origin].path);
  }
}

}  // namespace

Submission submit_package(TuningService& service, const Package& package, const Query& query) {
  const Graph graph = parse_descriptor(package.descriptor);
  Settings settings = read_settings(graph, query);
  check_sizes(graph, settings.dims);
  Submission submission{.device = service.devices().find(settings.device), .name = graph.name};
  const Translation translation =
      translate(package.descriptor, package.kernels, submission.device.target);
  const Pipeline& pipeline = translation.pipeline;
  settings.dims = dims_to_check_at(translation, settings.dims);

  const auto text = std::make_shared<const std::string>(pack(package.descriptor, package.kernels));
  std::map<TuningKey, std::size_t> places;
  std::vector<Job> jobs;
  for (int number = 0; number < std::ssize(pipeline.steps); ++number) {
    const Step& step = pipeline.steps[number];
    if (!is_for_tuning(step)) continue;
    const TuningKey key = tuning_key(step, settings.dims, submission.device);
    const auto [place, is_new] = places.try_emplace(key, places.size());
    if (is_new) submission.kernels.push_back({key});
    submission.kernels[place->second].steps.push_back(number);
    if (!is_new) continue;

    const std::optional<Winner> winner = service.store().find_winner(key);
    if (winner && !is_obsolete(*winner, graph, step, submission.device.target)) continue;
    jobs.push_back({.key = key,
                    .descriptor = text,
                    .dims = settings.dims,
                    .device = submission.device.name,
                    .label = graph.name,
                    .obsolete = winner ? std::optional(winner->config) : std::nullopt});
  }

  ProgramUsage usage = usage_of(package.descriptor, pipeline);
  for (const auto& [key, steps] : submission.kernels) {
    usage.uses.push_back(use_of(graph, pipeline, pipeline.steps[steps.front()], steps.size(),
                                settings.dims, submission.device));
    usage.uses.back().is_submitted = true;
  }

  std::optional<double> each = settings.budget_seconds;
  if (each && !jobs.empty()) *each /= static_cast<double>(jobs.size());
  if (!service.submit(jobs, usage, each, kLongestQueue)) {
    throw Refusal(429, fmt::format("the queue may hold at most {} jobs", kLongestQueue));
  }
  return submission;
}

}  // namespace ks
