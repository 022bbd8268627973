#include "tuner/measure/finals.h"

#include <algorithm>

#include "tuner/measure/statistics.h"

namespace ks {
namespace {

constexpr std::size_t kFewestRounds = 5;
constexpr std::size_t kMostRounds = 41;

}  // namespace

TimedConfig Finalist::summary() const {
  return {config, vector_type, median(seconds), interquartile_range(seconds)};
}

void race(std::vector<Finalist>& finalists,
          const std::function<std::optional<double>(const Finalist&)>& time,
          const std::function<bool()>& has_time) {
  for (Finalist& finalist : finalists) finalist.seconds.clear();
  for (std::size_t round = 0; round < kMostRounds; ++round) {
    if (round >= kFewestRounds && !has_time()) return;
    for (std::size_t i = 0; i < finalists.size(); ++i) {
      Finalist& finalist = finalists[(round + i) % finalists.size()];
      if (const auto seconds = time(finalist)) finalist.seconds.push_back(*seconds);
    }
    std::erase_if(finalists, [&](const Finalist& f) { return f.seconds.size() == round; });
  }
}

const Finalist& choose_winner(const std::vector<Finalist>& finalists, bool estimated) {
  std::vector<const Finalist*> order;
  for (const Finalist& finalist : finalists) order.push_back(&finalist);
  const auto challengers =
      std::find_if(order.begin(), order.end(), [](const Finalist* f) { return f->is_challenger; });
  std::stable_sort(challengers, order.end(), [](const Finalist* a, const Finalist* b) {
    return median(a->seconds) < median(b->seconds);
  });

  const Finalist* holder = order.front();
  for (const Finalist* finalist : order) {
    if (is_clearly_ahead(finalist->seconds, holder->seconds, estimated)) holder = finalist;
  }
  return *holder;
}

}  // namespace ks
