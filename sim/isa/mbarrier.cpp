// mbarrier. The first two sources of each step are its address.
#include "sim/isa/mbarrier.h"

#include "sim/exec/access.h"
#include "sim/isa/memory_modifiers.h"

namespace ks::sim {
namespace {

constexpr uint32_t kMbarrierBytes = 8;
constexpr int64_t kMaxCount = (1 << 20) - 1;
// What shared memory holds in its place, so that overwriting it shows.
constexpr uint64_t kInitialised = 0x7265'6972'7261'626d;

uint32_t offset_of(Warp& warp, const Step& step, unsigned lane) {
  return warp.source(step, 0)[lane] + static_cast<uint32_t>(step.offset);
}

Mbarrier* find_mbarrier(Block& block, uint32_t offset) {
  const auto found = block.async().mbarriers.find(offset);
  const bool is_intact = found != block.async().mbarriers.end() &&
                         read_as<uint64_t>(&block.shared()[offset]) == kInitialised;
  return is_intact ? &found->second : nullptr;
}

Mbarrier& use_mbarrier(Warp& warp, const Step& step, unsigned lane, uint32_t offset) {
  Block& block = warp.block();
  Mbarrier* barrier = find_mbarrier(block, offset);
  if (barrier == nullptr) {
    warp.fault(step, lane, Status::LaunchFailed,
               {"no mbarrier is initialised at shared offset ", offset});
  }
  if (block.races().enabled())
    block.races().read(step, warp.thread(lane), offset, kMbarrierBytes, AccessKind::AtomicRead);
  return *barrier;
}

// Takes arrivals and bytes off what the phase awaits, and ends it if that leaves nothing.
void count_down(Warp& warp, const Step& step, unsigned lane, uint32_t offset, uint32_t arrivals,
                int64_t bytes) {
  Mbarrier& barrier = use_mbarrier(warp, step, lane, offset);
  if (arrivals > barrier.pending || std::abs(barrier.pending_bytes - bytes) > kMaxCount) {
    warp.fault(step, lane, Status::LaunchFailed,
               {"too many arrivals or bytes: the mbarrier at shared offset ", offset, " awaits ",
                barrier.pending, " arrivals and ", barrier.pending_bytes, " bytes"});
  }
  barrier.pending -= arrivals;
  barrier.pending_bytes -= bytes;
  Block& block = warp.block();
  block.note_event();
  if (barrier.pending != 0 || barrier.pending_bytes != 0) return;
  ++barrier.phase;
  barrier.pending = barrier.expected;
  const Time now = block.ordering().tick();
  barrier.arriving.extend(block.timeline(Timeline::Mbarrier, offset).agent, {now, now});
  barrier.completed = barrier.arriving;
}

// The third source is the count. The mode is whether to invalidate it instead.
void initialise(Warp& warp, const Step& step) {
  const Located at = locate(warp, step, request_of(warp, step, AccessKind::Write));
  Block& block = warp.block();
  for_each_lane(warp.active(), [&](unsigned lane) {
    const uint32_t offset = offset_of(warp, step, lane);
    const uint32_t count = warp.source(step, 2)[lane];
    const bool invalidates = step.mode != 0;
    if (invalidates) {
      use_mbarrier(warp, step, lane, offset);
    } else if (count == 0 || count > kMaxCount || offset >= block.shared().size() ||
               at.at[lane] != &block.shared()[offset]) {
      warp.fault(step, lane, Status::IllegalInstruction,
                 {"an mbarrier lies in shared memory, and counts from 1 to ", kMaxCount});
    }
    watch_write(warp, step, at, lane, AccessKind::Write);
    const uint64_t contents = invalidates ? ~uint64_t{0} : kInitialised;
    std::memcpy(at.at[lane], &contents, sizeof contents);
    block.async().mbarriers[offset] = {.expected = count, .pending = count};
  });
}

// More sources: arrivals, and bytes to expect. The result is the phase. The mode is whether the
// arrivals are dropped from later phases.
void arrive(Warp& warp, const Step& step) {
  Ordering& ordering = warp.block().ordering();
  const View released =
      step.semantics.releases ? ordering.release(warp.index(), warp.active()) : View{};
  const Mbarrier* last = nullptr;
  for_each_lane(warp.active(), [&](unsigned lane) {
    const uint32_t offset = offset_of(warp, step, lane);
    const uint32_t arrivals = warp.source(step, 2)[lane];
    const auto bytes = static_cast<s32>(warp.source(step, 3)[lane]);
    Mbarrier& barrier = use_mbarrier(warp, step, lane, offset);
    if (std::exchange(last, &barrier) != &barrier) ordering.merge(barrier.arriving, released);
    if (step.mode != 0) barrier.expected -= arrivals;
    warp.result(step, 0)[lane] = barrier.phase;
    warp.result(step, 1)[lane] = 0;
    count_down(warp, step, lane, offset, arrivals, -s64{bytes});
  });
}

// The third source is a phase, or its parity.
bool has_passed(const Mbarrier& barrier, Warp& warp, const Step& step, unsigned lane) {
  return ((barrier.phase ^ warp.source(step, 2)[lane]) & 1) != 0;
}

std::string awaited_phase(Warp& warp, const Step& step, LaneMask lanes) {
  const Mbarrier* barrier = nullptr;
  uint32_t offset = 0;
  for (; lanes != 0; lanes &= lanes - 1) {
    offset = offset_of(warp, step, first_lane(lanes));
    barrier = find_mbarrier(warp.block(), offset);
    if (barrier == nullptr || has_passed(*barrier, warp, step, first_lane(lanes))) return {};
  }
  return join({"phase ", barrier->phase, " of the mbarrier at shared offset ", offset, " lacks ",
               barrier->pending, " arrivals and ", barrier->pending_bytes, " bytes"});
}

void test_phase(Warp& warp, const Step& step) {
  Block& block = warp.block();
  for (LaneMask rest = warp.active(); rest != 0;) {
    const uint32_t offset = offset_of(warp, step, first_lane(rest));
    const Mbarrier* barrier = nullptr;
    LaneMask passed = 0;
    for_each_lane(rest, [&](unsigned lane) {
      if (offset_of(warp, step, lane) != offset) return;
      barrier = &use_mbarrier(warp, step, lane, offset);
      passed |= has_passed(*barrier, warp, step, lane) ? kLaneBit[lane] : 0;
      warp.result(step)[lane] = has_lane(passed, lane) ? ~0U : 0;
      rest &= ~kLaneBit[lane];
    });
    if (passed == 0) continue;
    Timeline& copies = block.timeline(Timeline::Mbarrier, offset);
    copies.awaited = std::max(copies.awaited, barrier->completed.of(copies.agent).writes);
    if (step.semantics.acquires) block.ordering().acquire(warp.index(), passed, barrier->completed);
  }
}

// The mode is whether the arrival was counted when the mbarrier was initialised.
void arrive_after_copies(Warp& warp, const Step& step) {
  Block& block = warp.block();
  for_each_lane(warp.active(), [&](unsigned lane) {
    const uint32_t offset = offset_of(warp, step, lane);
    const Timeline& timeline = issue_to_mbarrier(warp, step, lane, offset);
    std::erase_if(warp.async_copies().pending, [&](const AsyncCopies::Copy& copy) {
      if (copy.lane != lane) return false;
      std::memcpy(&block.shared()[copy.offset], copy.data.data(), copy.bytes);
      block.races().finish_async_write(timeline.agent, copy.offset, copy.bytes);
      return true;
    });
    if (step.mode != 0) count_down(warp, step, lane, offset, 1, 0);
  });
}

Step& emit_on_mbarrier(Decoder& d, Handler run, size_t operand, const std::vector<Row>& results,
                       const std::vector<Row>& sources) {
  const Space space = d.take_space();
  d.expect(space == Space::Shared || space == Space::Generic, "shared memory");
  d.take_one({"b64"});
  return d.emit_access(run, d.address(operand, space), kMbarrierBytes, results, sources);
}

void decode_arrive(Decoder& d, bool drops) {
  const bool expects = d.take("expect_tx");
  d.take("noComplete");
  if (expects) d.require_sm(90);
  const Value one = d.constant(1);
  const Value given = d.operand_count() > 2 ? d.read(2, kU32) : one;
  const Value phase = d.destination(d.operand(0), kB64);
  const Semantics semantics = take_ordering(d, {.releases = true});
  Step& step = emit_on_mbarrier(d, arrive, 1, {phase.low, phase.high},
                                {expects ? one.low : given.low, expects ? given.low : kZeroRow});
  step.mode = drops ? 1 : 0;
  step.semantics = semantics;
}

u32 negated(u32 value) { return 0 - value; }

void decode_byte_count(Decoder& d, bool completes) {
  d.require_sm(90);
  take_ordering(d);
  const Value bytes = completes ? d.apply(lanewise<negated>, {d.read(1, kU32)}) : d.read(1, kU32);
  emit_on_mbarrier(d, arrive, 0, {kSinkRow, kSinkRow}, {kZeroRow, bytes.low});
}

void decode_test(Decoder& d, bool tries) {
  if (tries) d.require_sm(90);
  if (tries && d.operand_count() > 3) d.read(3, kU32);  // a time limit
  const Value phase = d.read(2, d.take("parity") ? kU32 : kB64);
  const Semantics semantics = take_ordering(d, {.acquires = true});
  Step& step =
      emit_on_mbarrier(d, test_phase, 1, {d.destination(d.operand(0), kPred).low}, {phase.low});
  step.flow = Flow::Await;
  step.awaited = awaited_phase;
  step.semantics = semantics;
}

void decode_mbarrier(Decoder& d) {
  enum { Init, Invalidate, Arrive, Drop, Expect, Complete, Test, Try };
  const int action = d.take_one({"init", "inval", "arrive", "arrive_drop", "expect_tx",
                                 "complete_tx", "test_wait", "try_wait"});
  if (action >= Test) return decode_test(d, action == Try);
  if (action >= Expect) return decode_byte_count(d, action == Complete);
  if (action >= Arrive) return decode_arrive(d, action == Drop);
  const Value count = action == Init ? d.read(1, kU32) : Value{};
  emit_on_mbarrier(d, initialise, 0, {}, {count.low}).mode = action == Invalidate ? 1 : 0;
}

}  // namespace

const Timeline& issue_to_mbarrier(Warp& warp, const Step& step, unsigned lane, uint32_t offset) {
  use_mbarrier(warp, step, lane, offset);
  Timeline& timeline = warp.block().timeline(Timeline::Mbarrier, offset);
  timeline.issue(step, warp.thread(lane), warp.block().ordering().now());
  return timeline;
}

void complete_bytes(Warp& warp, const Step& step, unsigned lane, uint32_t offset, uint32_t bytes) {
  count_down(warp, step, lane, offset, 0, bytes);
}

void decode_arrival_of_copies(Decoder& d) {
  d.take_one({"arrive"});
  d.set_class(KERNSMITH_SIM_BARRIER);
  const bool is_counted = d.take("noinc");
  emit_on_mbarrier(d, arrive_after_copies, 0, {}, {}).mode = is_counted ? 1 : 0;
}

std::span<const Opcode> mbarrier_opcodes() {
  static constexpr Opcode kOpcodes[] = {{"mbarrier", decode_mbarrier, KERNSMITH_SIM_BARRIER, 80}};
  return kOpcodes;
}

}  // namespace ks::sim
