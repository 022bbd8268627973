#include "sim/exec/ordering.h"

#include <algorithm>
#include <utility>

namespace ks::sim {

void View::extend(unsigned agent, const Horizon& horizon) {
  if (agent >= agents.size()) agents.resize(agent + 1);
  agents[agent].extend(horizon);
}

Ordering::Ordering(unsigned warps, std::deque<Handover>& handovers)
    : handovers_(handovers), meetings_(warps), views_(size_t{warps} * kWarpSize) {}

void Ordering::start_block() {
  // Time runs on from block to block, so that nothing needs clearing until it could wrap.
  if (now_ > ~Time{0} / 2) {
    std::ranges::fill(meetings_, Meetings{});
    now_ = 0;
  }
  started_ = barrier_ = ++now_;
  if (std::exchange(any_view_, false)) std::ranges::fill(views_, nullptr);
}

const Handover* Ordering::unite(const Handover* a, const Handover* b) {
  if (a == nullptr || b == nullptr || a == b) return a != nullptr ? a : b;
  if (a->earlier[0] == b || a->earlier[1] == b) return a;
  if (b->earlier[0] == a || b->earlier[1] == a) return b;
  return &handovers_.emplace_back(Handover{.earlier = {a, b}});
}

void Ordering::merge(View& into, const View& from) {
  into.everyone.extend(from.everyone);
  into.prerequisites |= from.prerequisites;
  into.agents.resize(std::max(into.agents.size(), from.agents.size()));
  for (size_t i = 0; i < from.agents.size(); ++i) into.agents[i].extend(from.agents[i]);
  into.foreign = unite(into.foreign, from.foreign);
  into.fenced = unite(into.fenced, from.fenced);
  into.observed = unite(into.observed, from.observed);
}

void Ordering::gather_views(unsigned warp, LaneMask lanes, View& into) {
  const View* last = nullptr;
  for_each_lane(lanes, [&](unsigned lane) {
    const View* view = views_[warp * kWarpSize + lane].get();
    if (view != nullptr && std::exchange(last, view) != view) merge(into, *view);
  });
}

View Ordering::release(unsigned warp, LaneMask lanes) {
  ++now_;
  const unsigned first = warp * kWarpSize;
  View view{.everyone = {barrier_, barrier_}, .agents = std::vector<Horizon>(first + kWarpSize)};
  for_each_lane(lanes, [&](unsigned lane) { view.agents[first + lane] = {now_, now_}; });
  for_each_lane(~lanes, [&](unsigned other) {
    for_each_lane(lanes, [&](unsigned lane) {
      view.agents[first + other].extend(met(first + lane, first + other));
    });
  });
  gather_views(warp, lanes, view);
  return view;
}

void Ordering::acquire(unsigned warp, LaneMask lanes, const View& view) {
  any_view_ = true;
  // Neighbours that shared a view share the next one too.
  std::shared_ptr<const View> before;
  std::shared_ptr<View> after;
  for_each_lane(lanes, [&](unsigned lane) {
    std::shared_ptr<const View>& own = views_[warp * kWarpSize + lane];
    if (after == nullptr || own != before) {
      before = own;
      after = std::make_shared<View>(view);
      if (before != nullptr) merge(*after, *before);
    }
    own = after;
  });
}

void Ordering::fence_proxy(unsigned warp, LaneMask lanes) {
  View view = release(warp, lanes);
  view.everyone = {.proxied = view.everyone.writes};
  for (Horizon& horizon : view.agents) horizon = {.proxied = horizon.writes};
  acquire(warp, lanes, {view.everyone, std::move(view.agents)});
}

void Ordering::join_warps(uint32_t waiting, View arrivals) {
  const bool whole_block = static_cast<size_t>(std::popcount(waiting)) == meetings_.size();
  if (whole_block) {
    barrier_ = ++now_;
    if (!any_view_) return;
  }
  for_each_lane(waiting, [&](unsigned warp) {
    whole_block ? gather_views(warp, kAllLanes, arrivals)
                : merge(arrivals, release(warp, kAllLanes));
  });
  any_view_ = true;
  const auto common = std::make_shared<const View>(std::move(arrivals));
  for_each_lane(waiting,
                [&](unsigned warp) { std::fill_n(&views_[warp * kWarpSize], kWarpSize, common); });
}

void Ordering::join_lanes(unsigned warp, LaneMask lanes, bool fence) {
  ++now_;
  const Horizon horizon{now_, fence ? now_ : 0};
  Meetings& meetings = meetings_[warp];
  if (lanes == kAllLanes) {
    meetings.whole_warp.extend(horizon);
  } else {
    for_each_lane(lanes, [&](unsigned a) {
      for_each_lane(lanes, [&](unsigned b) { meetings.pairs[a][b].extend(horizon); });
    });
  }
  if (!fence || !any_view_) return;
  const auto common = std::make_shared<View>();
  gather_views(warp, lanes, *common);
  for_each_lane(lanes, [&](unsigned lane) { views_[warp * kWarpSize + lane] = common; });
}

}  // namespace ks::sim
