#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "runtime/compile/compiler.h"
#include "tuner/tune.h"

namespace ks {

// A candidate that has passed its check and been timed.
struct Finalist {
  Config config;
  std::string vector_type;
  Binary binary;
  std::vector<double> seconds;
  bool is_challenger = true;  // Not the default or the stored winner, which win ties.
  // A challenger with fewer threads than the default. Other work on the CPU flatters it, since a
  // team waits for its slowest thread.
  bool is_narrower = false;

  TimedConfig summary() const;
};

// Replaces the finalists' times with one from each of several rounds, so that all meet the same
// conditions and a lucky sample from the search counts for nothing. One that `time` gives nothing
// for has failed, and is dropped. Beyond the few rounds that a verdict needs, it asks `has_time`.
void race(std::vector<Finalist>& finalists,
          const std::function<std::optional<double>(const Finalist&)>& time,
          const std::function<bool()>& has_time);

// The first finalist holds the title. Each other, challengers last and the fastest of them first,
// takes it only by being clearly ahead of the holder. Challengers must come last in `finalists`.
const Finalist& choose_winner(const std::vector<Finalist>& finalists, bool estimated);

}  // namespace ks
