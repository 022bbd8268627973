// Repacking on CUDA. Neighbouring threads write neighbouring columns of a chunk.
#pragma once

#include "cuda/schedule/kernel.h"

#include "common/schedule/panels.h"

namespace ks {

template <class Config, class F>
KS_INLINE void for_each_chunk(Tasks tasks, F f) {
  constexpr Index kChunks = Config::kSizeK / kChunkK;
  const Index number = quotient(Index(tasks.block) * Config::kBlock + tasks.thread, kPanelColumns);
  const Index first = quotient(number, kChunks) * kPanelColumns;
  if (first < Config::kColumns)
    f(ChunkToPack<Config>{first + Index(tasks.thread % kPanelColumns), residue(number, kChunks)});
}

}  // namespace ks
