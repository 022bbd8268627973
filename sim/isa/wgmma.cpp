// The instructions of a warpgroup. Each of its four warps multiplies 16 rows, as ldmatrix and mma
// would. wgmma_registers.cpp watches the registers until they have been waited for.
#include <algorithm>

#include "sim/device/tensor_map.h"
#include "sim/exec/block.h"
#include "sim/isa/fragments.h"

namespace ks::sim {
namespace {

constexpr unsigned kWarpsInGroup = 4;

// What a step needs to know of a factor, kept in its offset.
struct Factor {
  uint8_t format;
  bool k_major = true;
  bool negated = false;
  uint8_t first_tile = 0;  // of B, along N
  Accumulator accumulator = Float32;
  std::array<uint8_t, 3> unused{};
};

Timeline& timeline_of(Warp& warp) {
  return warp.block().timeline(Timeline::Warpgroup, warp.index() / kWarpsInGroup);
}

uint64_t uniform_descriptor(Warp& warp, const Step& step) {
  const uint64_t descriptor = warp.wide_source(step, 0, 0);
  for (unsigned lane = 1; lane < kWarpSize; ++lane) {
    if (warp.wide_source(step, 0, lane) != descriptor)
      warp.fault(step, lane, Status::IllegalInstruction, {"the lanes' matrix descriptors differ"});
  }
  if ((descriptor >> 49 & 7) != 0)
    warp.fault(step, 0, Status::IllegalInstruction, {"the simulator has no base offsets"});
  return descriptor;
}

// Tile `i` along M or N, and `k` along K, of the matrix that a descriptor names.
Lanes load_tile(Warp& warp, const Step& step, uint64_t descriptor, bool k_major, unsigned i,
                unsigned k) {
  const auto field = [&](int at) { return static_cast<u32>(descriptor >> at & 0x3fff) << 4; };
  const u32 leading = field(16);
  const u32 stride = field(32);
  const auto mode = static_cast<u32>(descriptor >> 62);
  const u32 span = mode == 0 ? kRowBytes : 256 >> mode;
  const u32 rows_in_span = span / kRowBytes;
  const u32 start = field(0) + (mode == 0 ? i * stride + k * leading
                                : k_major ? i * stride + k * kRowBytes
                                          : i / rows_in_span * leading +
                                                i % rows_in_span * kRowBytes + k * stride);
  Block& block = warp.block();
  const Timeline& timeline = timeline_of(warp);
  Lanes tile;
  for (size_t row = 0; row < kTileRows; ++row) {
    const u32 offset = swizzled(start + row * span, span);
    if (offset + kRowBytes > block.shared().size()) {
      warp.fault(step, 0, Status::IllegalAddress,
                 {"read at ", Hex{offset}, ": out of bounds: the kernel has ",
                  block.shared().size(), " bytes of shared memory"});
    }
    block.races().access_async(timeline, warp.member().issuer, offset, kRowBytes, false);
    std::memcpy(&tile[4 * row], &block.shared()[offset], kRowBytes);
  }
  return k_major ? tile : transposed(tile);
}

// Sources: the descriptor of B, and whether to add to D.
void begin_product(Warp& warp, const Step& step) {
  Block& block = warp.block();
  if (block.threads() < round_up(warp.index() + 1, kWarpsInGroup) * kWarpSize)
    warp.fault(step, 0, Status::IllegalInstruction, {"its warpgroup has fewer than 128 threads"});
  WarpgroupMember& member = warp.member();
  member.b = uniform_descriptor(warp, step);
  member.adds_to_d = warp.source(step, 2)[0] != 0;
  member.issuer = block.ordering().release(warp.index(), kAllLanes);
  timeline_of(warp).issue(step, warp.thread(0), block.ordering().started() + member.committed);
}

// Sources: the four registers of A, or its descriptor.
void take_left_factor(Warp& warp, const Step& step) {
  const auto factor = std::bit_cast<Factor>(step.offset);
  const bool in_registers = step.sources == 4;
  const uint64_t descriptor = in_registers ? 0 : uniform_descriptor(warp, step);
  for (unsigned i = 0; i < 4; ++i) {
    const unsigned along_m = warp.index() % kWarpsInGroup * 2 + i % 2;
    const Lanes tile = in_registers
                           ? warp.source(step, i)
                           : load_tile(warp, step, descriptor, factor.k_major, along_m, i / 2);
    Unpacked& a = warp.member().a[i];
    const unsigned elements = unpack_factor(factor.format, tile, a);
    for (unsigned element = 0; factor.negated && element < elements; ++element) {
      for (float& value : a[element]) value = -value;
    }
  }
  if (!in_registers) warp.block().counters().shared_wavefronts += 4;
}

// Eight columns of D, which are both the sources and the results.
void multiply_columns(Warp& warp, const Step& step) {
  const auto factor = std::bit_cast<Factor>(step.offset);
  const WarpgroupMember& member = warp.member();
  std::array<Sums, 2> sums{};
  Unpacked b;
  for (size_t k = 0; k < 2; ++k) {
    const Lanes tile = load_tile(warp, step, member.b, factor.k_major, factor.first_tile, k);
    const unsigned elements = unpack_factor(factor.format, tile, b);
    for (unsigned half = 0; half < 2; ++half)
      multiply_tiles(member.a[2 * k + half], b, elements, sums[half]);
  }
  for (unsigned i = 0; i < step.results; ++i) {
    warp.result(step, i) =
        accumulate(factor.accumulator, i, member.adds_to_d ? warp.source(step, i) : Lanes{}, sums);
  }
  // The four warps share one reading of B, and multiply at twice the rate of mma.
  Counters& counters = warp.block().counters();
  counters.shared_wavefronts += warp.index() % kWarpsInGroup == 0 ? 2 : 0;
  counters.matrix_macs += 16 * kColumns * 16 / 2;
}

void fence_registers(Warp& warp, const Step& /*step*/) { ++warp.member().fences; }

void commit_products(Warp& warp, const Step& /*step*/) {
  warp.block().ordering().tick();
  ++warp.member().committed;
}

// The step's offset is the number of recent groups that may stay pending.
uint32_t groups_to_finish(Warp& warp, const Step& step) {
  return warp.member().committed - std::min<u64>(step.offset, warp.member().committed);
}

// A group is the whole warpgroup's, so one warp's wait tells that all four have finished it.
std::string awaited_warp(Warp& warp, const Step& step, LaneMask /*lanes*/) {
  for (Warp& other : warp.block().warps()) {
    if (other.index() / kWarpsInGroup == warp.index() / kWarpsInGroup &&
        other.member().committed < groups_to_finish(warp, step))
      return join({"warp ", other.index(), " of its warpgroup has not committed the same groups"});
  }
  return {};
}

void wait_for_products(Warp& warp, const Step& step) {
  const uint32_t groups = groups_to_finish(warp, step);
  if (groups <= warp.member().completed) return;
  warp.member().completed = groups;
  Block& block = warp.block();
  block.ordering().acquire(warp.index(), kAllLanes, block.finish(timeline_of(warp), groups));
}

// Returns N and K.
std::pair<unsigned, unsigned> take_shape(Decoder& d) {
  for (unsigned n = kColumns; n <= 256; n += kColumns) {
    for (const unsigned k : {8, 16, 32}) {
      if (d.take(join({"m64n", n, "k", k}))) return {n, k};
    }
  }
  d.reject({"expected a shape"});
}

bool take_sign(Decoder& d, size_t operand) {
  const auto scale = static_cast<s64>(d.immediate(operand));
  d.expect(scale == 1 || scale == -1, "a scale of 1 or -1");
  return scale < 0;
}

void decode_product(Decoder& d) {
  const auto [n, k] = take_shape(d);
  const auto accumulator = static_cast<Accumulator>(d.take_one({"f32", "f16", "s32"}));
  Factor a{static_cast<uint8_t>(take_factor_format(d))};
  Factor b{static_cast<uint8_t>(take_factor_format(d))};
  expect_matching_types(d, accumulator, a.format, b.format);
  d.expect(k == 8 * kElementsPerWord[a.format], "a shape that suits the types");
  b.accumulator = accumulator == Int32 && d.take("satfinite") ? SaturatedInt32 : accumulator;

  const bool in_registers = d.operand(1).kind == ptx::Operand::List;
  if (accumulator != Int32) a.negated = take_sign(d, 4) != take_sign(d, 5);
  if (kElementsPerWord[a.format] == 2) {
    a.k_major = in_registers || d.immediate(6) == 0;
    b.k_major = d.immediate(in_registers ? 6 : 7) == 0;
  }

  const Value right = d.read(2, kB64);
  make_warp_wide(d, d.emit(begin_product, {}, {right.low, right.high, d.read(3, kPred).low}));
  const Value left = in_registers ? Value{} : d.read(1, kB64);
  Step& step = d.emit(take_left_factor, {},
                      in_registers ? source_rows(d, 1, 4) : std::vector{left.low, left.high});
  step.offset = std::bit_cast<u64>(a);
  step.holds_registers = in_registers;

  const size_t per_tile = accumulator == Float16 ? 2 : 4;
  const std::vector<Row> sums = result_rows(d, n / kColumns * per_tile);
  for (auto first = sums.begin(); first != sums.end(); first += per_tile, ++b.first_tile) {
    const std::vector<Row> rows(first, first + per_tile);
    Step& columns = d.emit(multiply_columns, rows, rows);
    columns.offset = std::bit_cast<u64>(b);
    columns.holds_registers = true;
  }
}

void decode_warpgroup(Decoder& d) {
  enum { Multiply, Fence, Commit, Wait };
  d.require_exact_sm(90);
  const int action = d.take_one({"mma_async", "fence", "commit_group", "wait_group"});
  if (action == Multiply) return decode_product(d);
  d.set_class(KERNSMITH_SIM_BARRIER);
  make_warp_wide(d, d.emit(action == Fence    ? fence_registers
                           : action == Commit ? commit_products
                                              : nullptr,
                           {}, {}));
  if (action != Wait) return;
  Step& step = d.emit(wait_for_products, {}, {});
  step.flow = Flow::Await;
  step.awaited = awaited_warp;
  step.offset = d.immediate(0);
}

// setmaxnreg. The step's offset is the new count, and its mode is whether that should be more.
std::string awaited_registers(Warp& warp, const Step& step, LaneMask /*lanes*/) {
  const uint32_t owned = warp.member().owned_registers;
  const uint32_t spare = warp.block().async().spare_registers;
  if (owned == 0 || step.offset <= owned + spare || step.mode == 0) return {};
  return join({"its threads have ", owned, " registers, and other warps have given up ", spare});
}

void set_registers(Warp& warp, const Step& step) {
  uint32_t& owned = warp.member().owned_registers;
  if (owned == 0) return;  // ptxas drops the instruction from a kernel with no bounds.
  if (step.mode != 0 ? step.offset < owned : step.offset > owned)
    warp.fault(step, 0, Status::IllegalInstruction, {"its threads have ", owned, " registers"});
  const auto count = static_cast<uint32_t>(step.offset);
  warp.block().async().spare_registers += std::exchange(owned, count) - count;
}

void decode_register_count(Decoder& d) {
  d.require_exact_sm(90);
  d.take_one({"u32"});
  const u64 count = d.immediate(0);
  d.expect(count >= 24 && count <= 256 && count % 8 == 0, "a multiple of 8 from 24 to 256");
  make_warp_wide(d, d.emit(nullptr, {}, {}));
  Step& step = d.emit(set_registers, {}, {});
  step.flow = Flow::Await;
  step.awaited = awaited_registers;
  step.mode = static_cast<uint8_t>(d.take_one({"dec", "inc"}));
  step.offset = count;
}

}  // namespace

std::span<const Opcode> warpgroup_opcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"wgmma", decode_warpgroup, KERNSMITH_SIM_MATRIX, 90},
      {"setmaxnreg", decode_register_count, KERNSMITH_SIM_CONTROL, 90},
  };
  return kOpcodes;
}

}  // namespace ks::sim
