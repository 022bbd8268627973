// Which rows meet which expert. Included after a target's kernel.h.
#pragma once

#include "common/schedule/product.h"

namespace ks {

// Up to a tile's height of rows that share an expert. `first` counts in the sorted order.
struct ExpertTile {
  int32 expert, first, rows;
};

template <int Rows, class Choice>
struct Routes {
  int32* memory;
  Index rows, experts;
  const Choice& choice;

  KS_INLINE int32* order() const { return next_places() + experts; }

  KS_INLINE ExpertTile tile(Index number) const {
    if constexpr (Rows == 1) return {expert_of(number), int32(number), 1};
    return number < tile_count() ? tiles()[number] : ExpertTile{};
  }

  // A counting sort. No result depends on a row's place among those of its expert.
  template <class Crew>
  KS_INLINE void sort(const Crew& crew) const {
    for (Index e = crew.rank; e < experts; e += crew.size) counts()[e] = 0;
    crew.meet();
    for (Index row = crew.rank; row < rows; row += crew.size)
      crew.increment(counts() + expert_of(row));
    crew.meet();
    int32 summed = 0, first = 0, number = 0;
    for (int32 e = crew.rank; e < experts; e += crew.size) {
      for (; summed < e; ++summed) {
        first += counts()[summed];
        number += (counts()[summed] + Rows - 1) / Rows;
      }
      next_places()[e] = first;
      int32 own = number;
      for (int32 done = 0; done < counts()[e]; done += Rows)
        tiles()[own++] = {e, first + done, int32(least(counts()[e] - done, Rows))};
      if (e == experts - 1) tile_count() = own;
    }
    crew.meet();
    for (Index row = crew.rank; row < rows; row += crew.size)
      order()[crew.increment(next_places() + expert_of(row))] = int32(row);
  }

 private:
  KS_INLINE int32 expert_of(Index row) const {
    return int32(lane(choice(Packet<1, true>{row}), 0));
  }

  KS_INLINE int32& tile_count() const { return *memory; }
  KS_INLINE int32* counts() const { return memory + 1; }
  KS_INLINE int32* next_places() const { return counts() + experts; }
  KS_INLINE ExpertTile* tiles() const { return reinterpret_cast<ExpertTile*>(order() + rows); }
};

template <int Rows, class Choice>
KS_INLINE Routes<Rows, Choice> routes_of(void* scratch, Index rows, Index experts,
                                         const Choice& choice) {
  return {static_cast<int32*>(scratch), rows, experts, choice};
}

}  // namespace ks
