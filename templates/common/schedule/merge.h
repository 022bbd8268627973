// What both targets' sorts share: keys, and the merging of sorted lists. Included after a target's
// kernel.h.
#pragma once

#include "common/schedule/product.h"

namespace ks {

template <class T>
using KeyOf = Unsigned<sizeof(T) == 8 ? 8 : 4>;

// Unsigned integers that ascend in the order of the sort. NaN is the greatest, and the zeros are
// equal.
template <bool Descending, class T, int N>
KS_INLINE Vec<KeyOf<T>, N> sort_keys(const Vec<T, N>& values) {
  using Key = KeyOf<T>;
  const auto sign = splat<Key, N>(Key(1) << (8 * sizeof(Key) - 1));
  Vec<Key, N> keys;
  if constexpr (kIsFloat<T>) {
    const auto bits = bitcast<Key>(values);
    keys = where(lt(values, Vec<T, N>{}), bitwise_not(bits), bitwise_or(bits, sign));
    keys = where(ne(values, values), splat<Key, N>(~Key(0)), keys);
  } else {
    keys = T(-1) < T(1) ? bitwise_xor(cast<Key>(values), sign) : cast<Key>(values);
  }
  return Descending ? bitwise_not(keys) : keys;
}

template <class Key>
struct alignas(2 * sizeof(Key)) Entry {
  Key key;
  int32 position;
};

struct SortedRows {
  Index rows, length;
  Index count;  // Of the positions that each row gives.
  void* scratch;
  int32* positions;
};

// The sorted lists that a launch leaves: one for each `span` elements of a row, cut to the wanted
// count. Launches take turns in the two halves of the scratch memory, and the last gives positions.
template <class Config, class Key>
struct Lists {
  const SortedRows& all;
  int phase;

  KS_INLINE int64 span() const { return int64(Config::kRun) << phase; }
  KS_INLINE Index in_a_row() const { return Index((all.length + span() - 1) / span()); }
  KS_INLINE Index longest() const { return span() < all.count ? Index(span()) : all.count; }
  KS_INLINE Index length_of(Index list) const {
    const int64 left = all.length - list * span();
    return left < 0 ? 0 : least(Index(left), longest());
  }

  KS_INLINE Entry<Key>* at(Index row, Index list) const {
    const Index pitch = ceil_quotient(all.length, Config::kRun) * least(all.count, Config::kRun);
    return static_cast<Entry<Key>*>(all.scratch) + (phase % 2 * all.rows + row) * pitch +
           list * longest();
  }

  KS_INLINE void put(Index row, Index list, Index place, Entry<Key> entry) const {
    if (span() >= all.length) {
      all.positions[row * all.count + place] = entry.position;
    } else {
      at(row, list)[place] = entry;
    }
  }

  // Makes one chunk of one of these lists, from two of the launch before. Of equal keys, the first
  // list's go first. A task past the last does nothing.
  KS_INLINE void merge(Index task) const {
    const Index chunks = ceil_quotient(longest(), Config::kChunk), lists = in_a_row();
    const Index row = quotient(task, lists * chunks), list = residue(quotient(task, chunks), lists);
    const Index begin = residue(task, chunks) * Config::kChunk;
    const Index end = least(begin + Config::kChunk, length_of(list));
    if (row >= all.rows || begin >= end) return;

    const Lists before{all, phase - 1};
    const Entry<Key>* const a = before.at(row, 2 * list);
    const Entry<Key>* const b = before.at(row, 2 * list + 1);
    const Index in_a = before.length_of(2 * list), in_b = before.length_of(2 * list + 1);
    // How many of the entries before the chunk are the first list's.
    Index i = most(begin - in_b, 0);
    for (Index high = least(begin, in_a); i < high;) {
      const Index middle = i + (high - i) / 2;
      b[begin - 1 - middle].key < a[middle].key ? high = middle : i = middle + 1;
    }
    for (Index place = begin; place < end; ++place) {
      const Index j = place - i;
      const bool takes_a = j >= in_b || (i < in_a && a[i].key <= b[j].key);
      put(row, list, place, *(takes_a ? a + i : b + j));
      i += takes_a;
    }
  }
};

}  // namespace ks
