// Sorting on the CPU. A task sorts a run. If few of it are wanted, it holds only the elements that
// beat the last of the best so far, and passes over most packets with one comparison. In the later
// launches, a task merges a chunk.
#pragma once

#include "cpu/schedule/kernel.h"

#include "common/schedule/merge.h"

namespace ks {

// Keys with their positions, where equal keys are always in the order of their positions.
template <class Key, int Capacity, int Lanes>
class Candidates {
 public:
  int count = 0;

  KS_INLINE Entry<Key> operator[](int i) const { return {keys_[side_][i], positions_[side_][i]}; }

  KS_INLINE void add_all(const Vec<Key, Lanes>& keys, int32 first, int lanes) {
    store(keys_[side_] + count, keys);
    store(positions_[side_] + count, iota<int32, Lanes>(first));
    count += lanes;
  }

  KS_INLINE void add_those_below(Key bound, const Vec<Key, Lanes>& packet, int32 first, int lanes) {
    Key keys[Lanes];
    store(keys, packet);
    for (int i = 0; i < lanes; ++i) {
      keys_[side_][count] = keys[i];
      positions_[side_][count] = first + i;
      count += keys[i] < bound;
    }
  }

  __attribute__((noinline)) void sort() {
    count <= 10 * Lanes ? sort_by_counting() : sort_by_digits();
  }

 private:
  KS_INLINE void move(int from, int to) {
    keys_[1 - side_][to] = keys_[side_][from];
    positions_[1 - side_][to] = positions_[side_][from];
  }

  // Each key's place is the number of those that go before it. That is quadratic, but has no
  // branch.
  KS_INLINE void sort_by_counting() {
    using Ranks = Vec<Key, Lanes>;
    const Key* const keys = keys_[side_];
    for (int first = 0; first < count; first += Lanes) {
      const auto own = load<Lanes>(keys + first);
      const int end = int(least(first + Lanes, count));
      const auto other = [&](int j) KS_LAMBDA { return splat<Key, Lanes>(keys[j]); };
      Ranks ranks{};
      const auto count_if = [&](const auto& goes_before) KS_LAMBDA {
        ranks = where(goes_before, add(ranks, splat<Key, Lanes>(1)), ranks);
      };
      for (int j = 0; j < first; ++j) count_if(le(other(j), own));
      for (int j = first; j < end; ++j) {
        const auto is_earlier = lt(splat<Key, Lanes>(j - first), iota<Key, Lanes>(0));
        count_if(bitwise_or(lt(other(j), own), bitwise_and(eq(other(j), own), is_earlier)));
      }
      for (int j = end; j < count; ++j) count_if(lt(other(j), own));
      Key places[Lanes];
      store(places, ranks);
      for (int i = first; i < end; ++i) move(i, int(places[i - first]));
    }
    side_ = 1 - side_;
  }

  KS_INLINE void sort_by_digits() {
    int places[sizeof(Key)][256] = {};
    for (int i = 0; i < count; ++i) {
      KS_UNROLL
      for (unsigned byte = 0; byte < sizeof(Key); ++byte)
        ++places[byte][uint8(keys_[side_][i] >> 8 * byte)];
    }
    for (unsigned byte = 0; byte < sizeof(Key); ++byte) {
      const Key* const keys = keys_[side_];
      const int32* const positions = positions_[side_];
      if (places[byte][uint8(keys[0] >> 8 * byte)] == count) continue;
      for (int digit = 0, sum = 0; digit < 256; ++digit) {
        sum += places[byte][digit];
        places[byte][digit] = sum - places[byte][digit];
      }
      side_ = 1 - side_;
      Key* const new_keys = keys_[side_];
      int32* const new_positions = positions_[side_];
      for (int i = 0, end = count; i < end; ++i) {
        const int place = places[byte][uint8(keys[i] >> 8 * byte)]++;
        new_keys[place] = keys[i];
        new_positions[place] = positions[i];
      }
    }
  }

  Key keys_[2][Capacity + Lanes];
  int32 positions_[2][Capacity + Lanes];
  int side_ = 0;
};

template <class Config, class Key, class Keys>
KS_INLINE void sort_run(const Lists<Config, Key>& lists, Index row, Index run, const Keys& keys) {
  constexpr int kWidth = Config::kWidth;
  const Index length = lists.all.length, end = least((run + 1) * Config::kRun, length);
  const int wanted = int(lists.length_of(run));
  const int room = int(least(Config::kHeld, most(2 * wanted, 128)));
  Candidates<Key, Config::kHeld, kWidth> held;
  bool is_bounded = false;
  Key bound = 0;
  for (Index first = run * Config::kRun; first < end; first += kWidth) {
    const auto at = packet_at<kWidth, Config::kTail>(0, row, quotient(first, kWidth), length);
    const auto packet = sort_keys<Config::kDescending != 0>(padded(keys, at));
    if (is_bounded && !any(lt(packet, splat<Key, kWidth>(bound)))) continue;
    if (held.count + kWidth > room && held.count > wanted) {
      held.sort();
      held.count = wanted;
      bound = held[wanted - 1].key;
      is_bounded = true;
    }
    is_bounded ? held.add_those_below(bound, packet, int32(first), at.count)
               : held.add_all(packet, int32(first), at.count);
  }
  held.sort();
  for (int i = 0; i < wanted; ++i) lists.put(row, run, i, held[i]);
}

template <class Config, class Keys>
KS_INLINE void sort_rows(Tasks tasks, int phase, const SortedRows& all, const Keys& keys) {
  const Lists<Config, KeyOf<ElementOf<Keys, Config::kWidth>>> lists{all, phase};
  if (all.count == 0) return;
  for (Index task = tasks.begin; task < tasks.end; ++task) {
    phase > 0
        ? lists.merge(task)
        : sort_run(lists, quotient(task, lists.in_a_row()), residue(task, lists.in_a_row()), keys);
  }
}

}  // namespace ks
