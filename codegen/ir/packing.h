#pragma once

// The layout in which a constant, quantised matrix is kept. It is the same for every target.
//
// The matrix is cut into panels of 32 columns, and a panel into chunks of 32 elements of K. Each
// buffer is [panel][chunk or group][column], so that a vector has a lane for each column and no
// sum ever crosses lanes.
//
// A column's chunk of b-bit codes is b words. Word i of every chunk lies in stream i, which is such
// an array: a core reads several streams a quarter faster than one.
//
// The bits of a code are split into planes of 8, 4, 2 or 1, widest first. The plane of width w that
// starts at bit s has words s to s + w. Byte j of a word holds 8 / w fields, for the elements
// 4 * quad + j of as many consecutive quads, so that one shift and one mask give four codes that
// are ready for an integer dot product.

#include <cstdint>
#include <optional>

#include "codegen/ir/value_dag.h"

namespace ks {

inline constexpr int kPanelColumns = 32;
inline constexpr int kChunkK = 32;

// The words from one stream to the next. A gap keeps them out of each other's cache sets.
constexpr std::int64_t stream_pitch(std::int64_t columns, std::int64_t size_k) {
  const std::int64_t panels = (columns + kPanelColumns - 1) / kPanelColumns;
  return (panels * (size_k / kChunkK) | 3) * kPanelColumns;
}

// A packed factor as  scale * (slope * level(code) + offset).
struct Packing {
  ValueId words = kNoValue;  // A load from the buffer of codes.
  int bits = 0;
  std::int64_t pitch = 0;  // See stream_pitch().
  Expr first_panel;        // Experts are packed as one matrix, each one's columns after the last's.

  ValueId code = kNoValue;   // An argument, which is a uint8 or a float8,
  ValueId level = kNoValue;  // and what it stands for.
  // Set if the level is just the code less this. Otherwise it needs a table.
  std::optional<std::int64_t> zero_point;

  // Any of these may be absent.
  ValueId scale = kNoValue;
  ValueId slope = kNoValue;
  ValueId offset = kNoValue;
  int group = kChunkK;  // The elements of a chunk that share them.
};

}  // namespace ks
