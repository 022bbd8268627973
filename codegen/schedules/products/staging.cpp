#include "codegen/schedules/products/staging.h"

#include <algorithm>
#include <map>
#include <set>

#include "codegen/schedules/products/quantized_writer.h"

namespace ks {

std::optional<std::int64_t> stride_of(const Window& window) {
  if (window.mask != kNoValue || window.base.uses(AtomKind::Indirect)) return std::nullopt;
  std::int64_t stride = 0;
  for (const Term& term : window.base.terms()) {
    bool moves = false;
    Expr::sum({term}).for_each_variable([&](const Atom& variable) {
      moves |= variable.kind == AtomKind::Loop && variable.id == kPacket;
    });
    if (!moves) continue;
    if (term.factors.size() > 1 || !term.factors[0]->is_variable()) return std::nullopt;
    stride = term.coefficient;
  }
  return stride;
}

int StagedRun::bytes_for(std::int64_t steps) const {
  const std::int64_t bytes = (steps - 1) * step_bytes + span_bytes;
  return static_cast<int>((bytes + 2 * std::int64_t{kWidestAccess} - 2) / kWidestAccess *
                          kWidestAccess);
}

std::vector<StagedRun> staged_runs(const CodeTile& tile) {
  const Kernel kernel = step_scope(tile);
  std::vector<StagedRun> runs;
  std::set<int> unfit;
  for (int slab = 0; slab < tile.slabs(); ++slab) {
    const LaneFacts facts(kernel, tile.whole_step(slab));
    // A functor sees a buffer through one pointer, so all its loads must share a window.
    std::map<int, int> windows;
    for (const Access& access : kernel.accesses()) {
      if (access.load == kNoValue || facts[access.load].is_constant()) continue;
      const int window = facts[access.load].window;
      if (window < 0 || windows.try_emplace(access.buffer, window).first->second != window)
        unfit.insert(access.buffer);
    }
    for (const auto& [buffer, id] : windows) {
      const Window& window = facts.window(id);
      const std::int64_t stride = stride_of(window).value_or(0) * (tile.step / tile.unit);
      if (stride <= 0 || stride > 2 * window.count) unfit.insert(buffer);
      const int size = size_of(kernel.buffers[buffer].dtype);
      const StagedRun run{buffer,
                          {slab},
                          window.base + window.first,
                          static_cast<int>(stride) * size,
                          static_cast<int>(window.count) * size};
      const auto same = std::ranges::find_if(runs, [&](const StagedRun& other) {
        return other.buffer == run.buffer && other.first == run.first &&
               other.span_bytes == run.span_bytes;
      });
      same == runs.end() ? runs.push_back(run) : same->slabs.push_back(slab);
    }
  }
  std::erase_if(runs, [&](const StagedRun& run) { return unfit.contains(run.buffer); });
  return runs;
}

}  // namespace ks
