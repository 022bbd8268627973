// A product with many rows, whose matrix is dequantised once, by a first launch, into scratch
// memory. The gemm then copies it from there as it would a dense one.
#pragma once

#include "cuda/schedule/gemm.h"

namespace ks {

// Each block takes one tile of the matrix through shared memory, and so writes it in whole lines
// however its packets lie. The copy is made of whole tiles, in the order that the gemm reads them.
template <class Config, class Columns>
class DequantizedCopy {
  using Loader =
      TileLoader<Config::kBlock, Config::kColumns, Config::kSizeK, Config::kColumnsAlongK,
                 Config::kDequantizingWidth,
                 Ragged<Config::kDequantizingTail, Config::kRaggedColumns, Config::kRaggedK>,
                 Columns>;
  using Tile = typename Loader::Tile;
  using T = typename Tile::T;
  static constexpr int kChunk = Tile::kChunk, kElements = Config::kColumns * Config::kSizeK;

 public:
  const Extents& extents;
  void* scratch;

  KS_INLINE void write_tile(Index number, const Columns& columns) const {
    const Index panel = quotient(number, steps());
    Loader loader(columns, shared_memory, quotient(panel, panels()), extents.columns,
                  extents.size_k);
    loader.fetch(residue(panel, panels()) * Config::kColumns, residue(number, steps()), 0);
    loader.put(0);
    __syncthreads();  // The whole tile.
    for (uint32 i = threadIdx.x * kChunk; i < kElements; i += Config::kBlock * kChunk) {
      const char* const from = shared_memory + Tile::offset(i / Tile::kLength, i % Tile::kLength);
      store<kChunkBytes>(tile(number) + i,
                         load<kChunk, kChunkBytes>(reinterpret_cast<const T*>(from)));
    }
  }

  // As a factor's functor: the address of a chunk.
  template <class At>
  KS_INLINE const T* operator()(const At& at) const {
    const Index column = Tile::kAlongK ? at.line : at.packet * kChunk;
    const Index k = Tile::kAlongK ? at.packet * kChunk : at.line;
    const Index panel = at.segment * panels() + quotient(column, Config::kColumns);
    return tile(panel * steps() + quotient(k, Config::kSizeK)) +
           residue(at.line, Tile::kStrips) * Tile::kLength +
           residue(at.packet * kChunk, Tile::kLength);
  }

  KS_INLINE void* end() const { return tile(extents.batches * panels() * steps()); }

 private:
  KS_INLINE Index panels() const { return ceil_quotient(extents.columns, Config::kColumns); }
  KS_INLINE Index steps() const { return ceil_quotient(extents.size_k, Config::kSizeK); }
  KS_INLINE T* tile(Index number) const { return static_cast<T*>(scratch) + number * kElements; }
};

template <class Config, class Rows, class Columns, class Results>
KS_INLINE void dequantize_first(Tasks tasks, Phase phase, const Extents& extents, const Rows& rows,
                                const Columns& columns, const Results& results) {
  const DequantizedCopy<Config, Columns> copy{extents, phase.scratch};
  if (phase.number == 0) return copy.write_tile(tasks.block, columns);
  gemm<Config>(tasks, Phase{phase.number - 1, copy.end()}, extents, rows, copy, results);
}

}  // namespace ks
