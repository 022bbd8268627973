// cp.async. A copy lands at the last moment that PTX allows: when its thread waits for it.
// Until then the race detector guards its destination, or poison does if that is off.
#include <algorithm>

#include "sim/exec/access.h"
#include "sim/isa/mbarrier.h"
#include "sim/isa/memory_modifiers.h"
#include "sim/isa/tma.h"

namespace ks::sim {
namespace {

// Sources: the shared address, the global address, the number of bytes to read.
void issue_copy(Warp& warp, const Step& step) {
  const Lanes& sizes = warp.source(step, 4);
  LaneMask whole = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    whole |= sizes[lane] == step.bytes ? kLaneBit[lane] : 0;
  const Lanes& low = warp.source(step, 2);
  const Lanes& high = warp.source(step, 3);
  const Located from =
      locate(warp, step,
             {Space::Global, AccessKind::Read, low, high, 0, step.bytes, whole & warp.active()});
  const Located to = locate(warp, step, request_of(warp, step, AccessKind::AsyncWrite));

  Block& block = warp.block();
  AsyncCopies& copies = warp.async_copies();
  for_each_lane(warp.active(), [&](unsigned lane) {
    AsyncCopies::Copy copy{lane, copies.committed_groups[lane],
                           static_cast<u32>(to.at[lane] - block.shared().data()), step.bytes};
    if (has_lane(whole, lane)) {
      std::memcpy(copy.data.data(), from.at[lane], step.bytes);
    } else if (sizes[lane] > step.bytes) {
      warp.fault(step, lane, Status::IllegalInstruction,
                 {"the source size ", sizes[lane], " exceeds the copy's"});
    } else if (sizes[lane] != 0) {
      // Only the bytes that are read need exist, and checking the last of them checks all.
      if (low[lane] % step.bytes != 0) {
        warp.fault(step, lane, Status::MisalignedAddress, {"misaligned address for the source"});
      }
      const u32 last = sizes[lane] - 1;
      const Located end =
          locate(warp, step, {Space::Global, AccessKind::Read, low, high, last, 1, kLaneBit[lane]});
      std::memcpy(copy.data.data(), end.at[lane] - last, sizes[lane]);
    }
    watch_write(warp, step, to, lane, AccessKind::AsyncWrite, copy.data.data());
    if (block.races().enabled()) {
      std::memcpy(to.at[lane], copy.data.data(), step.bytes);
    } else {
      std::memset(to.at[lane], kPoisonByte, step.bytes);
    }
    copies.pending.push_back(copy);
  });
}

void commit_group(Warp& warp, const Step& /*step*/) {
  for_each_lane(warp.active(),
                [&](unsigned lane) { ++warp.async_copies().committed_groups[lane]; });
}

// The step's offset is the number of recent groups that may stay pending.
void wait_for_groups(Warp& warp, const Step& step) {
  Block& block = warp.block();
  AsyncCopies& copies = warp.async_copies();
  std::erase_if(copies.pending, [&](const AsyncCopies::Copy& copy) {
    const u32 age = copies.committed_groups[copy.lane] - copy.group;
    if (!has_lane(warp.active(), copy.lane) || age <= step.offset) return false;
    std::memcpy(&block.shared()[copy.offset], copy.data.data(), copy.bytes);
    block.races().finish_async_write(warp.thread(copy.lane), copy.offset, copy.bytes);
    return true;
  });
}

Value read_source_size(Decoder& d, size_t given, u64 bytes) {
  if (given == 3) return d.constant(bytes);
  const Symbol* symbol = d.builder().find(d.operand(3).name);
  if (symbol == nullptr || symbol->type != kPred) return d.read(3, kU32);
  return d.apply(ops::bit_and, {d.apply(ops::bit_not, {d.read(3, kPred)}), d.constant(bytes)});
}

void decode_issue(Decoder& d) {
  const bool bypasses_l1 = d.take_one({"ca", "cg"}) == 1;
  d.take_one({"shared", "shared::cta"});
  d.take_one({"global"});
  const size_t given = d.operand_count() - (d.has_modifier("L2::cache_hint") ? 1 : 0);
  take_cache_hints(d);
  const u64 bytes = d.immediate(2);
  d.expect(bytes == 16 || (!bypasses_l1 && (bytes == 4 || bytes == 8)),
           "a size of 16, or 4 or 8 with .ca");
  const Value source = d.sum_of(d.address(1, Space::Global));
  const Value size = read_source_size(d, given, bytes);
  d.emit_access(issue_copy, d.address(0, Space::Shared), static_cast<u32>(bytes), {},
                {source.low, source.high, size.low});
}

void decode_copy(Decoder& d) {
  enum { Commit, WaitGroup, WaitAll };
  d.take_one({"async"});
  if (d.take("bulk")) return decode_bulk_copy(d);
  if (d.take("mbarrier")) return decode_arrival_of_copies(d);
  const int action = d.take_any({"commit_group", "wait_group", "wait_all"});
  if (action < 0) return decode_issue(d);
  d.set_class(KERNSMITH_SIM_BARRIER);
  if (action != WaitGroup) d.emit(commit_group, {}, {});
  if (action != Commit)
    d.emit(wait_for_groups, {}, {}).offset = action == WaitAll ? 0 : d.immediate(0);
}

}  // namespace

std::span<const Opcode> async_copy_opcodes() {
  static constexpr Opcode kOpcodes[] = {{"cp", decode_copy, KERNSMITH_SIM_GLOBAL, 80}};
  return kOpcodes;
}

}  // namespace ks::sim
