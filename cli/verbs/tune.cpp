#include "cli/verbs/tune.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/text/terminal.h"
#include "cli/text/units.h"
#include "cli/verbs/tune/kernels.h"
#include "cli/verbs/tune/pending.h"
#include "runtime/support/system.h"
#include "tuner/daemon/client.h"
#include "tuner/devices.h"
#include "tuner/measure/worker.h"
#include "tuner/queue/job_runner.h"

namespace ks::cli {
namespace {

struct Task {
  Descriptor descriptor;
  DimValues dims;
};

void check_usage(const TuneArguments& arguments) {
  if (!arguments.pending) {
    if (arguments.files.empty()) throw std::invalid_argument("FILE or --pending is required");
    if (arguments.retry) throw std::invalid_argument("--retry needs --pending");
    if (arguments.files.size() > 1 && !arguments.kernels.empty())
      throw std::invalid_argument("--kernel goes with one FILE");
  } else if (!arguments.kernels.empty()) {
    throw std::invalid_argument("--pending takes no --kernel, since each job holds its own");
  } else if (!arguments.files.empty() || !arguments.dims.empty() || !arguments.server.empty()) {
    throw std::invalid_argument("--pending takes no FILE, --dim or --server");
  }
}

double budget_seconds(const TuneArguments& arguments) {
  if (arguments.budget.empty()) {
    return arguments.pending ? kDefaultJobSeconds : TuneOptions().budget_seconds;
  }
  return at_place("--budget", [&] { return parse_seconds(arguments.budget); });
}

TuneReport search(const CommonOptions& common, const Task& task, const DeviceInfo& device,
                  const std::optional<DaemonClient>& server, double seconds) {
  const ProgressBar bar;
  bar.show(0, task.descriptor.name());
  const auto on_progress = [&](const TuneProgress& progress) {
    bar.show(progress.fraction,
             describe_progress(task.descriptor.name(), progress, device.estimated));
  };
  const TuneOptions options{.device = device.name,
                            .store = common.db,
                            .dims = task.dims,
                            .budget_seconds = seconds,
                            .on_progress = on_progress,
                            .kernels = task.descriptor.kernels};
  return server ? server->tune(task.descriptor.text, options)
                : ks::tune(task.descriptor.text, options);
}

Json to_json(const Task& task, const TuneReport& report) {
  Json kernels = Json::array();
  for (const KernelReport& kernel : report.kernels) kernels.push_back(kernel_json(kernel));
  return {{"file", task.descriptor.path},
          {"name", task.descriptor.name()},
          {"dims", dims_json(task.descriptor.graph, task.dims)},
          {"elapsed_seconds", report.elapsed_seconds},
          {"kernels", kernels}};
}

void print(const TuneReport& report) {
  for (const KernelReport& kernel : report.kernels) print_kernel(kernel, report.estimated);
  if (report.kernels.empty()) print_line("It has no kernel to tune.");
}

}  // namespace

bool tune(const CommonOptions& common, const TuneArguments& arguments) {
  check_usage(arguments);
  const double budget = budget_seconds(arguments);
  if (arguments.pending) return tune_pending(common, budget, arguments.retry);

  std::vector<Task> tasks;
  for (const std::string& file : arguments.files) {
    Task& task = tasks.emplace_back(Task{.descriptor = Descriptor::load(file, arguments.kernels)});
    task.dims = choose_dims(task.descriptor, arguments.dims);
  }
  const SharedWorker shared_worker;
  std::optional<DaemonClient> server;
  if (!arguments.server.empty()) server.emplace(arguments.server, environment("KERNSMITH_TOKEN"));
  const DeviceInfo device =
      server ? server->find_device(common.device) : describe_device(common.device).info;

  Json programs = Json::array();
  bool all_tuned = true;
  double spent = 0;
  for (std::size_t k = 0; k < tasks.size(); ++k) {
    Task& task = tasks[k];
    task.descriptor.warn_if_no_kernel_for(device);
    task.dims = choose_dims(task.descriptor, arguments.dims, device.target);
    if (!common.json) print_line(headline(task.descriptor, device, task.dims), Style::Bold);
    // What one file leaves unspent goes to those after it.
    const double share = std::max(budget - spent, 1e-3) / static_cast<double>(tasks.size() - k);
    const TuneReport report = search(common, task, device, server, share);
    // Time in a server's queue is not spent on the search.
    spent += server ? std::min(report.elapsed_seconds, share) : report.elapsed_seconds;
    for (const KernelReport& kernel : report.kernels) all_tuned &= kernel.error.empty();
    common.json ? programs.push_back(to_json(task, report)) : print(report);
  }

  if (common.json) {
    print_json({{"device", device.name}, {"estimated", device.estimated}, {"programs", programs}});
  } else if (device.estimated) {
    print_line(kEstimateNote, Style::Faint);
  }
  return all_tuned;
}

}  // namespace ks::cli
