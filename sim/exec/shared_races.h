#pragma once

#include <cstddef>
#include <vector>

#include "sim/exec/async_state.h"
#include "sim/exec/launch.h"

namespace ks::sim {

class Block;

enum class AccessKind : uint8_t {
  Read,
  Write,
  AtomicRead,  // volatile, relaxed and acquire loads too
  AtomicWrite,
  AsyncWrite,  // the issue of a cp.async
};

// Finds accesses to shared memory by two agents, one of them a write, that nothing orders.
// Each cell of memory remembers its last writer and two readers, so a third reader can be missed.
class SharedRaces {
 public:
  SharedRaces(Block& block, const Launch& launch);

  static constexpr unsigned kMaxAgents = 1 << 12;

  bool enabled() const { return !cells_.empty(); }
  void start_block();

  // Call before memory changes. `data` is what a write or copy stores: threads that store the
  // bytes already there do not race with the writer, as Triton's replicated layouts assume.
  void read(const Step& step, unsigned thread, uint32_t offset, uint32_t bytes, AccessKind kind);
  void write(const Step& step, unsigned thread, uint32_t offset, uint32_t bytes, AccessKind kind,
             const std::byte* data = nullptr);
  // A cp.async becomes a write that `agent` has just made.
  void finish_async_write(unsigned agent, uint32_t offset, uint32_t bytes);
  // An access in the async proxy by a timeline's latest operation, whose issuer knew so much.
  void access_async(const Timeline& timeline, const View& issuer, uint32_t offset, uint32_t bytes,
                    bool writes);

 private:
  static constexpr Time kUnfinished = ~Time{0};

  struct Stamp {
    Time time = 0;
    uint32_t agent : 12 = 0;
    uint32_t atomic : 1 = 0;
    uint32_t line : 19 = 0;
  };
  struct Cell {
    Stamp writer, reader, other_reader;
  };

  Stamp stamp(const Step& step, unsigned thread, AccessKind kind) const;
  bool conflicts(Stamp earlier, Stamp now, bool earlier_wrote) const;
  void add_reader(Cell& cell, Stamp now) const;
  [[noreturn]] void report(const Step& step, unsigned thread, Stamp earlier, size_t cell,
                           bool earlier_wrote, bool writes) const;

  Block& block_;
  const Ordering& ordering_;
  unsigned cell_shift_ = 2;
  std::vector<Cell> cells_;
  Time started_ = 0;
};

}  // namespace ks::sim
