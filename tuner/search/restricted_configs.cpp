#include "tuner/search/restricted_configs.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <set>

namespace ks {
namespace {

// In values tried. Listing and sampling may each take about a second.
constexpr std::int64_t kMostSteps = 1'000'000;
constexpr std::int64_t kMostStepsInADescent = 2'000;

// A depth-first walk that gives one parameter a value at each level.
class SpaceWalk {
 public:
  SpaceWalk(const SearchSpace& space, std::span<const Restriction> restrictions, std::uint64_t seed)
      : random_(seed) {
    // Restricted parameters come first, so that a dead end is met before the others multiply it.
    for (const Restriction& restriction : restrictions) {
      std::size_t depth = 0;
      for (const std::string& name : restriction.parameters)
        depth = std::max(depth, level_of(*std::ranges::find(space, name, &Parameter::name)) + 1);
      due_.resize(levels_.size() + 1);
      due_[depth].push_back(&restriction);
    }
    for (const Parameter& parameter : space) level_of(parameter);
    due_.resize(levels_.size() + 1);
    ranks_.resize(levels_.size());
  }

  ConfigPool pool(std::size_t most) && {
    steps_left_ = kMostSteps;
    const bool is_whole = !descend(0, false, [&] {
      found_.insert(ranks_);
      return found_.size() > most;
    });
    if (found_.size() > most) found_.clear();  // They lie in one corner.
    for (std::int64_t left = kMostSteps; !is_whole && left > 0 && found_.size() < most;) {
      steps_left_ = kMostStepsInADescent;
      descend(0, true, [&] { return found_.insert(ranks_), true; });
      left -= kMostStepsInADescent - steps_left_;
    }

    ConfigPool result{.is_whole = is_whole};
    for (const RankList& ranks : found_) {
      Config& config = result.configs.emplace_back();
      for (std::size_t k = 0; k < ranks.size(); ++k)
        config[levels_[k]->name] = levels_[k]->values[ranks[k]];
    }
    return result;
  }

 private:
  using RankList = std::vector<std::uint16_t>;

  std::size_t level_of(const Parameter& parameter) {
    const std::size_t level = std::ranges::find(levels_, &parameter) - levels_.begin();
    if (level == levels_.size()) levels_.push_back(&parameter);
    return level;
  }

  // Returns whether it ended early: at a point where `visit` said so, or for lack of steps.
  bool descend(std::size_t depth, bool shuffles, const std::function<bool()>& visit) {
    const auto holds = [&](const Restriction* restriction) { return restriction->holds(config_); };
    if (!std::ranges::all_of(due_[depth], holds)) return false;
    if (depth == levels_.size()) return visit();

    const auto& [name, values] = *levels_[depth];
    RankList order(values.size());
    std::iota(order.begin(), order.end(), 0);
    for (std::size_t k = 0; k < order.size(); ++k) {
      if (shuffles) std::swap(order[k], order[k + random_() % (order.size() - k)]);
      config_[name] = values[ranks_[depth] = order[k]];
      if (--steps_left_ <= 0 || descend(depth + 1, shuffles, visit)) return true;
    }
    return false;
  }

  std::vector<const Parameter*> levels_;
  std::vector<std::vector<const Restriction*>> due_;  // By how many levels have values.
  std::mt19937_64 random_;
  std::int64_t steps_left_ = 0;
  Config config_;
  RankList ranks_;
  std::set<RankList> found_;
};

}  // namespace

ConfigPool restricted_configs(const SearchSpace& space, std::span<const Restriction> restrictions,
                              std::uint64_t seed, std::size_t most) {
  return SpaceWalk(space, restrictions, seed).pool(most);
}

}  // namespace ks
