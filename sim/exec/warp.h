#pragma once

#include <optional>
#include <vector>

#include "sim/base/error.h"
#include "sim/exec/async_state.h"
#include "sim/exec/kernel.h"

namespace ks::sim {

class Block;

// The cp.async copies of a warp's lanes that have been issued but not waited for.
struct AsyncCopies {
  struct Copy {
    uint32_t lane, group, offset, bytes;
    std::array<std::byte, 16> data;
  };

  std::vector<Copy> pending;
  Lanes committed_groups{};
};

// 32 threads that run in step while they can. Lanes that branch apart become separate paths, and
// merge when they reach the same step; the path that is furthest behind runs first.
class Warp {
 public:
  enum class Wait : uint8_t { None, Lanes, Barrier, Event };
  struct Path {
    uint32_t pc;
    LaneMask lanes;
    Wait wait = Wait::None;
    uint32_t barrier = 0;
    bool timed_out = false;
  };

  Warp(Block& block, unsigned index);

  void start_block();
  // Runs until every lane has exited or waits at a barrier, or for one time slice.
  // Returns whether anything ran.
  bool run();
  void release(uint32_t barrier, uint32_t true_count, uint32_t arrived_count);
  // Lets the waits that can fail do so. Returns whether there were any.
  bool time_out();
  // What a path that waits for an event still lacks.
  std::string awaited_by(const Path& path);

  const std::vector<Path>& paths() const { return paths_; }
  LaneMask existing() const { return existing_; }
  LaneMask alive() const { return alive_; }

  // For handlers.
  Block& block() const { return *block_; }
  unsigned index() const { return index_; }
  unsigned thread(unsigned lane) const { return index_ * kWarpSize + lane; }
  LaneMask active() const { return active_; }
  Lanes& row(Row number) { return rows_[number]; }
  Lanes& result(const Step& step, unsigned i = 0) { return rows_[step.rows[i]]; }
  const Lanes& source(const Step& step, unsigned i) { return rows_[step.rows[step.results + i]]; }
  // Sources i and i + 1, as one number.
  uint64_t wide_source(const Step& step, unsigned i, unsigned lane) {
    return uint64_t{source(step, i + 1)[lane]} << 32 | source(step, i)[lane];
  }
  WarpgroupMember& member() { return member_; }
  AsyncCopies& async_copies() { return async_copies_; }
  [[noreturn]] void fault(const Step& step, unsigned lane, Status status, Message cause) const;

 private:
  void fill(const Preset& preset);
  std::optional<Path> take_ready_path();
  LaneMask enabled(const Step& step) const;
  void park(Path path);
  void advance(Path path);
  void execute(const Step& step, LaneMask active);
  void execute_partly(const Step& step);
  bool transfer(const Step& step, LaneMask active, Path& path);
  LaneMask members(const Step& step, LaneMask active);
  void arrive(const Step& step, LaneMask active, Path path);
  bool release_warp_barriers();

  Block* block_;
  const Step* steps_;
  unsigned index_;
  std::vector<Lanes> rows_;
  std::vector<Path> paths_;  // all but the one that is running
  LaneMask existing_;
  LaneMask alive_ = 0;
  LaneMask active_ = 0;
  uint64_t slice_end_ = 0;
  bool may_be_spinning_ = false;
  AsyncCopies async_copies_;
  WarpgroupMember member_;
};

}  // namespace ks::sim
