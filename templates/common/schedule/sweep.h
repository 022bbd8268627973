// The passes of a kernel that reduces or scans, for both targets and both orientations.
//
// A `Team` is the threads that share one reduction. It has:
//   id, count        which of how many reductions this is
//   steps            how many packets the reduction has
//   rank, kSize      this thread, and the number of them
//   live             false for a thread that only keeps its neighbours company at barriers
//   kTotalLanes      the lanes of a result
//   walk(span, f)    calls f on this thread's share of the steps
//   walk_together    the same, but all threads make each call, some with no lanes
//   combine, scan    across the lanes and threads that belong together
#pragma once

#include "common/schedule/combiner.h"
#include "common/schedule/packet.h"

namespace ks {

struct Span {
  Index begin, end;
  Index length;  // At least end - begin, and the same for all teams.
};

// When there are too few reductions to fill the device, `count` teams share each. Every pass is
// then a launch of its own, the `phase`, which leaves its partial results in `scratch`.
struct Split {
  Index count = 1;
  Index active = 1;  // The teams per reduction in this launch.
  Index phase = 0;
  void* scratch = nullptr;
};

template <class T, int N, int TotalLanes>
struct Prefix {
  Vec<T, N> inclusive;
  Vec<T, TotalLanes> total;
};

// A float32 sum of many steps is blocked: short runs add up in float32, and the runs in float64.
template <class Config, class Combiner, class T>
using Wide = If<Config::kLong && kIsSame<Combiner, Sum> && kIsSame<T, float32>, float64, T>;

template <class Combiner, class T, int N, bool Whole>
KS_INLINE Vec<T, N> without_spare_lanes(const Packet<N, Whole>& at, const Vec<T, N>& v) {
  if constexpr (Whole) {
    return v;
  } else {
    return where(within(at, splat<bool, N>(true)), v, Combiner::template identity<T, N>());
  }
}

// Over which of a split reduction's parts an accumulator's total runs.
enum class Parts { kAll, kEarlier };

// `Id` tells a kernel's accumulators apart, in scratch and in shared memory.
template <class Sweep, class Combiner, class T, int Id, Parts Over = Parts::kAll>
class Accumulator {
  using Config = typename Sweep::Config;
  using Team = typename Sweep::Team;
  using Earlier = Wide<Config, Combiner, T>;
  static constexpr int kWidth = Config::kWidth;
  static constexpr int kLanes = Team::kTotalLanes;
  static constexpr int kAlign = kLanes * sizeof(T) < 16 ? kLanes * sizeof(T) : 16;

 public:
  template <bool Whole>
  KS_INLINE void add(const Packet<kWidth, Whole>& at, const Vec<T, kWidth>& v) {
    recent_ = Combiner{}(recent_, without_spare_lanes<Combiner>(at, v));
  }

  KS_INLINE Vec<T, kLanes> total() const { return total_; }

  KS_INLINE void end_run() {
    if constexpr (!kIsSame<Earlier, T>) {
      earlier_ = Combiner{}(earlier_, cast<Earlier>(recent_));
      recent_ = Combiner::template identity<T, kWidth>();
    }
  }

  KS_INLINE void finish(const Team& team) {
    if constexpr (!kIsSame<Earlier, T>) recent_ = cast<T>(earlier_);
    total_ = team.template combine<Id>(Combiner{}, recent_);
  }

  KS_INLINE void publish(const Team& team, const Split& split, Index part) const {
    if (team.live && team.rank == 0) store<kAlign>(partial(team, split, part), total_);
  }

  KS_INLINE void collect(const Team& team, const Split& split, Index own_part) {
    auto sum = Combiner::template identity<T, kLanes>();
    const Index end = Over == Parts::kAll ? split.count : own_part;
    for (Index part = team.rank; part < end; part += Team::kSize) {
      sum = Combiner{}(sum, load<kLanes, kAlign>(partial(team, split, part)));
    }
    total_ = team.template combine<Id>(Combiner{}, sum);
  }

