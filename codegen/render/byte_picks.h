#pragma once

#include <vector>

namespace ks {

// Bytes at known places, as a few loads side by side and one shuffle of the result.
struct BytePicks {
  int size = 1;             // Of each load.
  std::vector<int> starts;  // Of each load. Their count is a power of two.
  std::vector<int> lanes;   // Where each wanted byte is among the loaded ones, or -1 for any.

  bool are_in_place() const;  // Then there is no shuffle.
};

// In both, `bytes` count from `first`, with -1 for any, and only `count` from there may be read.

// For a vector unit, which loads from any address and shuffles within blocks of 16 bytes.
BytePicks pick_blocks(const std::vector<int>& bytes, int first, int count);

// For a GPU, whose loads are aligned. Byte 0 has `alignment`, and a `count` of 0 sets no limit.
BytePicks pick_aligned(const std::vector<int>& bytes, int first, int count, int alignment);

}  // namespace ks
