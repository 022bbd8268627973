// Repacking on the CPU. A task is a panel.
#pragma once

#include "cpu/schedule/kernel.h"

#include "common/schedule/panels.h"

namespace ks {

template <class Config, class F>
KS_INLINE void for_each_chunk(Tasks tasks, F f) {
  for (Index panel = tasks.begin; panel < tasks.end; ++panel) {
    for (Index chunk = 0; chunk < Config::kSizeK / kChunkK; ++chunk) {
#pragma GCC unroll 1
      for (int i = 0; i < kPanelColumns; ++i)
        f(ChunkToPack<Config>{panel * kPanelColumns + i, chunk});
    }
  }
}

}  // namespace ks
