#include "tuner/kernel_tuner.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>
#include <thread>
#include <utility>

#include "codegen/ir/kernel.h"
#include "codegen/user/user_kernel.h"
#include "runtime/program/repacking.h"
#include "runtime/program/tuning_key.h"
#include "runtime/support/digest.h"
#include "tuner/candidate_builder.h"
#include "tuner/measure/finals.h"
#include "tuner/measure/statistics.h"
#include "tuner/measure/stopwatch.h"
#include "tuner/search_plan.h"
#include "tuner/store_winner.h"

namespace ks {
namespace {

using namespace std::chrono_literals;
using Outcome = Measurement::Outcome;

constexpr double kFinalsShare = 0.2;
constexpr std::size_t kChallengers = 4;
// A candidate whose quickest of a few runs takes this many times the best is timed no further.
constexpr double kClearLoser = 1.25;
// And one whose checked run, though cold, takes this many times the best and a little more.
constexpr double kHopeless = 4;
constexpr double kColdRunSeconds = 2e-3;
constexpr int kFewSamples = 3;
constexpr int kMoreSamples = 8;
constexpr double kMostOwedTrials = 16;
// Of a user's kernel: the failed compiles after which none is likely to succeed,
constexpr int kHopelessCompiles = 8;
// and the least time that its first check may take, which is more if generated code is slow too.
constexpr double kFirstCheckSeconds = 20;
constexpr double kSlowestOverGenerated = 1000;

class KernelTuner {
 public:
  KernelTuner(const TuningContext& context, double seconds, KernelReport& report)
      : context_(context),
        start_(context.pacer.seconds()),
        report_(report),
        step_(context.pipeline.steps[report.steps.front()]),
        problem_{*step_.kernel, context.device.target, context.dims},
        key_(tuning_key(step_, context.dims, context.device)),
        estimated_(context.device.estimated),
        share_(seconds),
        deadline_(seconds),
        plan_(plan_search(problem_, key_, context.store, context.seed,
                          context.pacer.is_busy(context.watch))),
        builder_(problem_, context.compiler) {}

  void run() {
    report_.candidates.legal = static_cast<int>(plan_.configs.size());
    report_.candidates.resumed = plan_.resumed;
    try {
      explore();
    } catch (const OutOfTime&) {  // NOLINT(bugprone-empty-catch): the candidate stays untried.
    }
    if (!estimated_ && finalists_.size() > 1) hold_finals();
    publish();
  }

 private:
  using Batch = std::vector<std::pair<int, Candidate>>;

  double elapsed() const { return context_.pacer.seconds() - start_; }
  bool is_required(int number) const { return number < plan_.required; }
  bool is_pinned() const { return plan_.incumbent && plan_.incumbent->pinned; }
  bool never_compiles() const { return user_ && failed_compiles_ > 0 && !has_compiled_; }
  double finals_seconds() const { return estimated_ ? 0 : kFinalsShare * share_; }
  bool can_try_more() const {
    const double needed = quickest_trial_.value_or(0) + finals_seconds();
    if (failed_compiles_ >= kHopelessCompiles && never_compiles()) return false;
    return !is_pinned() && (elapsed() + needed < deadline_ || is_starved());
  }
  // At low priority on a busy device, the budget might end before any other config has been tried,
  // and the default would be the winner for good. So it gets a trial for each second.
  bool is_starved() const {
    const int trials = report_.candidates.timed + report_.candidates.failed;
    return context_.pacer.has_given_up() && trials < std::min(share_, kMostOwedTrials);
  }

  std::vector<Binary> repacking_binaries() const {
    const std::vector<Step> steps =
        repacking_for(context_.pipeline, context_.pipeline.steps[report_.steps.front()]);
    const RepackingBuild built =
        build_repacking(steps, problem_.target, context_.dims, context_.compiler, &context_.store);
    std::vector<Binary> binaries;
    for (const auto& variant : built.code) binaries.push_back(*variant->code->binary);
    return binaries;
  }

