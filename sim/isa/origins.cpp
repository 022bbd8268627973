#include "sim/isa/flow_graph.h"

namespace ks::sim {

void trace_store_origins(Kernel& kernel) {
  std::vector<Origins> origins(kernel.row_count);
  for (bool changed = true; changed;) {
    changed = false;
    for (const Step& step : kernel.steps) {
      // An access of no bytes loads a parameter at a fixed offset.
      Origins from = step.bytes != 0 ? kLoadedOrigin : 0;
      for (unsigned i = 0; i < step.sources && step.bytes == 0; ++i)
        from |= origins[step.rows[step.results + i]];
      for (unsigned i = 0; i < step.results; ++i) {
        if (step.bytes == 0 && step.space == Space::Param)
          from = origin_of_parameter(step.offset + 4 * i);
        changed |= (from & ~origins[step.rows[i]]) != 0;
        origins[step.rows[i]] |= from;
      }
    }
  }
  for (Step& step : kernel.steps) {
    if (!step.semantics.writes || (step.space != Space::Global && step.space != Space::Generic))
      continue;
    const Origins address = origins[step.rows[step.results]] | origins[step.rows[step.results + 1]];
    step.semantics.scatters = (address & kLoadedOrigin) != 0;
    kernel.store_origins |= address;
  }
}

}  // namespace ks::sim
