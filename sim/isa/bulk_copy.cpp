// cp.async.bulk, of a run of bytes or of a tensor's box. A load reports to an mbarrier, and a store
// joins its thread's bulk group.
#include <algorithm>

#include "sim/exec/access.h"
#include "sim/isa/mbarrier.h"
#include "sim/isa/memory_modifiers.h"
#include "sim/isa/tma.h"

namespace ks::sim {
namespace {

constexpr uint32_t kChunkBytes = 16;

// A copy's sources. The last is the size, or the first of the coordinates.
enum Source : uint8_t { GlobalAddress = 0, SharedOffset = 2, MbarrierOffset, Extent };

// One lane's copy, a row of shared memory at a time.
class BulkCopy {
 public:
  BulkCopy(Warp& warp, const Step& step, unsigned lane)
      : warp_(warp),
        step_(step),
        lane_(lane),
        block_(warp.block()),
        issuer_(block_.ordering().release(warp.index(), kLaneBit[lane])),
        timeline_(is_store() ? join_bulk_group()
                             : issue_to_mbarrier(warp, step, lane, source(MbarrierOffset))),
        start_(source(SharedOffset)),
        next_(start_) {}

  void copy_bytes() {
    const uint32_t bytes = source(Extent);
    check(((address() | start_ | bytes) % kChunkBytes) == 0, Status::MisalignedAddress,
          {"the addresses and the size must be multiples of 16"});
    copy_row(address(), bytes, 0, bytes);
    finish();
  }

  void copy_box() {
    const TensorMap map = read_tensor_map(warp_, step_, lane_, address());
    check(Extent + map.last_axis + 1 == step_.sources, Status::IllegalInstruction,
          {"the tensor map has ", map.last_axis + 1, " dimensions"});
    const s64 first = coordinate(0);
    const s64 size = map.element_bytes();
    check(start_ % 128 == 0 && first * size % kChunkBytes == 0, Status::MisalignedAddress,
          {"a box starts at a multiple of 128 bytes in shared memory, and of 16 in the tensor"});
    for (unsigned axis = 0; axis <= map.last_axis; ++axis) {
      check(!is_store() || coordinate(axis) >= 0, Status::IllegalInstruction,
            {"a store's box cannot start before the tensor"});
    }
    span_ = map.swizzle_span();
    fill_ = map.fills_with_nan != 0 ? kPoisonByte : 0;
    copy_slab(map, map.last_axis, map.address + first * size, true);
    finish();
  }

 private:
  bool is_store() const { return step_.semantics.writes; }
  uint32_t source(unsigned i) const { return warp_.source(step_, i)[lane_]; }
  uint64_t address() const { return warp_.wide_source(step_, GlobalAddress, lane_); }
  s64 coordinate(unsigned axis) const { return static_cast<s32>(source(Extent + axis)); }

  void check(bool holds, Status status, Message cause) const {
    if (!holds) warp_.fault(step_, lane_, status, cause);
  }

  const Timeline& join_bulk_group() const {
    Timeline& groups = block_.timeline(Timeline::BulkGroups, warp_.thread(lane_));
    groups.issue(step_, warp_.thread(lane_), block_.ordering().started() + groups.committed);
    return groups;
  }

  // The part of the box along the axes up to `axis`. It may lie outside the tensor on later ones.
  void copy_slab(const TensorMap& map, unsigned axis, uint64_t address, bool inside) {
    const s64 first = coordinate(axis);
    const auto size = static_cast<s64>(map.sizes[axis]);
    if (axis == 0) {
      const auto bytes_before = [&](s64 position) {
        return static_cast<u32>(std::clamp<s64>(position - first, 0, map.box[0])) *
               map.element_bytes();
      };
      return copy_row(address, map.box[0] * map.element_bytes(), bytes_before(0),
                      bytes_before(inside ? size : 0));
    }
    for (s64 at = first; at < first + map.box[axis]; at += map.steps[axis]) {
      copy_slab(map, axis - 1, address + at * map.strides[axis - 1],
                inside && at >= 0 && at < size);
    }
  }

  // Only bytes [begin, end) of the row exist in global memory.
  void copy_row(uint64_t address, uint32_t bytes, uint32_t begin, uint32_t end) {
    const std::span<std::byte> shared = block_.shared();
    check(u64{next_} + bytes <= shared.size(), Status::IllegalAddress,
          {"out of bounds: the kernel has ", shared.size(), " bytes of shared memory"});
    row_.assign(bytes, static_cast<std::byte>(fill_));
    const auto global = [&](const std::byte* data) {
      return locate_bulk(warp_, step_, lane_, address + begin, end - begin, data);
    };
    if (!is_store() && begin < end) std::memcpy(&row_[begin], global(nullptr), end - begin);
    for (uint32_t at = 0; at < bytes; at += kChunkBytes, next_ += kChunkBytes) {
      const uint32_t offset = swizzled(next_, span_);
      block_.races().access_async(timeline_, issuer_, offset, kChunkBytes, !is_store());
      is_store() ? std::memcpy(&row_[at], &shared[offset], kChunkBytes)
                 : std::memcpy(&shared[offset], &row_[at], kChunkBytes);
    }
    if (is_store() && begin < end) std::memcpy(global(&row_[begin]), &row_[begin], end - begin);
  }

