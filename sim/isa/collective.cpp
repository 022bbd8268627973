// Instructions in which the lanes of a warp exchange values.
#include <algorithm>

#include "sim/isa/decoder.h"

namespace ks::sim {
namespace {

enum Shuffle : uint8_t { Up, Down, Butterfly, Indexed };
enum Vote : uint8_t { All, Any, Uniform, Ballot };
enum Reduction : uint8_t { Add, And, Or, Xor, Min, Max, SignedMin, SignedMax };

// Results: the value, and whether the source lane was in range. Sources: a, b, c.
template <Shuffle kMode>
void shuffle(Warp& warp, const Step& step) {
  const Lanes& values = warp.source(step, 0);
  const Lanes& b = warp.source(step, 1);
  const Lanes& c = warp.source(step, 2);
  const Lanes& members = warp.row(step.members);
  const LaneMask active = warp.active();
  Lanes sources;
  Lanes in_range;
  for (s32 lane = 0; lane < s32{kWarpSize}; ++lane) {
    const auto operand = static_cast<s32>(b[lane] & 31);
    const auto segment = static_cast<s32>(c[lane] >> 8 & 31);
    const s32 bound = (lane & segment) | (static_cast<s32>(c[lane] & 31) & ~segment);
    const s32 source = kMode == Up          ? lane - operand
                       : kMode == Down      ? lane + operand
                       : kMode == Butterfly ? lane ^ operand
                                            : (lane & segment) | (operand & ~segment);
    const bool valid = kMode == Up ? source >= bound : source <= bound;
    sources[lane] = valid ? source : lane;
    in_range[lane] = valid ? ~0U : 0;
  }
  Lanes shuffled;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) shuffled[lane] = values[sources[lane]];
  // What a lane gets from one that takes no part is undefined.
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    shuffled[lane] |= ((active & members[lane]) >> sources[lane] & 1) - 1;
  }
  warp.result(step, 0) = shuffled;
  warp.result(step, 1) = in_range;
}

LaneMask peers(Warp& warp, const Step& step, unsigned lane) {
  return warp.row(step.members)[lane] & warp.active();
}

void vote(Warp& warp, const Step& step) {
  const LaneMask ayes = true_lanes(warp.source(step, 0));
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    const LaneMask voters = peers(warp, step, lane);
    const LaneMask ballot = ayes & voters;
    const bool holds =
        step.mode == Any ? ballot != 0 : ballot == voters || (step.mode == Uniform && ballot == 0);
    warp.result(step)[lane] = step.mode == Ballot ? ballot : holds ? ~0U : 0;
  }
}

// Results: the matching lanes, and whether that is all of them. Sources: a value in two rows.
void match(Warp& warp, const Step& step) {
  const Lanes low = warp.source(step, 0);
  const Lanes high = warp.source(step, 1);
  for_each_lane(warp.active(), [&](unsigned lane) {
    LaneMask same = 0;
    for (unsigned other = 0; other < kWarpSize; ++other) {
      same |= low[other] == low[lane] && high[other] == high[lane] ? kLaneBit[other] : 0;
    }
    const LaneMask group = peers(warp, step, lane);
    const bool all = (same & group) == group;
    warp.result(step, 0)[lane] = step.mode == Any || all ? same & group : 0;
    warp.result(step, 1)[lane] = all ? ~0U : 0;
  });
}

u32 combine(Reduction reduction, u32 a, u32 b) {
  switch (reduction) {
    case Add:
      return a + b;
    case And:
      return a & b;
    case Or:
      return a | b;
    case Xor:
      return a ^ b;
    case Min:
      return std::min(a, b);
    case Max:
      return std::max(a, b);
    case SignedMin:
      return std::min(static_cast<s32>(a), static_cast<s32>(b));
    default:
      return std::max(static_cast<s32>(a), static_cast<s32>(b));
  }
}

