#include "cli/verbs/tune.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/text/terminal.h"
#include "cli/text/units.h"
#include "cli/verbs/report.h"
#include "tuner/tune.h"

namespace ks::cli {
namespace {

struct Task {
  Descriptor descriptor;
  DimValues dims;
  TuneReport report;
};

double speedup(const KernelReport& kernel) {
  return kernel.best.seconds > 0 ? kernel.baseline.seconds / kernel.best.seconds : 1;
}

std::string describe_counts(const CandidateCounts& counts) {
  std::string text =
      fmt::format("{} of {} timed", counts.timed, format_count(counts.legal, "config"));
  if (counts.resumed > 0) text += fmt::format(", {} known from before", counts.resumed);
  if (counts.skipped > 0) text += fmt::format(", {} skipped", counts.skipped);
  if (counts.failed > 0) text += fmt::format(", {} failed", counts.failed);
  return text;
}

TuneReport search(const CommonOptions& common, const Task& task, double seconds, bool estimated) {
  const ProgressBar bar;
  bar.show(0, task.descriptor.name());
  const auto on_progress = [&](const TuneProgress& progress) {
    std::string status = task.descriptor.name();
    if (progress.kernels > 1)
      status += fmt::format(" {}/{}", progress.kernel + 1, progress.kernels);
    const KernelReport& kernel = progress.so_far;
    if (progress.waiting) {
      status += ": waiting for another search to free the device";
    } else if (kernel.best.seconds > 0) {
      status += fmt::format(": {} timed, best {} as {}", kernel.candidates.timed,
                            describe_time(kernel.best.seconds, estimated), kernel.best.vector_type);
    }
    bar.show(progress.fraction, status);
  };
  return ks::tune(task.descriptor.text, {.device = common.device,
                                         .store = common.db,
                                         .dims = task.dims,
                                         .budget_seconds = seconds,
                                         .on_progress = on_progress});
}

Json to_json(const TimedConfig& timed) {
  return {{"config", timed.config},
          {"vector_type", timed.vector_type},
          {"seconds", timed.seconds},
          {"spread_seconds", timed.spread}};
}

Json to_json(const Task& task) {
  Json kernels = Json::array();
  for (const KernelReport& kernel : task.report.kernels) {
    const CandidateCounts& counts = kernel.candidates;
    Json& json = kernels.emplace_back(Json{{"indices", kernel.steps},
                                           {"skeleton", kernel.skeleton},
                                           {"bytes_moved", kernel.bytes_moved},
                                           {"default", to_json(kernel.baseline)},
                                           {"best", to_json(kernel.best)},
                                           {"speedup", speedup(kernel)},
                                           {"candidates",
                                            {{"legal", counts.legal},
                                             {"timed", counts.timed},
                                             {"resumed", counts.resumed},
                                             {"skipped", counts.skipped},
                                             {"failed", counts.failed}}},
                                           {"failures", kernel.failures}});
    if (!kernel.error.empty()) json["error"] = kernel.error;
  }
  return {{"file", task.descriptor.path},
          {"name", task.descriptor.name()},
          {"dims", dims_json(task.descriptor.graph, task.dims)},
          {"elapsed_seconds", task.report.elapsed_seconds},
          {"kernels", kernels}};
}

void print_comparison(const KernelReport& kernel, bool estimated) {
  Table table("<>><<<");
  const auto add = [&](const char* label, const TimedConfig& timed, std::string verdict,
                       Style style) {
    if (timed.seconds <= 0) return;
    const double rate = static_cast<double>(kernel.bytes_moved) / timed.seconds;
    table.add({label, describe_time(timed.seconds, estimated),
               (estimated ? "~" : "") + format_bytes(rate) + "/s", timed.vector_type,
               to_string(timed.config), std::move(verdict)},
              style);
  };
  add("default", kernel.baseline, "", Style::Plain);
  add("best", kernel.best,
      kernel.best.config == kernel.baseline.config
          ? "(the default)"
          : fmt::format("{}{:.2f}× as fast", estimated ? "~" : "", speedup(kernel)),
      Style::Good);
  table.print();
}

void print(const Task& task, const DeviceInfo& device) {
  constexpr std::size_t kFailuresShown = 3;
  for (const KernelReport& kernel : task.report.kernels) {
    std::vector<std::string> indices;
    for (const int step : kernel.steps) indices.push_back(std::to_string(step));
    print_line(fmt::format("Kernel{} {} ({}, {} moved): {}", indices.size() > 1 ? "s" : "",
                           join(indices), kernel.skeleton,
                           format_bytes(static_cast<double>(kernel.bytes_moved)),
                           describe_counts(kernel.candidates)));
    print_comparison(kernel, device.estimated);
    for (std::size_t k = 0; k < std::min(kernel.failures.size(), kFailuresShown); ++k) {
      print_line("  failed: " + kernel.failures[k], Style::Faint);
    }
    if (!kernel.error.empty()) print_line("  not tuned: " + kernel.error, Style::Bad);
  }
  if (task.report.kernels.empty()) print_line("It has no kernel to tune.");
}

}  // namespace

bool tune(const CommonOptions& common, const TuneArguments& arguments) {
  const double budget = at_place("--budget", [&] { return parse_seconds(arguments.budget); });
  std::vector<Task> tasks;
  for (const std::string& file : arguments.files) {
    Task& task = tasks.emplace_back(Task{.descriptor = Descriptor::load(file)});
    task.dims = choose_dims(task.descriptor, arguments.dims);
  }
  const DeviceInfo device = open_device(common.device)->info();

  Json programs = Json::array();
  bool all_tuned = true;
  double spent = 0;
  for (std::size_t k = 0; k < tasks.size(); ++k) {
    Task& task = tasks[k];
    if (!common.json) print_line(headline(task.descriptor, device, task.dims), Style::Bold);
    // What one file leaves unspent goes to those after it.
    const double share = std::max(budget - spent, 1e-3) / static_cast<double>(tasks.size() - k);
    task.report = search(common, task, share, device.estimated);
    spent += task.report.elapsed_seconds;
    for (const KernelReport& kernel : task.report.kernels) all_tuned &= kernel.error.empty();
    common.json ? programs.push_back(to_json(task)) : print(task, device);
  }

  if (common.json) {
    print_json({{"device", device.name}, {"estimated", device.estimated}, {"programs", programs}});
  } else if (device.estimated) {
    print_line(kEstimateNote, Style::Faint);
  }
  return all_tuned;
}

}  // namespace ks::cli
