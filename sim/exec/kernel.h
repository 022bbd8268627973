// A kernel in the form that warps execute. Immutable once decoded, and shared between threads.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "kernsmith_sim.h"
#include "sim/ptx/syntax.h"

namespace ks::sim {

inline constexpr unsigned kWarpSize = 32;

using LaneMask = uint32_t;
inline constexpr LaneMask kAllLanes = ~LaneMask{0};

// A warp's registers are rows of one 32-bit word per lane. A 64-bit value takes two rows, a
// predicate is 0 or ~0, and the bits above a narrower value are unspecified.
struct alignas(64) Lanes : std::array<uint32_t, kWarpSize> {};
using Row = uint32_t;
inline constexpr Row kZeroRow = 0;
inline constexpr Row kSinkRow = 1;  // takes results that nobody wants
inline constexpr Row kFirstFreeRow = 2;

// The high word of a generic address in each window; the low word is the offset.
inline constexpr uint32_t kSharedWindow = 0x7f00'0000;
inline constexpr uint32_t kLocalWindow = 0x7f00'0100;
inline constexpr uint32_t kParamWindow = 0x7f00'0200;

inline unsigned first_lane(LaneMask lanes) { return std::countr_zero(lanes); }
inline bool has_lane(LaneMask lanes, unsigned lane) { return (lanes >> lane & 1) != 0; }

template <typename Visit>
void for_each_lane(LaneMask lanes, Visit visit) {
  if (lanes == kAllLanes) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane) visit(lane);
  } else {
    for (; lanes != 0; lanes &= lanes - 1) visit(first_lane(lanes));
  }
}

inline constexpr Lanes kLaneBit = [] {
  Lanes bits{};
  for (unsigned lane = 0; lane < kWarpSize; ++lane) bits[lane] = 1U << lane;
  return bits;
}();

inline LaneMask true_lanes(const Lanes& predicate) {
  LaneMask lanes = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) lanes |= predicate[lane] & kLaneBit[lane];
  return lanes;
}

class Warp;
struct Step;

// Carries out a step. It may write every lane of its results: the warp restores inactive ones.
using Handler = void (*)(Warp&, const Step&);
// What some lanes still wait for at a step, as a clause. Empty if they can go on.
using Awaited = std::string (*)(Warp&, const Step&, LaneMask);

enum class Flow : uint8_t {
  Next,
  Collective,   // waits for the lanes in `members`, then runs
  WarpBarrier,  // waits for the lanes in `members`, wherever they call one
  Barrier,      // sources: barrier number, thread count (0 for the block), predicate
  Await,        // waits until `awaited` is empty; one with a result may time out instead
  Branch,
  Exit,
};

enum class BarrierMode : uint8_t { Sync, Arrive, Count, All, Any };

// Indexes counters. kUncounted marks every step of an instruction but the first.
using InstructionClass = KernsmithSimInstructionClass;
inline constexpr InstructionClass kUncounted = KERNSMITH_SIM_INSTRUCTION_CLASSES;

// What an access or a fence means to other threads.
struct Semantics {
  bool writes : 1 = false;
  bool atomic : 1 = false;       // volatile, relaxed and stronger accesses too
  bool device_wide : 1 = false;  // atomic, or a fence, in a scope that has the other blocks
  bool observes : 1 = false;     // a write that returns what it replaces
  bool acquires : 1 = false;
  bool releases : 1 = false;
  bool non_coherent : 1 = false;  // a load through the read-only cache
  bool scatters : 1 = false;      // a store whose address depends on what was loaded
};

// What a value may be computed from: a bit for some 8-byte slots of the parameters, and for loads.
using Origins = uint64_t;
inline constexpr Origins kLoadedOrigin = Origins{1} << 63;
constexpr Origins origin_of_parameter(uint64_t offset) { return Origins{1} << offset / 8 % 63; }

// One operation on whole rows. A PTX instruction decodes to one step or a few.
struct Step {
  static constexpr unsigned kMaxResults = 8;
  static constexpr unsigned kMaxRows = 16;

  Handler run = nullptr;
  Row guard = kZeroRow;
  LaneMask guard_flip = kAllLanes;  // XORed with the guard, so by default all lanes pass
  Flow flow = Flow::Next;
  uint8_t instruction_class = kUncounted;
  bool is_branch_target = false;
  uint8_t results = 0;
  uint8_t sources = 0;
  uint8_t mode = 0;              // the handler's own
  bool aligned = false;          // the whole warp must run it together
  bool holds_registers = false;  // its sources are a wgmma's, until that is waited for
  Space space = Space::Generic;
  Semantics semantics;
  std::array<Row, kMaxRows> rows{};  // results, then sources

  Handler inner = nullptr;  // what `run` wraps, if it is a wrapper
  Awaited awaited = nullptr;
  uint64_t offset = 0;   // added to the address
  uint32_t bytes = 0;    // accessed by each lane
  uint32_t padding = 0;  // the last of those bytes, which may lie past an allocation's end
  Row members = kZeroRow;
  uint32_t target = 0;
  uint32_t rank = 0;  // of diverged lanes, those at the lowest rank run first
  int line = 0;

  bool is_guarded() const { return guard != kZeroRow || guard_flip != kAllLanes; }
};

struct Dim3 {
  uint32_t x = 1, y = 1, z = 1;

  uint64_t volume() const { return uint64_t{x} * y * z; }
  uint32_t operator[](unsigned axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  bool operator==(const Dim3&) const = default;
  Dim3 coordinates(uint64_t index) const {
    return {static_cast<uint32_t>(index % x), static_cast<uint32_t>(index / x % y),
            static_cast<uint32_t>(index / x / y)};
  }
};

// A row that is filled before the kernel starts and that no step writes.
struct Preset {
  enum Kind : uint8_t {
    Constant,
    ThreadIndex,  // `value` is the axis, for this and the next three
    BlockSize,
    BlockIndex,
    GridSize,
    Lane,
    WarpIndex,
    LanesRelative,  // `value` has bit 0 for lower lanes, 1 for this lane, 2 for higher lanes
    DynamicSharedBytes,
  };

  Row row;
  Kind kind;
  uint32_t value;
};

struct Kernel {
  struct Parameter {
    uint32_t offset, bytes;
  };

  std::string name;
  std::shared_ptr<const std::string> source;
  std::vector<Step> steps;
  std::vector<Preset> presets;
  std::vector<Row> read_before_written;  // poisoned for each block
  uint32_t row_count = kFirstFreeRow;

  std::vector<Parameter> parameters;
  uint32_t parameter_bytes = 0;
  uint32_t static_shared_bytes = 0;
  uint32_t local_bytes = 0;
  uint32_t registers = 0;        // an estimate
  uint32_t register_budget = 0;  // what its bounds leave each thread; 0 if it has none
  uint32_t wgmma_registers = 0;
  uint32_t max_threads = 0;
  std::optional<Dim3> required_block;

  bool may_spin = false;  // it has atomic or volatile accesses, so a loop may await another thread
  bool block_order_matters = false;  // some of them can reach other blocks, or it prints

  bool releases = false;      // to other blocks
  Origins store_origins = 0;  // of the addresses at which it writes global memory

  void note_access(Space space, Semantics semantics) {
    const bool is_global = space != Space::Shared && space != Space::Local;
    may_spin |= semantics.atomic;
    block_order_matters |= semantics.atomic && is_global;
    releases |= semantics.releases && semantics.device_wide && is_global;
  }
};

}  // namespace ks::sim
