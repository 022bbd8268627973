#include "sim/exec/races.h"

#include <algorithm>

#include "sim/exec/block.h"

namespace ks::sim {

RaceDetector::RaceDetector(Block& block, const Launch& launch) : block_(block) {
  if (!launch.options.races || launch.shared_bytes() == 0) return;
  // A cell is as large as the kernel's smallest access, so no access covers part of one.
  uint32_t smallest = 16;
  for (const Step& step : launch.kernel->steps) {
    const bool may_be_shared = step.space == Space::Shared || step.space == Space::Generic;
    if (may_be_shared && step.bytes != 0) smallest = std::min(smallest, step.bytes);
  }
  cell_shift_ = std::countr_zero(smallest);
  cells_.resize(ceil_div(launch.shared_bytes(), smallest));
  clocks_.resize(ceil_div(launch.block.volume(), kWarpSize));
}

void RaceDetector::start_block() {
  if (now_ > kUnfinished / 2) {
    std::fill(cells_.begin(), cells_.end(), Cell{});
    std::fill(clocks_.begin(), clocks_.end(), WarpClock{});
    now_ = 1;
  }
  barrier_ = ++now_;
}

RaceDetector::Stamp RaceDetector::stamp(const Step& step, unsigned thread, AccessKind kind) const {
  const bool atomic = kind == AccessKind::AtomicRead || kind == AccessKind::AtomicWrite;
  return {kind == AccessKind::AsyncWrite ? kUnfinished : now_, thread, atomic,
          static_cast<uint32_t>(step.line)};
}

inline bool RaceDetector::conflicts(Stamp earlier, Stamp now, bool earlier_wrote) const {
  if (earlier.time < barrier_) return false;
  if (earlier.time == kUnfinished) return true;
  if (earlier.thread == now.thread || (earlier.atomic != 0 && now.atomic != 0)) return false;
  const WarpClock& clock = clocks_[now.thread / kWarpSize];
  if (earlier.time < clock.warps[earlier.thread / kWarpSize]) return false;
  if (earlier.thread / kWarpSize != now.thread / kWarpSize) return true;
  const Meetings& meetings = earlier_wrote ? clock.fenced : clock.met;
  return earlier.time >=
         std::max(meetings.whole_warp,
                  meetings.pairs[now.thread % kWarpSize][earlier.thread % kWarpSize]);
}

void RaceDetector::read(const Step& step, unsigned thread, uint32_t offset, uint32_t bytes,
                        AccessKind kind) {
  const Stamp now = stamp(step, thread, kind);
  for (size_t i = offset >> cell_shift_, end = (offset + bytes) >> cell_shift_; i < end; ++i) {
    Cell& cell = cells_[i];
    if (conflicts(cell.writer, now, true)) report(step, cell.writer, now, i, "wrote", "reads");
    // Of the earlier readers keep one from another warp, which the fewest things order.
    const bool other_is_better = cell.other_reader.time >= barrier_ &&
                                 cell.reader.thread / kWarpSize == thread / kWarpSize &&
                                 cell.other_reader.thread / kWarpSize != thread / kWarpSize;
    if (cell.reader.thread != thread && !other_is_better) cell.other_reader = cell.reader;
    cell.reader = now;
  }
}

void RaceDetector::write(const Step& step, unsigned thread, uint32_t offset, uint32_t bytes,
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

void RaceDetector::finish_async_write(unsigned thread, uint32_t offset, uint32_t bytes) {
  if (!enabled()) return;
  for (size_t i = offset >> cell_shift_, end = (offset + bytes) >> cell_shift_; i < end; ++i) {
    cells_[i].writer.time = now_;
    cells_[i].writer.thread = thread;
  }
}

void RaceDetector::join_warps(uint32_t arrived, uint32_t waiting) {
  if (!enabled()) return;
  ++now_;
  if (static_cast<size_t>(std::popcount(waiting)) == clocks_.size()) {
    barrier_ = now_;
    return;
  }
  std::array<Time, kWarpSize> seen{};
  const auto merge = [](auto& into, const auto& from) {
    for (size_t i = 0; i < into.size(); ++i) into[i] = std::max(into[i], from[i]);
  };
  for_each_lane(arrived, [&](unsigned warp) {
    merge(seen, clocks_[warp].warps);
    seen[warp] = now_;
  });
  for_each_lane(waiting, [&](unsigned warp) { merge(clocks_[warp].warps, seen); });
}

void RaceDetector::record_meeting(unsigned warp, LaneMask lanes, bool fence) {
  ++now_;
  const auto record = [&](Meetings& meetings) {
    if (lanes == kAllLanes) {
      meetings.whole_warp = now_;
      return;
    }
    for_each_lane(lanes, [&](unsigned a) {
      for_each_lane(lanes, [&](unsigned b) { meetings.pairs[a][b] = now_; });
    });
  };
  record(clocks_[warp].met);
  if (fence) record(clocks_[warp].fenced);
}

void RaceDetector::report(const Step& step, Stamp earlier, Stamp now, size_t cell,
                          const char* earlier_verb, const char* verb) const {
  const std::string other = block_.describe_thread(earlier.thread);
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
