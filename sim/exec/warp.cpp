#include "sim/exec/warp.h"

#include <algorithm>
#include <utility>

#include "sim/exec/block.h"

namespace ks::sim {
namespace {

constexpr uint64_t kTimeSlice = 8192;

uint32_t preset_value(const Preset& preset, const Launch& launch, unsigned thread) {
  const unsigned lane = thread % kWarpSize;
  const LaneMask self = kLaneBit[lane];
  switch (preset.kind) {
    case Preset::ThreadIndex:
      return launch.block.coordinates(thread)[preset.value];
    case Preset::BlockSize:
      return launch.block[preset.value];
    case Preset::GridSize:
      return launch.grid[preset.value];
    case Preset::Lane:
      return lane;
    case Preset::WarpIndex:
      return thread / kWarpSize;
    case Preset::DynamicSharedBytes:
      return launch.dynamic_shared_bytes;
    case Preset::LanesRelative:
      return ((preset.value & 1) != 0 ? self - 1 : 0) | ((preset.value & 2) != 0 ? self : 0) |
             ((preset.value & 4) != 0 ? ~(self | (self - 1)) : 0);
    default:
      return preset.value;
  }
}

}  // namespace

Warp::Warp(Block& block, unsigned index)
    : block_(&block),
      steps_(block.kernel().steps.data()),
      index_(index),
      rows_(block.kernel().row_count) {
  const unsigned lanes = std::min(kWarpSize, block.threads() - thread(0));
  existing_ = kAllLanes >> (kWarpSize - lanes);
  for (const Preset& preset : block.kernel().presets) fill(preset);
}

void Warp::fill(const Preset& preset) {
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    rows_[preset.row][lane] = preset_value(preset, block_->launch(), thread(lane));
  }
}

void Warp::start_block() {
  for (const Row number : block_->kernel().read_before_written) rows_[number].fill(kPoisonWord);
  alive_ = existing_;
  paths_.assign(1, {0, alive_});
  may_be_spinning_ = false;
  async_copies_.pending.clear();
  member_.committed = member_.completed = member_.fences = 0;
  member_.registers.assign(block_->kernel().wgmma_registers, {});
  member_.owned_registers = block_->kernel().register_budget;
}

void Warp::fault(const Step& step, unsigned lane, Status status, Message cause) const {
  block_->fault(step, thread(lane), status, cause);
}

inline LaneMask Warp::enabled(const Step& step) const {
  return (step.guard == kZeroRow ? 0 : true_lanes(rows_[step.guard])) ^ step.guard_flip;
}

std::string Warp::awaited_by(const Path& path) {
  const Step& step = steps_[path.pc];
  const LaneMask active = path.lanes & enabled(step);
  return active != 0 ? step.awaited(*this, step, active) : "";
}

bool Warp::time_out() {
  bool any = false;
  for (Path& path : paths_) {
    if (path.wait != Wait::Event || steps_[path.pc].results == 0) continue;
    path.wait = Wait::None;
    any = path.timed_out = true;
  }
  return any;
}

bool Warp::run() {
  for (Path& path : paths_) {
    if (path.wait == Wait::Event && awaited_by(path).empty()) path.wait = Wait::None;
  }
  const uint64_t start = block_->executed();
  slice_end_ = start + kTimeSlice;
  bool ran = false;
  do {
    while (const std::optional<Path> path = take_ready_path()) {
      ran = true;
      advance(*path);
      if (block_->executed() >= slice_end_) {
        may_be_spinning_ = block_->kernel().may_spin;
        return true;
      }
    }
  } while (release_warp_barriers());
  return ran;
}

std::optional<Warp::Path> Warp::take_ready_path() {
  auto best = paths_.end();
  for (auto path = paths_.begin(); path != paths_.end(); ++path) {
    if (path->wait != Wait::None) continue;
    if (best == paths_.end() || steps_[path->pc].rank < steps_[best->pc].rank) best = path;
    // The lanes that are behind may be waiting for those ahead: give the oldest path a turn.
    if (may_be_spinning_) break;
  }
  may_be_spinning_ = false;
  if (best == paths_.end()) return std::nullopt;
  const Path taken = *best;
  paths_.erase(best);
  return taken;
}

void Warp::park(Path path) {
  if (path.lanes == 0) return;
  for (Path& other : paths_) {
    if (other.pc == path.pc && (other.wait == Wait::Barrier) == (path.wait == Wait::Barrier) &&
        other.barrier == path.barrier) {
      other.lanes |= path.lanes;
      if (other.wait != Wait::Barrier) other.wait = Wait::None;
      return;
    }
  }
  paths_.push_back(path);
}

inline void Warp::execute(const Step& step, LaneMask active) {
  active_ = active;
  if (active == kAllLanes) {
    step.run(*this, step);
  } else if (active != 0) {
    execute_partly(step);
  }
}

void Warp::execute_partly(const Step& step) {
  std::array<Lanes, Step::kMaxResults> before;
  for (unsigned i = 0; i < step.results; ++i) before[i] = result(step, i);
  step.run(*this, step);
  const LaneMask active = active_;
  for (unsigned i = 0; i < step.results; ++i) {
    Lanes& after = result(step, i);
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      const uint32_t keep = (active & kLaneBit[lane]) == 0 ? ~0U : 0;
      after[lane] = (after[lane] & ~keep) | (before[i][lane] & keep);
    }
  }
}

