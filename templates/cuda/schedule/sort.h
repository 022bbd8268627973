// Sorting on CUDA. A block sorts a run in shared memory, by a bitonic network. In the later
// launches, a thread merges a chunk.
#pragma once

#include "cuda/schedule/kernel.h"

#include "common/schedule/merge.h"

namespace ks {

template <class Config, class Keys>
KS_INLINE void sort_rows(Tasks tasks, int phase, const SortedRows& all, const Keys& keys) {
  using Key = KeyOf<ElementOf<Keys, 1>>;
  constexpr int kRun = Config::kRun, kBlock = Config::kBlock;
  const Lists<Config, Key> lists{all, phase};
  if (phase > 0) return lists.merge(Index(tasks.block) * kBlock + tasks.thread);

  __shared__ Entry<Key> entries[kRun];
  const Index row = quotient(tasks.block, lists.in_a_row()),
              run = residue(tasks.block, lists.in_a_row());
  const int length = int(least(all.length - run * kRun, kRun));
  // Entries past the row's end are as great as any, and come last by their positions.
  int padded = 2;
  while (padded < length) padded *= 2;
  for (int i = tasks.thread; i < padded; i += kBlock) {
    const Index position = run * kRun + i;
    entries[i] = {
        i < length
            ? lane(sort_keys<Config::kDescending != 0>(keys(Packet<1, true>{row, 0, position})), 0)
            : ~Key(0),
        int32(position)};
  }
  __syncthreads();
  for (int size = 2; size <= padded; size *= 2) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      for (int pair = tasks.thread; pair < padded / 2; pair += kBlock) {
        const int i = 2 * pair - (pair & (distance - 1));
        const Entry<Key> a = entries[i], b = entries[i + distance];
        const bool descends = b.key < a.key || (b.key == a.key && b.position < a.position);
        if (descends != ((i & size) == 0)) continue;
        entries[i] = b;
        entries[i + distance] = a;
      }
      __syncthreads();
    }
  }
  for (int i = tasks.thread; i < lists.length_of(run); i += kBlock)
    lists.put(row, run, i, entries[i]);
}

}  // namespace ks
