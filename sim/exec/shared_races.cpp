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
  if (earlier.time == kUnfinished) return true;
  if (earlier.atomic != 0 && now.atomic != 0) return false;
  return !ordering_.sees(now.agent, earlier.agent, earlier.time, earlier_wrote);
}

// Of the earlier readers it keeps one from another warp, which the fewest things order.
inline void SharedRaces::add_reader(Cell& cell, Stamp now) const {
  const bool other_is_better = cell.other_reader.time >= ordering_.barrier() &&
                               cell.reader.agent / kWarpSize == now.agent / kWarpSize &&
                               cell.other_reader.agent / kWarpSize != now.agent / kWarpSize &&
                               now.agent < ordering_.threads();
  if (cell.reader.agent != now.agent && !other_is_better) cell.other_reader = cell.reader;
  cell.reader = now;
}

void SharedRaces::read(const Step& step, unsigned thread, uint32_t offset, uint32_t bytes,
                       AccessKind kind) {
  const Stamp now = stamp(step, thread, kind);
  for (size_t i = offset >> cell_shift_, end = (offset + bytes) >> cell_shift_; i < end; ++i) {
    Cell& cell = cells_[i];
    if (conflicts(cell.writer, now, true)) report(step, thread, cell.writer, i, true, false);
    add_reader(cell, now);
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
      const bool repeats =
          data != nullptr && same_kind && cell.writer.agent < ordering_.threads() &&
          std::memcmp(&block_.shared()[start], data + (start - offset), size_t{1} << cell_shift_) ==
              0;
      if (!repeats) report(step, thread, cell.writer, i, true, true);
    }
    for (const Stamp reader : {cell.reader, cell.other_reader}) {
      if (conflicts(reader, now, false)) report(step, thread, reader, i, false, true);
    }
    cell.writer = now;
  }
}

void SharedRaces::finish_async_write(unsigned agent, uint32_t offset, uint32_t bytes) {
  if (!enabled()) return;
  for (size_t i = offset >> cell_shift_, end = (offset + bytes) >> cell_shift_; i < end; ++i) {
    cells_[i].writer.time = ordering_.now();
    cells_[i].writer.agent = agent;
  }
}

void SharedRaces::access_async(const Timeline& timeline, const View& issuer, uint32_t offset,
                               uint32_t bytes, bool writes) {
  if (!enabled()) return;
  const Step& step = *timeline.step;
  const auto check = [&](Stamp earlier, size_t cell, bool wrote) {
    if (earlier.time < started_) return;
    const bool by_thread = earlier.agent < ordering_.threads();
    const Horizon horizon = by_thread ? issuer.of_thread(earlier.agent) : issuer.of(earlier.agent);
    if (!horizon.covers(earlier.time, wrote))
      report(step, timeline.thread, earlier, cell, wrote, writes);
    if (!by_thread || !wrote || earlier.time < horizon.proxied) return;
    block_.fault(
        step, timeline.thread, Status::LaunchFailed,
        {"missing fence.proxy.async: this ", writes ? "writes" : "reads", " shared offset ",
         cell << cell_shift_, ", which ", block_.launch().describe_thread(earlier.agent),
         " wrote on PTX line ", earlier.line});
  };
  const Stamp now{timeline.time, timeline.agent, false, static_cast<uint32_t>(step.line)};
  for (size_t i = offset >> cell_shift_, end = (offset + bytes) >> cell_shift_; i < end; ++i) {
    Cell& cell = cells_[i];
    check(cell.writer, i, true);
    if (writes) {
      check(cell.reader, i, false);
      check(cell.other_reader, i, false);
      cell = {now};
    } else {
      add_reader(cell, now);
    }
  }
}

void SharedRaces::report(const Step& step, unsigned thread, Stamp earlier, size_t cell,
                         bool earlier_wrote, bool writes) const {
  const char* const verb = writes ? "writes" : "reads";
  const size_t offset = cell << cell_shift_;
  if (earlier.agent >= ordering_.threads()) {
    block_.fault(step, thread, Status::LaunchFailed,
                 {"missing wait: this ", verb, " shared offset ", offset,
                  ", which the asynchronous instruction on PTX line ", earlier.line, " may still ",
                  earlier_wrote ? "write" : "read"});
  }
  const std::string other = block_.launch().describe_thread(earlier.agent);
  if (earlier.time == kUnfinished) {
    block_.fault(step, thread, Status::LaunchFailed,
                 {"unfinished cp.async: this ", verb, " shared offset ", offset, " before ", other,
                  " has waited for its copy on PTX line ", earlier.line});
  }
  block_.fault(step, thread, Status::LaunchFailed,
               {"shared-memory race: this ", verb, " offset ", offset, ", which ", other,
                earlier_wrote ? " wrote" : " read", " on PTX line ", earlier.line,
                " with no barrier between"});
}

}  // namespace ks::sim
