#include "tuner/tune.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <stdexcept>

#include "codegen/render/render.h"
#include "runtime/program/call_checks.h"
#include "runtime/program/kernel_use.h"
#include "runtime/program/tuning_key.h"
#include "runtime/store/jobs.h"
#include "runtime/support/watch.h"
#include "runtime/user/package.h"
#include "runtime/user/translation.h"
#include "tuner/devices.h"
#include "tuner/fallback_time.h"
#include "tuner/kernel_tuner.h"
#include "tuner/measure/device_lock.h"
#include "tuner/measure/stopwatch.h"
#include "tuner/shares.h"

namespace ks {
namespace {

constexpr double kSurveyShare = 0.15;

struct Stopped : std::exception {};

std::vector<KernelReport> distinct_kernels(const Pipeline& pipeline, const DimValues& dims,
                                           const DeviceInfo& device,
                                           const std::optional<TuningKey>& only) {
  std::vector<KernelReport> kernels;
  std::map<TuningKey, std::size_t> places;
  for (int number = 0; number < std::ssize(pipeline.steps); ++number) {
    const Step& step = pipeline.steps[number];
    if (!is_for_tuning(step)) continue;
    const TuningKey key = tuning_key(step, dims, device);
    if (only && key != *only) continue;
    const auto [place, is_new] = places.try_emplace(key, kernels.size());
    if (is_new) {
      kernels.push_back({.origins = step.origins,
                         .kind = std::string(kind_name(*step.kernel)),
                         .bytes_moved = bytes_moved({*step.kernel, device.target, dims})});
    }
    kernels[place->second].steps.push_back(number);
  }
  if (only && kernels.empty()) {
    throw std::invalid_argument("at these dims and on this device, no kernel has that tuning key");
  }
  return kernels;
}

// Takes the kernels in turn, those with the largest shares first. Time that one leaves unused goes
// to the rest.
class Schedule {
 public:
  Schedule(const TuneOptions& options, const Pacer& pacer, std::vector<KernelReport>& kernels)
      : options_(options), pacer_(pacer), kernels_(kernels), is_done_(kernels.size()) {}

  void run(const TuningContext& context) {
    try {
      const DeviceLock lock(context.device, context.watch);
      start_ = pacer_.seconds();
      tune_in_turn(context);
      give_up("the budget ran out before its turn; give a larger one");
      show(1);
    } catch (const Stopped&) {
      give_up("the search was stopped");
    }
  }

  void watch() const {
    Watch::look();
    show(std::min(seconds_spent() / options_.budget_seconds, 1.0));
    if (options_.stop.stop_requested()) throw Stopped();
  }

 private:
  double seconds_spent() const { return start_ ? pacer_.seconds() - *start_ : 0; }

  void tune_in_turn(const TuningContext& context) {
    const double budget = options_.budget_seconds;
    const std::vector<double> shares = budget_shares(context, kernels_, kSurveyShare * budget);
    std::vector<std::size_t> order(shares.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](auto k) { return shares[k]; });

    double shares_left = std::accumulate(shares.begin(), shares.end(), 0.0);
    for (const std::size_t k : order) {
      const double seconds_left = budget - seconds_spent();
      if (seconds_left <= 0 && k != order.front()) return;
      current_ = k;
      try {
        kernels_[k].generated_seconds = time_fallback(context, kernels_[k].steps.front());
        tune_kernel(context, seconds_left * shares[k] / shares_left, kernels_[k]);
      } catch (const DeviceUnavailable& error) {
        kernels_[k].error = fmt::format("the device has no room to tune it now: {}", error.what());
        kernels_[k].may_pass = true;
      }
      is_done_[k] = true;
      shares_left -= shares[k];
    }
  }

  void show(double fraction) const {
    if (!options_.on_progress) return;
    options_.on_progress({fraction, static_cast<int>(current_), static_cast<int>(kernels_.size()),
                          kernels_[current_], !start_, pacer_.is_waiting()});
  }

  void give_up(const char* reason) {
    for (std::size_t k = 0; k < kernels_.size(); ++k) {
      if (!is_done_[k]) kernels_[k].error = reason;
    }
  }

  const TuneOptions& options_;
  const Pacer& pacer_;
  std::vector<KernelReport>& kernels_;
  std::vector<bool> is_done_;
  std::size_t current_ = 0;
  std::optional<double> start_;  // When the device became ours.
};

}  // namespace

bool is_for_tuning(const Step& step) {
  return step.role == Step::Role::Generated || step.role == Step::Role::User;
}

DimValues dims_to_tune_at(const Graph& graph, const DimValues& given) {
  DimValues dims = given.empty() ? graph.opt_dims() : given;
  if (dims.size() != graph.dims.size()) {
    throw std::invalid_argument(
        fmt::format("the descriptor has {} dims, not {}", graph.dims.size(), dims.size()));
  }
  for (std::size_t i = 0; i < dims.size(); ++i) {
    const Dim& dim = graph.dims[i];
    if (dims[i] < dim.min || dims[i] > dim.max) {
      throw std::invalid_argument(fmt::format("dim '{}' is {}, but must be from {} to {}", dim.name,
                                              dims[i], dim.min, dim.max));
    }
  }
  check_requirements(graph, dims);
  return dims;
}

TuneReport tune(const std::string& descriptor, const TuneOptions& options) {
  if (!std::isfinite(options.budget_seconds) || options.budget_seconds <= 0) {
    throw std::invalid_argument("the budget must be a time above zero");
  }
  const Stopwatch stopwatch;
  const DeviceFacts device =
      describe_device(options.device, options.only ? options.only->threads : 0);
  const DeviceInfo& info = device.info;
  const Translation translation = translate(descriptor, options.kernels, info.target);
  const auto& [graph, pipeline] = translation;
  const DimValues dims = dims_to_check_at(translation, dims_to_tune_at(graph, options.dims));
  const std::shared_ptr<const Compiler> compiler = compiler_for(device);
  compiler->identity();  // A missing compiler is the job's failure, not each candidate's.
  TuneReport report{.device = info.model,
                    .estimated = info.estimated,
                    .kernels = distinct_kernels(pipeline, dims, info, options.only)};

  if (!report.kernels.empty()) {
    const std::shared_ptr<Store> store = Store::open(options.store);
    JobQueue(*store).require_writable();
    if (!options.only) {  // A job's program has described itself.
      ProgramUsage usage = usage_of(descriptor, pipeline);
      for (const KernelReport& kernel : report.kernels) {
        const Step& first = pipeline.steps[kernel.steps.front()];
        usage.uses.push_back(use_of(graph, pipeline, first, kernel.steps.size(), dims, info));
      }
      put_usage(*store, {&usage, 1});
    }
    Worker worker({info.name, tuning_threads(info.target), pack(descriptor, options.kernels), dims,
                   options.seed});
    Pacer pacer(load_gauge(device), options.patience_seconds);
    Schedule schedule(options, pacer, report.kernels);
    schedule.run({graph, pipeline, dims, info, *compiler, *store, worker, pacer, options.seed,
                  [&] { schedule.watch(); }});
  }
  report.elapsed_seconds = stopwatch.seconds();
  return report;
}

}  // namespace ks
