#include "sim/exec/global_races.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "sim/base/bytes.h"

namespace ks::sim {
namespace {

bool is_atomic(const Step* step) { return step->semantics.device_wide; }

std::unordered_multimap<uint64_t, const View*> views_by_block(const Handover* latest) {
  std::unordered_multimap<uint64_t, const View*> views;
  std::unordered_set<const Handover*> seen{nullptr};
  for (std::vector pending{latest}; !pending.empty();) {
    const Handover* handover = pending.back();
    pending.pop_back();
    if (!seen.insert(handover).second) continue;
    if (handover->view != nullptr) views.emplace(handover->block, handover->view.get());
    pending.insert(pending.end(), handover->earlier.begin(), handover->earlier.end());
  }
  return views;
}

}  // namespace

GlobalRaces::GlobalRaces(const Launch& launch, const AddressSpace& memory)
    : launch_(launch), memory_(memory) {
  for (size_t at = 0; enabled() && at + 8 <= launch.parameters.size(); at += 8) {
    if ((launch.kernel->store_origins & origin_of_parameter(at)) != 0)
      destinations_.push_back(memory.find(read_as<uint64_t>(&launch.parameters[at])));
  }
}

bool GlobalRaces::may_be_written(const Allocation& allocation) const {
  return (launch_.kernel->store_origins & kLoadedOrigin) != 0 ||
         allocation.kind == Allocation::Variable ||
         std::ranges::count(destinations_, &allocation) != 0;
}

void GlobalRaces::submit(AccessLog& log) {
  const std::scoped_lock lock(mutex_);
  rethrow();
  if (log.block != next_block_) {
    std::swap(waiting_[log.block], log);
    return;
  }
  try {
    judge(log);
    while (const auto next = waiting_.extract(next_block_)) judge(next.mapped());
  } catch (const Error&) {
    race_ = std::current_exception();
    throw;
  }
}

void GlobalRaces::rethrow() const {
  if (race_) std::rethrow_exception(race_);
}

void GlobalRaces::judge(const AccessLog& log) {
  for (const Run& run : log.runs) {
    for (uint64_t at = run.address, end = at + run.bytes; at < end;) {
      const uint64_t stop = std::min(end, round_up(at + 1, kLineBytes));
      judge_line(log, run, at, static_cast<unsigned>(stop - at));
      at = stop;
    }
  }
  if (!acquired_.empty()) acquired_.clear();
  ++next_block_;
}

GlobalRaces::Page& GlobalRaces::page_at(uint64_t address) {
  const uint64_t number = address / kPageBytes;
  if (last_page_.second == nullptr || last_page_.first != number)
    last_page_ = {number, &pages_[number]};
  return *last_page_.second;
}

void GlobalRaces::judge_line(const AccessLog& log, const Run& run, uint64_t address,
                             unsigned bytes) {
  Page& page = page_at(address);
  const uint64_t line = address - address % kLineBytes;
  const uint64_t mask = ~uint64_t{0} >> (kLineBytes - bytes) << (address - line);
  uint32_t& list = page.lists[address % kPageBytes / kLineBytes];
  uint64_t fresh = mask;
  for (uint32_t* link = &list; *link != 0;) {
    Entry& earlier = entries_[*link];
    if (const uint64_t common = earlier.mask & mask; common != 0) {
      if (earlier.block != log.block && (earlier.writes || run.writes)) {
        if (const uint64_t racing = racing_bytes(log, run, earlier, line, common); racing != 0)
          report(log, run, earlier, line + std::countr_zero(racing));
      }
      // An atomic access cannot stand for a plain one, with which more things conflict.
      if (run.writes && (!is_atomic(run.step) || is_atomic(earlier.step))) earlier.mask &= ~mask;
      if (!run.writes && !earlier.writes && (is_atomic(run.step) || !is_atomic(earlier.step)))
        fresh &= ~common;
    }
    if (earlier.mask != 0) {
      link = &earlier.next;
    } else {
      free_entries_ = std::exchange(*link, std::exchange(earlier.next, free_entries_));
    }
  }
  if (fresh == 0) return;

  const bool has_data = run.data != AccessLog::kNoData;
  if (has_data) {
    std::memcpy(&page.data[address % kPageBytes], &log.data[run.data + (address - run.address)],
                bytes);
  }
  const Entry entry{fresh,    run.step,   list,       static_cast<uint32_t>(log.block),
                    run.time, run.thread, run.writes, has_data};
  if (free_entries_ == 0) {
    list = static_cast<uint32_t>(entries_.size());
    entries_.push_back(entry);
  } else {
    list = std::exchange(free_entries_, entries_[free_entries_].next);
    entries_[list] = entry;
  }
}

uint64_t GlobalRaces::racing_bytes(const AccessLog& log, const Run& run, const Entry& earlier,
                                   uint64_t line, uint64_t common) {
  const Semantics ours = run.step->semantics;
  const Semantics theirs = earlier.step->semantics;
  if (ours.non_coherent) return common;
  if ((ours.device_wide && theirs.device_wide) || has_acquired(run, earlier)) return 0;
  // A block that has seen a flag raised may lower it.
  const auto saw_it = [first = line + std::countr_zero(common)](const Run& before) {
    return is_atomic(before.step) && first - before.address < before.bytes;
  };
  if (theirs.device_wide && std::any_of(log.runs.data(), &run, saw_it)) return 0;
  if (!earlier.has_data || run.data == AccessLog::kNoData) return common;
  // A scatter that meets an index twice keeps either value.
  if (ours.scatters && theirs.scatters) return 0;
  const std::byte* stored = &page_at(line).data[line % kPageBytes];
  uint64_t changed = 0;
  for (; common != 0; common &= common - 1) {
    const int i = std::countr_zero(common);
    if (stored[i] != log.data[run.data + (line + i - run.address)]) changed |= uint64_t{1} << i;
  }
  return changed;
}

bool GlobalRaces::has_acquired(const Run& run, const Entry& earlier) {
  if (run.acquired == nullptr) return false;
  const auto [known, is_new] = acquired_.try_emplace(run.acquired);
  if (is_new) known->second = views_by_block(run.acquired);
  const auto [first, last] = known->second.equal_range(earlier.block);
  return std::any_of(first, last, [&](const auto& released) {
    return released.second->of_thread(earlier.thread).covers(earlier.time, earlier.writes);
  });
}

void GlobalRaces::report(const AccessLog& log, const Run& run, const Entry& earlier,
                         uint64_t address) const {
  const Allocation& allocation = *memory_.find(address);
  launch_.fault(log.block, run.thread, *run.step, Status::LaunchFailed,
                {"global-memory race: this ", run.writes ? "writes" : "reads", " offset ",
                 address - allocation.address, " of the ", allocation.bytes, "-byte allocation at ",
                 Hex{allocation.address}, ", which ", launch_.describe_block(earlier.block),
                 earlier.writes ? " wrote" : " read", " on PTX line ", earlier.step->line,
                 run.step->semantics.non_coherent ? ", and .nc is for what the launch never writes"
                                                  : " with no release and acquire between"});
}

}  // namespace ks::sim
