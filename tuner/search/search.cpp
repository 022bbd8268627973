#include "tuner/search/search.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <map>
#include <utility>

namespace ks {
namespace {

constexpr std::size_t kRandomStarts = 4;
constexpr std::size_t kShortSearch = 24;
// How many deviations of doubt count in a candidate's favour.
constexpr float kOptimism = 4;
// Bounds the model's time and memory, however long the search runs.
constexpr std::size_t kLargestFit = 128;
constexpr std::size_t kLongestBetweenFits = 64;

// Leaves out the parameters that never vary. One that a candidate lacks has a rank of its own.
Ranks rank_parameters(std::span<const Config> candidates) {
  std::map<std::string_view, std::vector<std::int64_t>> columns;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    for (const auto& [name, value] : candidates[i])
      columns.try_emplace(name, candidates.size(), -1).first->second[i] = value;
  }
  Ranks ranks;
  for (const auto& [name, column] : columns) {
    std::vector<std::int64_t> values = column;
    std::sort(values.begin(), values.end());
    values.erase(std::unique(values.begin(), values.end()), values.end());
    if (values.size() == 1) continue;
    auto& places = ranks.emplace_back();
    for (const std::int64_t value : column) {
      const auto place = std::lower_bound(values.begin(), values.end(), value) - values.begin();
      places.push_back(static_cast<std::uint16_t>(place));
    }
  }
  return ranks;
}

}  // namespace

Search::Search(std::span<const Config> candidates, std::uint64_t seed)
    : states_(candidates.size(), State::Open),
      seconds_(candidates.size()),
      random_(seed),
      ranks_(rank_parameters(candidates)),
      model_(ranks_, candidates.size()) {}

void Search::grow(std::span<const Config> candidates) {
  states_.resize(candidates.size(), State::Open);
  seconds_.resize(candidates.size());
  ranks_ = rank_parameters(candidates);
  model_ = GaussianProcess(ranks_, candidates.size());
  next_fit_ = 0;
}

void Search::suggest(int candidate) {
  suggested_.push_back(candidate);
  if (best_ < 0) best_ = candidate;
  was_suggested_ = true;
}

void Search::drop(int candidate) {
  if (states_[candidate] != State::Open) return;
  states_[candidate] = State::Dropped;
  ++dropped_;
}

std::optional<int> Search::ask() {
  if (visited_.size() + dropped_ == states_.size()) return std::nullopt;
  const int candidate = choose();
  states_[candidate] = State::Asked;
  visited_.push_back(candidate);
  return candidate;
}

void Search::tell(int candidate, std::optional<double> seconds) {
  if (states_[candidate] == State::Open) visited_.push_back(candidate);
  states_[candidate] = seconds ? State::Timed : State::Failed;
  if (!seconds) return;
  // A clock can be too coarse to see a kernel at all.
  seconds_[candidate] = std::max(*seconds, std::numeric_limits<double>::min());
  if (best_seconds_ == 0 || seconds_[candidate] < best_seconds_) {
    best_seconds_ = seconds_[candidate];
    best_ = candidate;
  }
}

int Search::choose() {
  while (!suggested_.empty()) {
    const int candidate = suggested_.front();
    suggested_.pop_front();
    if (states_[candidate] == State::Open) return candidate;
  }
  const bool has_evidence = visited_.size() >= kRandomStarts && best_seconds_ > 0;
  if (has_evidence) return choose_by_model();
  return was_suggested_ ? choose_beside_best() : choose_at_random();
}

int Search::choose_beside_best() {
  std::vector<int> near;
  for (int candidate = 0; candidate < std::ssize(states_); ++candidate) {
    if (states_[candidate] == State::Open && is_beside_best(candidate)) near.push_back(candidate);
  }
  return near.empty() ? choose_at_random() : near[random_() % near.size()];
}

int Search::choose_at_random() {
  while (true) {
    const auto candidate = static_cast<int>(random_() % states_.size());
    if (states_[candidate] == State::Open) return candidate;
  }
}

int Search::choose_by_model() {
  update_model();
  std::vector<std::optional<double>> scores;
  for (const int candidate : model_.sample()) scores.push_back(score(candidate));
  const GaussianProcess::Prediction prediction = model_.predict(scores);

  const auto promise = [&](int candidate) {
    return prediction.mean[candidate] + kOptimism * prediction.deviation[candidate];
  };
  // A short search has no time for all the model's doubts, so it takes every other step nearby.
  const bool stays_near = visited_.size() % 2 == 0 && visited_.size() < kShortSearch;
  const auto rank = [&](int candidate) {
    return std::pair(stays_near && is_beside_best(candidate), promise(candidate));
  };

  // Ties are common, and go to a random candidate so that they favour no corner of the space.
  int choice = choose_at_random();
  auto highest = rank(choice);
  const auto count = static_cast<int>(states_.size());
  for (int step = 1, start = choice; step < count; ++step) {
    const int candidate = (start + step) % count;
    if (states_[candidate] != State::Open || rank(candidate) <= highest) continue;
    choice = candidate;
    highest = rank(choice);
  }
  return choice;
}

bool Search::is_beside_best(int candidate) const {
  int steps = 0;
  for (const auto& places : ranks_) steps += std::abs(places[candidate] - places[best_]);
  return steps == 1;
}

// Fitting costs as much as adding every point again, so it is done as the evidence grows by a part.
void Search::update_model() {
  if (visited_.size() < next_fit_) {
    while (modelled_ < visited_.size()) model_.add(visited_[modelled_++]);
    return;
  }
  std::vector<int> told;
  std::vector<int> pending;
  for (const int candidate : visited_) {
    (states_[candidate] == State::Asked ? pending : told).push_back(candidate);
  }
  if (told.size() > kLargestFit) {
    // The best half shows where to look, and a sample of the rest where not to.
    std::stable_sort(told.begin(), told.end(), [&](int a, int b) { return score(a) > score(b); });
    for (std::size_t i = kLargestFit / 2; i < kLargestFit; ++i) {
      std::swap(told[i], told[i + random_() % (told.size() - i)]);
    }
    told.resize(kLargestFit);
  }
  std::vector<double> scores;
  scores.reserve(told.size());
  for (const int candidate : told) scores.push_back(score(candidate).value_or(0));
  model_.fit(told, scores);
  for (const int candidate : pending) model_.add(candidate);

  modelled_ = visited_.size();
  next_fit_ = modelled_ + std::min(modelled_ / 4, kLongestBetweenFits);
}

// Squared speed, relative to the best: differences among the fast count, and among the slow do not.
std::optional<double> Search::score(int candidate) const {
  if (states_[candidate] == State::Failed) return 0;
  if (states_[candidate] != State::Timed) return std::nullopt;
  const double speed = best_seconds_ / seconds_[candidate];
  return speed * speed;
}

}  // namespace ks
