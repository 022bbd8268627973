#include "sim/exec/shared_races.h"

#include <algorithm>

#include "sim/exec/block.h"

namespace ks::sim {

SharedRaces::SharedRaces(Block& block, const Launch& launch)
    : block_(block), ordering_(block.ordering()) {
  if (!launch.options.races || launch.shared_bytes() == 0) return;
  // A cell is as large as the kernel's smallest access, so no access covers part of one.
  uint32_t smallest = 16;
  for (const Step& step : launch.kernel->steps) {
    const bool may_be_shared = step.space == Space::Shared || step.space == Space::Generic;
    if (may_be_shared && step.bytes != 0) smallest = std::min(smallest, step.bytes);
  }
  cell_shift_ = std::countr_zero(smallest);
  cells_.resize(ceil_div(launch.shared_bytes(), smallest));
}

void SharedRaces::start_block() {
  if (ordering_.now() <= started_) std::ranges::fill(cells_, Cell{});  // The clock has wrapped.
  started_ = ordering_.now();
}

SharedRaces::Stamp SharedRaces::stamp(const Step& step, unsigned thread, AccessKind kind) const {
  const bool atomic = kind == AccessKind::AtomicRead || kind == AccessKind::AtomicWrite;
  return {kind == AccessKind::AsyncWrite ? kUnfinished : ordering_.now(), thread, atomic,
          static_cast<uint32_t>(step.line)};
}

inline bool SharedRaces::conflicts(Stamp earlier, Stamp now, bool earlier_wrote) const {
  if (earlier.time < ordering_.barrier()) return false;
  if (earlier.time == kUnfinished) return true;
  if (earlier.atomic != 0 && now.atomic != 0) return false;
  return !ordering_.sees(now.thread, earlier.thread, earlier.time, earlier_wrote);
}

void SharedRaces::read(const Step& step, unsigned thread, uint32_t offset, uint32_t bytes,
                       AccessKind kind) {
  const Stamp now = stamp(step, thread, kind);
  for (size_t i = offset >> cell_shift_, end = (offset + bytes) >> cell_shift_; i < end; ++i) {
    Cell& cell = cells_[i];
    if (conflicts(cell.writer, now, true)) report(step, cell.writer, now, i, "wrote", "reads");
    // Of the earlier readers keep one from another warp, which the fewest things order.
    const bool other_is_better = cell.other_reader.time >= ordering_.barrier() &&
                                 cell.reader.thread / kWarpSize == thread / kWarpSize &&
                                 cell.other_reader.thread / kWarpSize != thread / kWarpSize;
    if (cell.reader.thread != thread && !other_is_better) cell.other_reader = cell.reader;
    cell.reader = now;
  }
}

void SharedRaces::write(const Step& step, unsigned thread, uint32_t offset, uint32_t bytes,
                        AccessKind kind, const std::byte* data) {
  const Stamp now = stamp(step, thread, kind);
  for (size_t i = offset >> cell_shift_, end = (offset + bytes) >> cell_shift_; i < end; ++i) {
    Cell& cell = cells_[i];
    if (conflicts(cell.writer, now, true)) {
      const size_t start = i << cell_shift_;
      const bool same_kind = (cell.writer.time == kUnfinished) == (now.time == kUnfinished);
      const bool repeats = data != nullptr && same_kind &&
                           std::memcmp(&block_.shared()[start], data + (start - offset),
                                       size_t{1} << cell_shift_) == 0;
      if (!repeats) report(step, cell.writer, now, i, "wrote", "writes");
    }
    for (const Stamp reader : {cell.reader, cell.other_reader}) {
      if (conflicts(reader, now, false)) report(step, reader, now, i, "read", "writes");
    }
    cell.writer = now;
  }
}

void SharedRaces::finish_async_write(unsigned thread, uint32_t offset, uint32_t bytes) {
  if (!enabled()) return;
  for (size_t i = offset >> cell_shift_, end = (offset + bytes) >> cell_shift_; i < end; ++i) {
    cells_[i].writer.time = ordering_.now();
    cells_[i].writer.thread = thread;
  }
}

void SharedRaces::report(const Step& step, Stamp earlier, Stamp now, size_t cell,
                         const char* earlier_verb, const char* verb) const {
  const std::string other = block_.launch().describe_thread(earlier.thread);
  if (earlier.time == kUnfinished) {
    block_.fault(step, now.thread, Status::LaunchFailed,
                 {"unfinished cp.async: this ", verb, " shared offset ", cell << cell_shift_,
                  " before ", other, " has waited for its copy on PTX line ", earlier.line});
  }
  block_.fault(
      step, now.thread, Status::LaunchFailed,
      {"shared-memory race: this ", verb, " offset ", cell << cell_shift_, ", which ", other, " ",
       earlier_verb, " on PTX line ", earlier.line, " with no barrier between"});
}

}  // namespace ks::sim
