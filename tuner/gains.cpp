#include "tuner/gains.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "runtime/store/jobs.h"
#include "runtime/store/usage.h"
#include "tuner/library_choice.h"

namespace ks {
namespace {

using WinnersByKey = std::map<TuningKey, const Winner*>;

// What a model was compiled or tuned for, but never ran, counts only if it has not run at all.
ModelGain gain_of_model(std::vector<KernelUse> uses, const WinnersByKey& winners) {
  ModelGain model{uses.front().model, uses.front().key.device, uses.front().key.threads};
  const auto was_called = [](const KernelUse& use) { return use.calls > 0; };
  if (std::ranges::any_of(uses, was_called))
    std::erase_if(uses, [&](const KernelUse& use) { return !was_called(use); });

  std::set<TuningKey> kernels;
  double all_seconds = 0;
  double tuned_seconds = 0;
  for (const KernelUse& use : uses) {
    const bool is_new = kernels.insert(use.key).second;
    all_seconds += use.seconds();
    if (!winners.contains(use.key)) continue;
    const Winner& winner = *winners.at(use.key);
    model.tuned += is_new ? 1 : 0;
    model.estimated = winner.estimated;
    tuned_seconds += use.seconds();
    if (winner.seconds <= 0 || winner.default_seconds <= 0) continue;
    const double runs =
        static_cast<double>(use.steps) * static_cast<double>(std::max<std::int64_t>(use.calls, 1));
    model.default_seconds += runs * winner.default_seconds;
    model.seconds += runs * winner.seconds;
  }
  model.kernels = static_cast<int>(kernels.size());
  model.tuned_share = all_seconds > 0 ? tuned_seconds / all_seconds : 0;
  return model;
}

std::vector<StaleWinner> stale_winners(const std::vector<Winner>& winners,
                                       const std::vector<KernelUse>& uses,
                                       const std::vector<JobStatus>& jobs) {
  std::set<TuningKey> queued;
  for (const JobStatus& job : jobs) queued.insert(job.key);
  std::set<std::string> kernels;
  std::set<std::pair<std::string, std::string>> models;
  for (const KernelUse& use : uses) {
    kernels.insert(use.key.kernel);
    if (!use.model.empty()) models.emplace(use.model, use.key.device);
  }

  std::vector<StaleWinner> stale;
  for (const Winner& winner : winners) {
    // A job is left beside a winner only to replace it. One may be older than a base, however.
    if (queued.contains(winner.key) && !winner.from_base) {
      stale.push_back({winner, StaleWinner::Reason::Illegal});
    } else if (!is_library_choice(winner) && !kernels.contains(winner.key.kernel) &&
               models.contains({winner.label, winner.key.device})) {
      stale.push_back({winner, StaleWinner::Reason::Unused});
    }
  }
  return stale;
}

}  // namespace

std::optional<double> ModelGain::gain() const {
  return seconds > 0 ? std::optional(default_seconds / seconds) : std::nullopt;
}

const char* name_of(StaleWinner::Reason reason) {
  return reason == StaleWinner::Reason::Illegal ? "illegal" : "unused";
}

const char* explanation_of(StaleWinner::Reason reason) {
  return reason == StaleWinner::Reason::Illegal
             ? "this release cannot run its config; `kernsmith tune --pending` replaces it"
             : "the model, as it has run here, does not have this kernel";
}

std::string Gains::operation(const TuningKey& key) const {
  const auto found = operations.find(key);
  return found == operations.end() ? "" : found->second;
}

Gains gains_of(Store& store) {
  const std::vector<Winner> winners = store.winners();
  const std::vector<KernelUse> uses = read_usage(store);
  Gains gains{.stale = stale_winners(winners, uses, JobQueue(store).list())};

  WinnersByKey serving;
  for (const Winner& winner : winners) serving[winner.key] = &winner;
  for (const StaleWinner& stale : gains.stale) serving.erase(stale.winner.key);

  std::map<std::tuple<std::string, int, std::string>, std::vector<KernelUse>> by_model;
  for (const KernelUse& use : uses) {
    gains.operations.try_emplace(use.key, use.operation);
    if (!use.model.empty()) by_model[{use.key.device, use.key.threads, use.model}].push_back(use);
  }
  for (auto& [model, its_uses] : by_model)
    gains.models.push_back(gain_of_model(std::move(its_uses), serving));
  return gains;
}

}  // namespace ks
