#include "sim/exec/block.h"

#include <algorithm>

namespace ks::sim {

namespace {

// Waits fail only when nothing else can run. After so many with no event, they never will succeed.
constexpr unsigned kMaxTimeouts = 1000;

}  // namespace

Block::Block(const Launch& launch, const AddressSpace& memory, GlobalRaces& global_races)
    : launch_(launch),
      memory_(memory),
      shared_(launch.shared_bytes()),
      local_(size_t{threads()} * kernel().local_bytes),
      ordering_(launch.warps(), global_races.handovers()),
      races_(*this, launch),
      global_races_(global_races) {
  if (global_races.enabled()) recorder_.emplace(kernel(), ordering_, global_races);
  for (unsigned i = 0; i < launch.warps(); ++i) warps_.emplace_back(*this, i);
  for (const Preset& preset : kernel().presets) {
    if (preset.kind == Preset::BlockIndex) block_indices_.push_back(preset);
  }
}

void Block::start(uint64_t index) {
  index_ = index;
  const Dim3 coordinates = launch_.grid.coordinates(index);
  executed_ = 0;
  barriers_ = {};
  async_ = {};
  timeouts_ = 0;
  has_launched_dependents_ = false;
  std::fill(shared_.begin(), shared_.end(), std::byte{kPoisonByte});
  std::fill(local_.begin(), local_.end(), std::byte{kPoisonByte});
  ordering_.start_block();
  races_.start_block();
  if (recorder_) recorder_->start_block(index);
  for (Warp& warp : warps_) {
    warp.start_block();
    for (const Preset& p : block_indices_) warp.row(p.row).fill(coordinates[p.value]);
  }
}

void Block::run(uint64_t index) {
  start(index);
  for (bool finished = false; !finished;) {
    bool progressed = false;
    finished = true;
    for (Warp& warp : warps_) {
      if (warp.run()) {
        progressed = true;
        check_budget(warp);
      }
      finished = finished && warp.alive() == 0;
    }
    if (!finished && !progressed && !time_out()) report_deadlock();
  }
  check_finished();
  if (recorder_) recorder_->finish_block();
}

bool Block::time_out() {
  if (++timeouts_ > kMaxTimeouts) return false;
  bool any = false;
  for (Warp& warp : warps_) any |= warp.time_out();
  return any;
}

// Another block may get this one's shared memory at once.
void Block::check_finished() const {
  for (const auto& [key, timeline] : async_.timelines) {
    if (launch_.options.races && timeline.step != nullptr && timeline.time >= timeline.awaited) {
      fault(*timeline.step, timeline.thread, Status::LaunchFailed,
            {"missing wait: the block ends, and no thread has waited for this"});
    }
  }
}

Timeline& Block::timeline(Timeline::Kind kind, uint32_t key) {
  const auto agent = static_cast<unsigned>(ordering_.threads() + async_.timelines.size());
  require(agent < SharedRaces::kMaxAgents, Status::LaunchOutOfResources,
          {"kernel ", kernel().name, " has more mbarriers than the simulator can follow"});
  return async_.timelines.try_emplace({kind, key}, Timeline{agent}).first->second;
}

View Block::finish(Timeline& timeline, uint32_t groups) {
  const Time end = ordering_.started() + groups;
  timeline.awaited = std::max(timeline.awaited, end);
  View view;
  view.extend(timeline.agent, {end, end});
  return view;
}

void Block::await_prerequisites(unsigned warp, LaneMask lanes) {
  counters_.waited = true;
  counters_.waited_first |= !has_launched_dependents_;
  if (!launch_.in_use.empty()) ordering_.acquire(warp, lanes, {.prerequisites = true});
}

void Block::check_overlap(const Step& step, unsigned warp, LaneMask lanes,
                          const Allocation& allocation, bool writes) const {
  for (const InUse& use : launch_.in_use) {
    if (use.address != allocation.address || !(writes || use.written)) continue;
    for_each_lane(lanes, [&](unsigned lane) {
      const unsigned thread = warp * kWarpSize + lane;
      if (use.can_be_awaited && ordering_.acquired(thread).prerequisites) return;
      fault(step, thread, Status::LaunchFailed,
            {"missing griddepcontrol.wait", use.can_be_awaited ? "" : " in an earlier launch",
             ": this ", writes ? "writes" : "reads", " the allocation at ", Hex{use.address},
             ", which kernel ", use.kernel, " may still ", use.written ? "write" : "read"});
    });
  }
}

void Block::check_budget(const Warp& warp) const {
  if (executed_ <= launch_.options.max_instructions || warp.paths().empty()) return;
  const Warp::Path& path = warp.paths().back();
  warp.fault(kernel().steps[path.pc], first_lane(path.lanes), Status::LaunchTimeout,
             {"endless loop: the block has run more than ", launch_.options.max_instructions,
              " warp instructions (KERNSMITH_SIM_MAX_INSTRUCTIONS sets the limit)"});
}

void Block::arrive(Warp& warp, const Step& step, LaneMask lanes) {
  const unsigned lane = first_lane(lanes);
  const uint32_t number = warp.source(step, 0)[lane];
  const auto everyone = static_cast<uint32_t>(warps_.size() * kWarpSize);
  const uint32_t count = warp.source(step, 1)[lane];
  const uint32_t expected = count == 0 ? everyone : count;
  if (number >= barriers_.size() || expected % kWarpSize != 0 || expected > everyone ||
      (barriers_[number].arrived != 0 && barriers_[number].expected != expected)) {
    warp.fault(step, lane, Status::IllegalInstruction,
               {"barrier ", number, " cannot wait for ", expected, " threads"});
  }
  Barrier& barrier = barriers_[number];
  barrier.expected = expected;
  barrier.arrived += std::popcount(lane == 0 ? lanes | ~warp.existing() : lanes);
  barrier.voters += std::popcount(lanes);
  barrier.true_votes += std::popcount(lanes & true_lanes(warp.source(step, 2)));
  if (static_cast<BarrierMode>(step.mode) != BarrierMode::Arrive) {
    barrier.waiting_warps |= 1U << warp.index();
  } else if (launch_.options.races) {
    ordering_.merge(barrier.arrivals, ordering_.release(warp.index(), lanes));
  }
  if (barrier.arrived < expected) return;

  if (launch_.options.races)
    ordering_.join_warps(barrier.waiting_warps, std::move(barrier.arrivals));
  for (Warp& waiting : warps_) waiting.release(number, barrier.true_votes, barrier.voters);
  barrier = {};
  note_event();
}

// Any of the waits may be the one that holds up the others, so it names one at each step.
void Block::report_endless_waits() {
  std::vector<uint32_t> steps;
  unsigned first_thread = 0;
  std::string causes;
  for (Warp& warp : warps_) {
    for (const Warp::Path& path : warp.paths()) {
      if (path.wait != Warp::Wait::Event || std::ranges::count(steps, path.pc) != 0) continue;
      const unsigned thread = warp.thread(first_lane(path.lanes));
      if (steps.empty()) {
        first_thread = thread;
      } else {
        causes += join({". For ", launch_.describe_thread(thread), " on PTX line ",
                        kernel().steps[path.pc].line, ", "});
      }
      causes += warp.awaited_by(path);
      steps.push_back(path.pc);
    }
  }
  if (!steps.empty())
    fault(kernel().steps[steps[0]], first_thread, Status::LaunchFailed, {"endless wait: ", causes});
}

void Block::report_deadlock() {
  report_endless_waits();
  const auto stuck = std::find_if(warps_.begin(), warps_.end(),
                                  [](const Warp& warp) { return warp.alive() != 0; });
  const Warp::Path& path = stuck->paths().front();
  const bool at_barrier = path.wait == Warp::Wait::Barrier;
  std::string absent;
  for (const Warp& warp : warps_) {
    if (!absent.empty() || (!at_barrier && &warp != &*stuck)) continue;
    if (const LaneMask exited = warp.existing() & ~warp.alive(); at_barrier && exited != 0) {
      absent =
          join({": ", launch_.describe_thread(warp.thread(first_lane(exited))), " has exited"});
    }
    for (const Warp::Path& other : warp.paths()) {
      if (other.pc == path.pc) continue;
      absent = join({": ", launch_.describe_thread(warp.thread(first_lane(other.lanes))),
                     " waits on PTX line ", kernel().steps[other.pc].line});
    }
  }
  stuck->fault(kernel().steps[path.pc], first_lane(path.lanes), Status::LaunchFailed,
               {at_barrier ? "not all threads reach this barrier"
                           : "not all lanes of the member mask reach this instruction",
                absent});
}

Block::Buffer Block::buffer_at(uint64_t address) {
  for (size_t i = 0; i < touched_.size(); ++i) {
    const Allocation* allocation = touched_[i].allocation;
    if (address - allocation->address < allocation->bytes)
      return {allocation, touched_[i].may_be_written, &counters_.buffers[i]};
  }
  const Allocation* found = memory_.find(address);
  if (found == nullptr || found->data == nullptr) return {};
  if (!found->is_host() && found->device != launch_.device) return {};
  touched_.push_back({found, global_races_.may_be_written(*found)});
  counters_.buffers.push_back({found->address, found->bytes});
  return buffer_at(address);
}

}  // namespace ks::sim