 private:
  // Each accumulator has 8 bytes for every lane of every part.
  static KS_INLINE T* partial(const Team& team, const Split& split, Index part) {
    int64* const region =
        static_cast<int64*>(split.scratch) + int64{Id} * team.count * split.count * kLanes;
    const int64 place =
        kLanes == 1 ? int64{team.id} * split.count + part : int64{part} * team.count + team.id;
    return reinterpret_cast<T*>(region) + place * kLanes;
  }

  Vec<T, kWidth> recent_ = Combiner::template identity<T, kWidth>();
  Vec<Earlier, kWidth> earlier_ = Combiner::template identity<Earlier, kWidth>();
  Vec<T, kLanes> total_;
};

// The running total of a scan.
template <class Sweep, class Combiner, class T, int Id>
class Scanner {
  using Team = typename Sweep::Team;
  using Carry = Wide<typename Sweep::Config, Combiner, T>;
  static constexpr int kWidth = Sweep::Config::kWidth;
  static constexpr int kLanes = Team::kTotalLanes;

 public:
  KS_INLINE explicit Scanner(const Sweep& sweep,
                             Vec<T, kLanes> start = Combiner::template identity<T, kLanes>())
      : team_(sweep.team), carry_(cast<Carry>(start)) {}

  template <bool Whole>
  KS_INLINE Vec<T, kWidth> add(const Packet<kWidth, Whole>& at, const Vec<T, kWidth>& v) {
    const auto prefix = team_.template scan<Id>(Combiner{}, without_spare_lanes<Combiner>(at, v));
    const auto before = cast<T>(carry_);
    carry_ = Combiner{}(carry_, cast<Carry>(prefix.total));
    if constexpr (kLanes == 1) {
      return Combiner{}(broadcast<kWidth>(before), prefix.inclusive);
    } else {
      return Combiner{}(before, prefix.inclusive);
    }
  }

 private:
  const Team& team_;
  Vec<Carry, kLanes> carry_;
};

// Values that one pass leaves for a later one, in registers on CUDA and on the stack on the CPU.
template <class Config, class T>
struct Kept {
  Vec<T, Config::kWidth> slots[Config::kResident];

  template <class At>
  KS_INLINE Vec<T, Config::kWidth>& operator[](const At& at) {
    return slots[at.slot];
  }
};

template <class ConfigType, class TeamType>
class Sweep {
 public:
  using Config = ConfigType;
  using Team = TeamType;

  KS_INLINE Sweep(const Team& threads, const Split& split, Index part)
      : team(threads), split_(split), part_(part) {
    const Index length = Config::kSplit ? ceil_quotient(team.steps, split.count) : team.steps;
    const Index begin = Config::kSplit ? least(part * length, team.steps) : 0;
    span_ = {begin, team.live ? least(begin + length, team.steps) : begin, length};
  }

  // A pass that feeds accumulators. Returns false if their totals need another launch.
  template <class F, class... Accumulators>
  KS_INLINE bool reduce(F f, Accumulators&... accumulators) {
    const int pass = passes_++;
    if (Config::kSplit && pass < split_.phase) {
      (accumulators.collect(team, split_, part_), ...);
      return true;
    }
    if constexpr (Config::kLong) {
      constexpr Index kRun = Config::kRunSteps * Team::kSize;
      for (Index begin = span_.begin; begin < span_.end; begin += kRun) {
        team.walk({begin, least(begin + kRun, span_.end), kRun}, f);
        (accumulators.end_run(), ...);
      }
    } else {
      team.walk(span_, f);
    }
    (accumulators.finish(team), ...);
    if constexpr (Config::kSplit) (accumulators.publish(team, split_, part_), ...);
    return !Config::kSplit;
  }

  template <class F>
  KS_INLINE void for_each(F f) const {
    team.walk(span_, f);
  }

  // A pass that feeds scanners.
  template <class F>
  KS_INLINE void in_order(F f) const {
    team.walk_together(span_, f);
  }

  // True for one thread of each reduction.
  KS_INLINE bool is_leader() const { return team.live && team.rank == 0 && part_ == 0; }

  const Team team;

 private:
  const Split split_;
  const Index part_;
  Span span_;
  int passes_ = 0;
};

}  // namespace ks