  void finish() {
    block_.counters().shared_wavefronts += ceil_div(next_ - start_, 128);
    if (!is_store()) complete_bytes(warp_, step_, lane_, source(MbarrierOffset), next_ - start_);
  }

  Warp& warp_;
  const Step& step_;
  unsigned lane_;
  Block& block_;
  View issuer_;
  const Timeline& timeline_;
  uint32_t start_;
  uint32_t next_;
  uint32_t span_ = kChunkBytes;
  int fill_ = 0;
  std::vector<std::byte> row_;
};

template <void (BulkCopy::*kCopy)()>
void copy_in_bulk(Warp& warp, const Step& step) {
  for_each_lane(warp.active(), [&](unsigned lane) { (BulkCopy(warp, step, lane).*kCopy)(); });
}

// A thread that has stored nothing has no groups worth counting.
template <typename Visit>
void for_each_storing_lane(Warp& warp, Visit visit) {
  auto& timelines = warp.block().async().timelines;
  for_each_lane(warp.active(), [&](unsigned lane) {
    const auto found = timelines.find({Timeline::BulkGroups, warp.thread(lane)});
    if (found != timelines.end()) visit(lane, found->second);
  });
}

void commit_stores(Warp& warp, const Step& /*step*/) {
  warp.block().ordering().tick();
  for_each_storing_lane(warp, [](unsigned /*lane*/, Timeline& groups) { ++groups.committed; });
}

// The step's offset is the number of recent groups that may stay pending.
void wait_for_stores(Warp& warp, const Step& step) {
  Ordering& ordering = warp.block().ordering();
  for_each_storing_lane(warp, [&](unsigned lane, Timeline& groups) {
    if (groups.committed > step.offset)
      ordering.acquire(
          warp.index(), kLaneBit[lane],
          warp.block().finish(groups, groups.committed - static_cast<u32>(step.offset)));
  });
}

void decode_transfer(Decoder& d) {
  const bool has_box = d.take("tensor");
  const size_t rank = has_box ? d.take_one({"1d", "2d", "3d", "4d", "5d"}) + 1 : 0;
  d.take("tile");
  take_cache_hints(d);
  if (d.take("prefetch")) {
    d.take_one({"L2"});
    d.take_one({"global"});
    d.operand(has_box ? 0 : 1);
    return;
  }
  const Space to = d.take_space();
  const Space from = d.take_space();
  const bool stores = to == Space::Global;
  d.expect(stores ? from == Space::Shared : to == Space::Shared && from == Space::Global,
           "a copy between global and shared memory");
  d.take_one({stores ? "bulk_group" : "mbarrier::complete_tx::bytes"});

  const size_t global_operand = stores ? 0 : 1;
  const Value global =
      d.sum_of(d.address(global_operand, has_box ? Space::Generic : Space::Global, rank));
  std::vector<Row> sources{
      global.low, global.high, d.sum_of(d.address(1 - global_operand, Space::Shared)).low,
      stores ? kZeroRow : d.sum_of(d.address(has_box ? 2 : 3, Space::Shared)).low};
  if (!has_box) sources.push_back(d.read(2, kU32).low);
  for (const ptx::Operand& coordinate : d.operand(global_operand).items)
    sources.push_back(d.read(coordinate, kS32).low);
  Step& step =
      d.emit(has_box ? copy_in_bulk<&BulkCopy::copy_box> : copy_in_bulk<&BulkCopy::copy_bytes>, {},
             sources);
  step.space = Space::Global;
  step.semantics.writes = stores;
  // Where a box goes is in the tensor map.
  if (stores && has_box) d.builder().kernel().store_origins |= kLoadedOrigin;
}

}  // namespace

void decode_bulk_copy(Decoder& d) {
  d.require_sm(90);
  const int action = d.take_any({"commit_group", "wait_group"});
  if (action < 0) return decode_transfer(d);
  d.set_class(KERNSMITH_SIM_BARRIER);
  if (action == 0) {
    d.emit(commit_stores, {}, {});
    return;
  }
  d.take("read");
  d.emit(wait_for_stores, {}, {}).offset = d.immediate(0);
}

}  // namespace ks::sim