void reduce(Warp& warp, const Step& step) {
  for (LaneMask rest = warp.active(); rest != 0;) {
    const LaneMask group = peers(warp, step, first_lane(rest));
    const Lanes& values = warp.source(step, 0);
    u32 total = values[first_lane(group)];
    for_each_lane(group & (group - 1), [&](unsigned lane) {
      total = combine(static_cast<Reduction>(step.mode), total, values[lane]);
    });
    for_each_lane(group, [&](unsigned lane) { warp.result(step)[lane] = total; });
    rest &= ~group;
  }
}

void elect(Warp& warp, const Step& step) {
  for_each_lane(warp.active(), [&](unsigned lane) {
    const unsigned leader = first_lane(peers(warp, step, lane));
    warp.result(step, 0)[lane] = leader;
    warp.result(step, 1)[lane] = lane == leader ? ~0U : 0;
  });
}

void read_active_lanes(Warp& warp, const Step& step) { warp.result(step).fill(warp.active()); }

// The member mask is always the last operand.
void emit_collective(Decoder& d, Handler run, int mode, const std::vector<Row>& results,
                     const std::vector<Row>& sources) {
  d.take_one({"sync"});
  const Row members = d.read(d.operand_count() - 1, kB32).low;
  Step& step = d.emit(run, results, sources);
  step.flow = Flow::Collective;
  step.mode = static_cast<uint8_t>(mode);
  step.members = members;
}

// The rows of a first operand that is `d` or `d|p`.
std::vector<Row> value_and_predicate(Decoder& d) {
  const std::span<const ptx::Operand> items = d.items(0);
  d.expect(items.size() == 1 || items.size() == 2, "a register, and perhaps a predicate");
  return {d.destination(items[0], kB32).low,
          items.size() == 2 ? d.destination(items[1], kPred).low : kSinkRow};
}

void decode_shuffle(Decoder& d) {
  static constexpr Handler kModes[] = {shuffle<Up>, shuffle<Down>, shuffle<Butterfly>,
                                       shuffle<Indexed>};
  d.take_one({"b32"});
  d.expect(d.operand_count() == 5, "five operands");
  emit_collective(d, kModes[d.take_one({"up", "down", "bfly", "idx"})], 0, value_and_predicate(d),
                  {d.read(1, kB32).low, d.read(2, kB32).low, d.read(3, kB32).low});
}

void decode_vote(Decoder& d) {
  const int mode = d.take_one({"all", "any", "uni", "ballot"});
  const Type type = d.take_type();
  d.expect(type == (mode == Ballot ? kB32 : kPred), ".b32 for a ballot, else .pred");
  emit_collective(d, vote, mode, {d.destination(d.operand(0), type).low}, {d.read(1, kPred).low});
}

void decode_match(Decoder& d) {
  const int mode = d.take_one({"all", "any"});
  const Type type = d.take_one({"b32", "b64"}) == 0 ? kB32 : kB64;
  const Value value = d.widen(d.read(1, type), type);
  emit_collective(d, match, mode, value_and_predicate(d), {value.low, value.high});
}

void decode_reduce(Decoder& d) {
  int reduction = d.take_one({"add", "and", "or", "xor", "min", "max"});
  if (d.take_one({"s32", "u32", "b32"}) == 0 && reduction >= Min) reduction += SignedMin - Min;
  emit_collective(d, reduce, reduction, {d.destination(d.operand(0), kB32).low},
                  {d.read(1, kB32).low});
}

void decode_elect(Decoder& d) { emit_collective(d, elect, 0, value_and_predicate(d), {}); }

void decode_active_lanes(Decoder& d) {
  d.take_one({"b32"});
  d.emit(read_active_lanes, {d.destination(d.operand(0), kB32).low}, {});
}

}  // namespace

std::span<const Opcode> collective_opcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"shfl", decode_shuffle, KERNSMITH_SIM_WARP},
      {"vote", decode_vote, KERNSMITH_SIM_WARP},
      {"match", decode_match, KERNSMITH_SIM_WARP},
      {"redux", decode_reduce, KERNSMITH_SIM_WARP, 80},
      {"elect", decode_elect, KERNSMITH_SIM_WARP, 90},
      {"activemask", decode_active_lanes, KERNSMITH_SIM_WARP},
  };
  return kOpcodes;
}

}  // namespace ks::sim
