#include "cli/verbs/tune/pending.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

#include "cli/text/terminal.h"
#include "cli/text/units.h"
#include "cli/verbs/tune/kernels.h"
#include "runtime/store/usage.h"
#include "tuner/queue/drain.h"
#include "tuner/queue/stopping.h"

namespace ks::cli {
namespace {

std::string headline_for(const std::string& name, const Job& job, const DeviceInfo& device) {
  return fmt::format("{} on {}{}{} · {}", name, device.name,
                     job.key.bucket.empty() ? "" : " for sizes up to ", job.key.bucket,
                     device.model);
}

Json to_json(const Job& job, const DeviceInfo& device, const JobResult& result) {
  return {{"name", job.label},
          {"bucket", job.key.bucket},
          {"device", device.name},
          {"estimated", device.estimated},
          {"elapsed_seconds", result.elapsed_seconds},
          {"kernel", kernel_json(result.kernel)}};
}

bool has_failed(const JobStatus& job) { return !job.error.empty(); }

void print_failures(std::span<const JobStatus> jobs) {
  const auto first = std::ranges::find_if(jobs, has_failed);
  if (first == jobs.end()) return;
  print_line(fmt::format("{} failed; `kernsmith tune --pending --retry` tries again. {}: {}",
                         format_count(std::ranges::count_if(jobs, has_failed), "job"),
                         display_name(first->label, first->operation), first->error),
             Style::Bad);
}

void print_summary(std::int64_t tuned, std::span<const JobStatus> left, bool was_stopped) {
  std::string text = fmt::format("Did {}.", format_count(tuned, "job"));
  if (const auto count = std::ssize(left) - std::ranges::count_if(left, has_failed)) {
    text += fmt::format(" Left {}{}.", format_count(count, "job"),
                        was_stopped ? "" : " for other devices");
  }
  print_line(text);
  print_failures(left);
}

}  // namespace

bool tune_pending(const CommonOptions& common, double seconds, bool retry) {
  const StopSignals signals;
  const std::shared_ptr<Store> store = Store::open(common.db);
  Json attempts = Json::array();
  std::int64_t tuned = 0;
  bool any_failed = false;
  bool any_estimated = false;

  std::optional<ProgressBar> bar;
  std::string name;
  bool is_estimated = false;
  DrainOptions options{
      .tuning = {.device = common.device, .budget_seconds = seconds, .stop = signals.token()},
      .retry = retry};
  options.on_start = [&](const Job& job, const DeviceInfo& device) {
    name = display_name(job.label, operation_of(*store, job.key));
    if (!common.json) print_line(headline_for(name, job, device), Style::Bold);
    any_estimated |= is_estimated = device.estimated;
    bar.emplace();
  };
  options.tuning.on_progress = [&](const TuneProgress& progress) {
    bar->show(progress.fraction, describe_progress(name, progress, is_estimated));
  };
  options.on_end = [&](const Job& job, const DeviceInfo& device, const JobResult& result) {
    bar.reset();
    tuned += result.kind == JobResult::Kind::Tuned;
    any_failed |= result.kind == JobResult::Kind::Failed;
    common.json ? attempts.push_back(to_json(job, device, result))
                : print_kernel(result.kernel, device.estimated);
  };
  drain_jobs(*store, options);

  const std::vector<JobStatus> left = JobQueue(*store).list();
  const bool was_stopped = signals.token().stop_requested();
  if (common.json) {
    print_json({{"tuned", tuned}, {"jobs", attempts}, {"left", queue_json(left)}});
  } else {
    if (any_estimated) print_line(kEstimateNote, Style::Faint);
    print_summary(tuned, left, was_stopped);
  }
  return !any_failed && !was_stopped;
}

Json queue_json(std::span<const JobStatus> jobs) {
  Json counts = Json::object();
  for (const JobState state : kJobStates) {
    counts[name_of(state)] = std::ranges::count(jobs, state, &JobStatus::state);
  }
  return counts;
}

void print_queue(std::span<const JobStatus> jobs, bool has_daemon) {
  if (const auto count = std::ssize(jobs) - std::ranges::count_if(jobs, has_failed)) {
    print_line(fmt::format(
        "{} waiting to be tuned{}", format_count(count, "job"),
        has_daemon ? " by kernsmithd." : ": start kernsmithd, or run `kernsmith tune --pending`."));
  }
  print_failures(jobs);
}

}  // namespace ks::cli
