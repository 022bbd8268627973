// Happens-before within a block. It follows what the program guarantees, and not the order in
// which warps happened to run.
#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <vector>

#include "sim/exec/kernel.h"

namespace ks::sim {

// A block's clock, which ticks whenever threads synchronise.
using Time = uint32_t;

// An agent's accesses before these times are over. Agents are the block's threads, and after them
// its timelines of asynchronous operations.
struct Horizon {
  Time reads = 0;
  Time writes = 0;
  Time proxied = 0;  // these writes have also passed a fence to the async proxy

  bool covers(Time time, bool wrote) const { return time < (wrote ? writes : reads); }
  void extend(const Horizon& other);
};

struct Handover;

// The accesses that are known to be over, at some point of a block's run.
struct View {
  Horizon everyone;  // for every thread
  std::vector<Horizon> agents;
  const Handover* foreign = nullptr;  // those of earlier blocks
  // A release is a fence and then an atomic write, and an acquire is an atomic read and then a
  // fence. These are their first halves, which barriers pass on.
  const Handover* fenced = nullptr;
  const Handover* observed = nullptr;
  bool prerequisites = false;  // all those of the launches before this one

  Horizon of(unsigned agent) const { return agent < agents.size() ? agents[agent] : Horizon{}; }
  Horizon of_thread(unsigned thread) const;
  void extend(unsigned agent, const Horizon& horizon);
};

// A release that other blocks can acquire, or with no view, the union of two.
struct Handover {
  std::unique_ptr<const View> view;
  uint64_t block = 0;
  std::array<const Handover*, 2> earlier{};
};

class Ordering {
 public:
  // `handovers` is the launch's. Only a kernel whose blocks run in order adds to it.
  Ordering(unsigned warps, std::deque<Handover>& handovers);

  void start_block();
  unsigned threads() const { return static_cast<unsigned>(views_.size()); }
  Time started() const { return started_; }
  Time now() const { return now_; }
  Time tick() { return ++now_; }
  // Every thread sees every thread's accesses before this time.
  Time barrier() const { return barrier_; }

  bool sees(unsigned thread, unsigned other, Time time, bool wrote) const {
    if (time < (other < threads() ? barrier_ : started_) || other == thread) return true;
    if (other / kWarpSize == thread / kWarpSize && met(thread, other).covers(time, wrote))
      return true;
    return views_[thread] != nullptr && views_[thread]->of(other).covers(time, wrote);
  }
  // What it has learned other than from whole barriers and its own warp.
  const View& acquired(unsigned thread) const {
    static const View nothing;
    return views_[thread] != nullptr ? *views_[thread] : nothing;
  }

  // All that some lanes have done and seen so far.
  View release(unsigned warp, LaneMask lanes);
  void acquire(unsigned warp, LaneMask lanes, const View& view);
  void fence_proxy(unsigned warp, LaneMask lanes);
  void merge(View& into, const View& from);
  const Handover* unite(const Handover* a, const Handover* b);

  // The `waiting` warps, a bit each, now see all that each other did, and `arrivals`.
  void join_warps(uint32_t waiting, View arrivals);
  // Lanes have met. Their earlier reads are over; their writes are visible only after a fence.
  void join_lanes(unsigned warp, LaneMask lanes, bool fence);

 private:
  // When a warp's lanes last met: all of them, and each pair. That is too frequent for views.
  struct Meetings {
    Horizon whole_warp;
    std::array<std::array<Horizon, kWarpSize>, kWarpSize> pairs{};
  };

  Horizon met(unsigned thread, unsigned other) const {
    const Meetings& meetings = meetings_[thread / kWarpSize];
    Horizon horizon = meetings.pairs[thread % kWarpSize][other % kWarpSize];
    horizon.extend(meetings.whole_warp);
    return horizon;
  }
  void gather_views(unsigned warp, LaneMask lanes, View& into);

  std::deque<Handover>& handovers_;
  std::vector<Meetings> meetings_;
  std::vector<std::shared_ptr<const View>> views_;  // by thread
  bool any_view_ = false;
  Time now_ = 1;
  Time started_ = 1;
  Time barrier_ = 1;
};

inline void Horizon::extend(const Horizon& other) {
  reads = std::max(reads, other.reads);
  writes = std::max(writes, other.writes);
  proxied = std::max(proxied, other.proxied);
}

inline Horizon View::of_thread(unsigned thread) const {
  Horizon horizon = of(thread);
  horizon.extend(everyone);
  return horizon;
}

}  // namespace ks::sim
