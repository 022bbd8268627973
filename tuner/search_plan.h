#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "codegen/render/render.h"
#include "runtime/store/store.h"
#include "tuner/search/search.h"

namespace ks {

// It ends the detail of a measurement that other work may have disturbed.
inline constexpr std::string_view kBusyMark = "(the device was busy)";

// A kernel's search, started from all that the store knows.
struct SearchPlan {
  std::vector<Config> configs;  // The legal ones, which `search` names by their place.
  Search search;
  // How many of the first configs must be timed: the default, and a stored winner that differs.
  int required = 1;
  int resumed = 0;
  std::optional<Winner> incumbent;
  std::vector<int> rivals;  // The default of each other schedule that applies.
  bool is_sample = false;   // Whether the space has legal configs that are not listed.

  // To a sample, adds the configs that are a step from this one, which has the best time so far.
  void add_neighbours(const Problem& problem, int number);
  // If this is a rival that is far behind, the search leaves its schedule out.
  void judge_rival(int number, double seconds, double best_seconds);
};

// After the required configs come the best stored ones, which are timed again since their times may
// be from other sizes or conditions, then the other schedules, and then the winners of other sizes
// and devices.
// What was measured on a busy device is believed only while the device is busy.
SearchPlan plan_search(const Problem& problem, const TuningKey& key, Store& store,
                       std::uint64_t seed, bool is_busy = false);

}  // namespace ks