  // A GPU's next batch compiles while this one is timed. A compiler would disturb the CPU's
  // timings.
  void explore() {
    const bool overlap = problem_.target.is_cuda();
    Batch batch = start_batch();
    context_.worker.use_checked_step(report_.steps.front(), context_.watch, repacking_binaries());
    // The simulator ends an endless loop itself.
    if (user_ && !estimated_) {
      context_.worker.limit_first_check(std::max(kFirstCheckSeconds, share_) +
                                        kSlowestOverGenerated * report_.generated_seconds);
    }
    // The reference can take seconds on large tensors, and would be wasted with no search after it.
    deadline_ = std::max(deadline_, elapsed() + share_ / 2);
    while (!batch.empty()) {
      for (const auto& [number, candidate] : batch) {
        while (candidate.binary.wait_for(50ms) != std::future_status::ready) context_.watch();
      }
      Batch next = overlap ? start_batch() : Batch();
      for (const auto& [number, candidate] : batch) {
        if (!is_required(number) && !can_try_more()) return;
        context_.watch();
        is_busy_ = context_.pacer.is_busy(context_.watch);
        const Measurement measurement = evaluate(number, candidate);
        record(measurement);
        replace_failed_incumbent(measurement);
        if (number == 0) require_reference(measurement);
        plan_.search.tell(
            number, measurement.seconds > 0 ? std::optional(measurement.seconds) : std::nullopt);
        plan_.judge_rival(number, measurement.seconds, best_seconds_);
        if (number == 0 || measurement.seconds == best_seconds_)
          plan_.add_neighbours(problem_, number);
      }
      batch = overlap ? std::move(next) : start_batch();
    }
  }

  // A larger batch would be chosen knowing too little of the results.
  Batch start_batch() {
    const std::size_t size = std::clamp(std::thread::hardware_concurrency(), 2U, 6U);
    Batch batch;
    while (batch.size() < size && (is_required(asked_) || can_try_more())) {
      const std::optional<int> number = plan_.search.ask();
      if (!number) break;
      ++asked_;
      batch.emplace_back(*number, builder_.start(plan_.configs[*number]));
    }
    return batch;
  }

  Measurement evaluate(int number, const Candidate& candidate) {
    // A user's default need not pass its guards at these sizes.
    if (std::string why = user_ ? objection_to(problem_, candidate.config) : ""; !why.empty())
      return {.config = candidate.config, .outcome = Outcome::Skipped, .detail = std::move(why)};
    const Binary* binary = nullptr;
    try {
      binary = &candidate.binary.get();
      has_compiled_ = true;
    } catch (const std::exception& error) {
      ++failed_compiles_;
      return {.config = candidate.config, .outcome = Outcome::CompileError, .detail = error.what()};
    }

    const int spill_bytes = resources_of(*binary).spill_bytes;
    if (number == 0) {
      default_spill_bytes_ = spill_bytes;
      default_threads_ = candidate.cpu_threads;
    }
    if (spill_bytes > default_spill_bytes_ && !is_required(number)) {
      return {.config = candidate.config,
              .outcome = Outcome::Skipped,
              .detail = fmt::format("it spills {} bytes", spill_bytes)};
    }

    const std::string code = digest({binary->code, candidate.launches});
    if (const auto twin = tried_.find(code); twin != tried_.end()) {
      return {.config = candidate.config,
              .outcome = Outcome::Skipped,
              .seconds = twin->second.seconds,
              .detail = "it is the same code as " + to_string(twin->second.config)};
    }
    return tried_[code] = measure(number, candidate, *binary);
  }

