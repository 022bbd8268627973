#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <random>
#include <span>
#include <vector>

#include "codegen/render/config.h"
#include "tuner/search/gaussian_process.h"

namespace ks {

// Decides which candidate to measure next: first those suggested, then a few beside the best of
// them, or with none a few at random, then those that a model of the results finds promising. None
// comes twice, so a small space is exhausted. Candidates are named by their place in the list.
//
// It does no I/O and reads no clock: the same calls give the same answers. Not thread-safe.
class Search {
 public:
  // There is at least one candidate.
  Search(std::span<const Config> candidates, std::uint64_t seed);

  // Takes a longer list, which starts with the last one.
  void grow(std::span<const Config> candidates);

  // Queues a candidate that is likely to be good, such as the default or a neighbour's winner.
  void suggest(int candidate);

  // It will not be asked, unless it has been. It is never told afterwards.
  void drop(int candidate);

  // Gives nothing once all have been asked or told. It need not wait for earlier answers.
  std::optional<int> ask();

  // Records a time, or with none a failure. A stored result may be told without being asked.
  void tell(int candidate, std::optional<double> seconds);

 private:
  enum class State : std::uint8_t { Open, Asked, Timed, Failed, Dropped };

  int choose();
  int choose_at_random();
  int choose_beside_best();
  int choose_by_model();
  bool is_beside_best(int candidate) const;  // One step of one parameter away.
  void update_model();
  std::optional<double> score(int candidate) const;

  std::vector<State> states_;
  std::vector<double> seconds_;
  std::vector<int> visited_;  // Asked or told, in that order.
  std::size_t dropped_ = 0;
  std::deque<int> suggested_;
  std::mt19937_64 random_;

  Ranks ranks_;
  GaussianProcess model_;
  std::size_t modelled_ = 0;  // How many of visited_ the model has been offered.
  std::size_t next_fit_ = 0;
  double best_seconds_ = 0;  // Zero until one is timed.
  int best_ = -1;            // Until then, the first suggestion.
  bool was_suggested_ = false;
};

}  // namespace ks