// Runs one path until it ends or is parked.
void Warp::advance(Path path) {
  while (true) {
    const Step& step = steps_[path.pc];
    const LaneMask active = path.lanes & enabled(step);
    if (step.flow == Flow::Next) {
      block_->count(step, active);
      execute(step, active);
      ++path.pc;
    } else if (!transfer(step, active, path)) {
      return;
    }
    if (!paths_.empty() && (steps_[path.pc].is_branch_target || step.flow != Flow::Next ||
                            steps_[path.pc].flow != Flow::Next)) {
      park(path);
      return;
    }
  }
}

// Runs a step that may divert or hold up lanes. Returns whether `path` goes on.
bool Warp::transfer(const Step& step, LaneMask active, Path& path) {
  const bool needs_members = step.flow == Flow::Collective || step.flow == Flow::WarpBarrier;
  if (needs_members && (members(step, active) & ~path.lanes) != 0) {
    park({path.pc, path.lanes, Wait::Lanes});
    return false;
  }
  if (step.flow == Flow::Await && !std::exchange(path.timed_out, false) &&
      !awaited_by(path).empty()) {
    park({path.pc, path.lanes, Wait::Event});
    return false;
  }
  block_->count(step, active);
  switch (step.flow) {
    case Flow::Branch:
      if (active != path.lanes) {
        park({step.target, active});
        break;
      }
      path.pc = step.target;
      if (block_->executed() < slice_end_) return true;
      park(path);
      return false;
    case Flow::Exit:
      alive_ &= ~active;
      for (Path& other : paths_) {
        if (other.wait == Wait::Lanes) other.wait = Wait::None;
      }
      break;
    case Flow::Barrier:
      arrive(step, active, path);
      break;
    case Flow::Await:
      execute(step, active);
      ++path.pc;
      return true;
    default:
      if (active != 0) block_->join_lanes(index_, active, step.flow == Flow::WarpBarrier);
      if (step.run != nullptr) execute(step, active);
      ++path.pc;
      return true;
  }
  path = {path.pc + 1, path.lanes & ~active};
  return path.lanes != 0;
}

// The living lanes that must reach a collective step before any of `active` goes past it.
LaneMask Warp::members(const Step& step, LaneMask active) {
  if (active == 0) return 0;
  if (step.aligned) {
    if (alive_ != kAllLanes) {
      fault(step, first_lane(active), Status::IllegalInstruction,
            {"all 32 lanes must take part, but lanes ", Hex{~alive_}, " have exited"});
    }
    return kAllLanes;
  }
  const Lanes& masks = rows_[step.members];
  LaneMask named = 0;
  LaneMask name_themselves = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    named |= masks[lane] & ((active & kLaneBit[lane]) != 0 ? ~0U : 0);
    name_themselves |= masks[lane] & kLaneBit[lane];
  }
  if (const LaneMask strangers = active & ~name_themselves; strangers != 0) {
    const unsigned lane = first_lane(strangers);
    fault(step, lane, Status::IllegalInstruction,
          {"lane ", lane, " is not in its own member mask ", Hex{masks[lane]}});
  }
  return named & alive_;
}

void Warp::arrive(const Step& step, LaneMask active, Path path) {
  if (active == 0) return;
  const unsigned lane = first_lane(active);
  const uint32_t barrier = source(step, 0)[lane];
  for (const Path& other : paths_) {
    if (step.aligned && other.wait == Wait::Barrier && other.pc != path.pc) {
      fault(step, lane, Status::LaunchFailed,
            {"not all threads reach this barrier: lanes ", Hex{other.lanes},
             " of the warp wait at the one on PTX line ", steps_[other.pc].line});
    }
  }
  if (static_cast<BarrierMode>(step.mode) == BarrierMode::Arrive) {
    park({path.pc + 1, active});
  } else {
    park({path.pc, active, Wait::Barrier, barrier});
  }
  block_->arrive(*this, step, active);
}

void Warp::release(uint32_t barrier, uint32_t true_count, uint32_t arrived_count) {
  for (Path& path : paths_) {
    if (path.wait != Wait::Barrier || path.barrier != barrier) continue;
    const Step& step = steps_[path.pc];
    if (step.results != 0) {
      const auto mode = static_cast<BarrierMode>(step.mode);
      const bool holds = mode == BarrierMode::All ? true_count == arrived_count : true_count != 0;
      const uint32_t value = mode == BarrierMode::Count ? true_count : holds ? ~0U : 0;
      for_each_lane(path.lanes, [&](unsigned lane) { result(step)[lane] = value; });
    }
    path = {path.pc + 1, path.lanes};
  }
}

// Lanes may meet at a warp barrier from different places in the code.
bool Warp::release_warp_barriers() {
  const auto waits_at_one = [&](const Path& path) {
    return path.wait == Wait::Lanes && steps_[path.pc].flow == Flow::WarpBarrier;
  };
  LaneMask waiting = 0;
  for (const Path& path : paths_) waiting |= waits_at_one(path) ? path.lanes : 0;
  bool released = false;
  for (Path& path : paths_) {
    if (!waits_at_one(path)) continue;
    const LaneMask needed = members(steps_[path.pc], path.lanes);
    if ((needed & ~waiting) != 0) continue;
    block_->count(steps_[path.pc], path.lanes);
    block_->join_lanes(index_, needed, true);
    path = {path.pc + 1, path.lanes};
    released = true;
  }
  return released;
}

}  // namespace ks::sim