  Measurement measure(int number, const Candidate& candidate, const Binary& binary) {
    const auto watch = [&] {
      context_.watch();
      const bool is_late = elapsed() > deadline_ - finals_seconds() / 2;
      if (is_late && !is_required(number) && !is_starved()) throw OutOfTime();
    };
    const Stopwatch stopwatch;
    Worker& worker = context_.worker;
    Trial trial = worker.check(candidate.config, binary, watch);
    const bool is_narrower = !is_required(number) && candidate.cpu_threads < default_threads_;
    if (trial.passed() && is_narrower && is_busy_) {
      return {.config = candidate.config,
              .outcome = Outcome::Skipped,
              .detail = "it uses fewer threads than the default"};
    }
    const bool is_hopeless = trial.passed() && !is_required(number) &&
                             trial.seconds.front() > kHopeless * best_seconds_ + kColdRunSeconds;
    if (trial.passed() && !estimated_ && !is_hopeless) {
      trial = worker.time(candidate.config, binary, kFewSamples, watch);
      if (trial.passed() && std::ranges::min(trial.seconds) < kClearLoser * best_seconds_) {
        const std::vector<double> first = std::move(trial.seconds);
        trial = worker.time(candidate.config, binary, kMoreSamples, watch);
        trial.seconds.insert(trial.seconds.end(), first.begin(), first.end());
      }
    }
    if (!trial.passed())
      return {.config = candidate.config, .outcome = trial.outcome, .detail = trial.detail};

    quickest_trial_ = std::min(quickest_trial_.value_or(deadline_), stopwatch.seconds());
    Finalist finalist{candidate.config,         candidate.vector_type, binary,
                      std::move(trial.seconds), !is_required(number),  is_narrower};
    const TimedConfig timed = finalist.summary();
    if (number == 0) report_.baseline = timed;
    if (timed.seconds < best_seconds_) report_.best = timed;
    best_seconds_ = std::min(best_seconds_, timed.seconds);
    // The finals' time goes to those that might win.
    if (is_required(number) || timed.seconds < kClearLoser * best_seconds_)
      admit(std::move(finalist));
    return as_measurement(timed);
  }

  // Keeps the required and, after them in order of time, the few best challengers.
  void admit(Finalist finalist) {
    const auto place = std::ranges::find_if(finalists_, [&](const Finalist& other) {
      return other.is_challenger && median(other.seconds) > median(finalist.seconds);
    });
    finalists_.insert(place, std::move(finalist));
    if (finalists_.size() > plan_.required + kChallengers) finalists_.pop_back();
  }

  void hold_finals() {
    const auto time = [&](const Finalist& finalist) -> std::optional<double> {
      context_.watch();
      const Trial trial =
          context_.worker.time(finalist.config, finalist.binary, kFewSamples, context_.watch);
      if (trial.passed()) return median(trial.seconds);
      --report_.candidates.timed;
      record({.config = finalist.config, .outcome = trial.outcome, .detail = trial.detail});
      return std::nullopt;
    };
    is_busy_ = context_.pacer.is_busy(context_.watch);
    race(finalists_, time, [&] { return elapsed() < deadline_; });
    if (finalists_.empty()) return;
    if (!is_busy_ && choose_winner(finalists_, false).is_narrower) {
      is_busy_ = context_.pacer.is_busy_now();
    }
    for (const Finalist& finalist : finalists_) store(as_measurement(finalist.summary()));
    if (is_busy_ && !finalists_.front().is_challenger) {
      std::erase_if(finalists_, [](const Finalist& finalist) { return finalist.is_narrower; });
    }
  }

  void require_reference(const Measurement& of_default) const {
    if (!user_ || !user_->is_its_own_reference() || of_default.outcome == Outcome::Timed) return;
    if (never_compiles()) refuse_source();
    throw SetUpError(fmt::format("its default config is the reference, and fails. {}: {}",
                                 to_string(of_default.config), of_default.detail));
  }

  [[noreturn]] void refuse_source() const {
    throw SourceError(fmt::format("{}{}{}", user_->path, user_->file.space.empty() ? "" : ", with ",
                                  report_.failures.front()));
  }

  std::string first_failure() const {
    if (!report_.failures.empty()) return report_.failures.front();
    return "At these sizes, " + objection_to(problem_, plan_.configs.front());
  }

  void publish() {
    if (never_compiles()) refuse_source();
    const auto summary_of = [&](const Config& config) {
      const auto found = std::ranges::find(finalists_, config, &Finalist::config);
      return found == finalists_.end() ? TimedConfig{config} : found->summary();
    };
    report_.baseline = summary_of(plan_.configs.front());
    if (is_pinned()) {
      report_.best = summary_of(plan_.incumbent->config);
      const std::string objection = objection_to(problem_, report_.best.config);
      if (!objection.empty()) report_.error = "its pinned config is not legal: " + objection;
      for (const std::string& failure : report_.failures) {
        if (!failure.starts_with(to_string(report_.best.config) + ": ")) continue;
        report_.error = "its pinned config fails, and programs still run it. " + failure;
      }
      return;
    }
    if (finalists_.empty()) {
      report_.best = {};
      report_.error =
          fmt::format("no candidate passed{}. {}",
                      plan_.incumbent ? ", and the stored winner stays" : "", first_failure());
      return;
    }
    report_.best = choose_winner(finalists_, estimated_).summary();
    if (can_overlap(problem_)) try_overlap(report_.best.config);
    store_winner(context_, key_, report_);
  }

  // Overlapping saves time between kernels, which timing one cannot show. So it is only checked.
  void try_overlap(Config& winner) {
    Config config = winner;
    config.emplace(kOverlap, 1);
    const Candidate candidate = builder_.start(config);
    while (candidate.binary.wait_for(50ms) != std::future_status::ready) context_.watch();
    const Binary* binary = nullptr;
    try {
      binary = &candidate.binary.get();
    } catch (const std::exception& error) {
      return record({.config = config, .outcome = Outcome::CompileError, .detail = error.what()});
    }
    const Trial trial = context_.worker.check(config, *binary, context_.watch);
    if (!trial.passed())
      return record({.config = config, .outcome = trial.outcome, .detail = trial.detail});
    winner = std::move(config);
  }

  static Measurement as_measurement(const TimedConfig& timed) {
    return {timed.config, Outcome::Timed, timed.seconds,
            timed.seconds > 0 ? timed.spread / timed.seconds : 0};
  }

  void store(Measurement measurement) {
    measurement.estimated = estimated_;
    if (is_busy_) measurement.detail.append(measurement.detail.empty() ? "" : " ") += kBusyMark;
    report_.was_disturbed |= is_busy_;
    context_.store.put_measurement(key_, measurement);
  }

  void record(const Measurement& measurement) {
    store(measurement);
    if (measurement.outcome == Outcome::Timed) {
      ++report_.candidates.timed;
    } else if (measurement.outcome == Outcome::Skipped) {
      ++report_.candidates.skipped;
    } else {
      ++report_.candidates.failed;
      report_.failures.push_back(to_string(measurement.config) + ": " + measurement.detail);
    }
  }

  // Programs run the stored winner, and the search may be stopped before it finds another.
  void replace_failed_incumbent(const Measurement& measurement) {
    const bool is_incumbent = plan_.incumbent && plan_.incumbent->config == measurement.config;
    if (!is_incumbent || is_pinned() || finalists_.empty()) return;
    if (measurement.outcome == Outcome::Timed || measurement.outcome == Outcome::Skipped) return;
    store_winner(context_, key_, report_);  // The default, which is tried first.
  }

  const TuningContext& context_;
  const double start_;
  KernelReport& report_;
  const Step& step_;
  const UserKernel* const user_ = step_.kernel->user.get();
  const Problem problem_;
  const TuningKey key_;
  const bool estimated_;
  const double share_;
  double deadline_;

  SearchPlan plan_;
  CandidateBuilder builder_;
  int asked_ = 0;
  int failed_compiles_ = 0;
  bool has_compiled_ = false;
  int default_spill_bytes_ = 0;
  int default_threads_ = 0;
  bool is_busy_ = false;  // When the latest timing began.
  std::optional<double> quickest_trial_;
  double best_seconds_ = std::numeric_limits<double>::infinity();
  std::map<std::string, Measurement> tried_;  // By the digest of code and launches.
  std::vector<Finalist> finalists_;
};

}  // namespace

void tune_kernel(const TuningContext& context, double seconds, KernelReport& report) {
  try {
    KernelTuner(context, seconds, report).run();
  } catch (const SetUpError& error) {
    report.error = error.what();
  }
}

}  // namespace ks
