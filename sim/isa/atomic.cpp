// atom and red. Blocks that could share one run on one host thread, in order, so atomics need no
// locks and floating-point sums repeat exactly.
#include <algorithm>
#include <cmath>

#include "sim/exec/access.h"
#include "sim/isa/memory_modifiers.h"
#include "sim/isa/narrow_float.h"

namespace ks::sim {
namespace {

// Returns the new contents of memory.
using Update = u64 (*)(u64 old, u64 b, u64 c);

template <typename T>
u64 minimum(u64 old, u64 b, u64 /*c*/) {
  return std::min(static_cast<T>(old), static_cast<T>(b));
}
template <typename T>
u64 maximum(u64 old, u64 b, u64 /*c*/) {
  return std::max(static_cast<T>(old), static_cast<T>(b));
}
u64 add(u64 old, u64 b, u64 /*c*/) { return old + b; }
u64 bit_and(u64 old, u64 b, u64 /*c*/) { return old & b; }
u64 bit_or(u64 old, u64 b, u64 /*c*/) { return old | b; }
u64 bit_xor(u64 old, u64 b, u64 /*c*/) { return old ^ b; }
u64 exchange(u64 /*old*/, u64 b, u64 /*c*/) { return b; }
u64 compare_and_swap(u64 old, u64 b, u64 c) { return old == b ? c : old; }
u64 increment(u64 old, u64 b, u64 /*c*/) { return old >= b ? 0 : old + 1; }
u64 decrement(u64 old, u64 b, u64 /*c*/) { return old == 0 || old > b ? b : old - 1; }

float as_float(u64 bits) { return std::bit_cast<float>(static_cast<u32>(bits)); }

// Global memory flushes subnormals here, and shared memory does not.
template <bool kFlushes>
u64 add_float(u64 old, u64 b, u64 /*c*/) {
  const auto flushed = [](float x) {
    return kFlushes && std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(0.0F, x) : x;
  };
  return std::bit_cast<u32>(flushed(flushed(as_float(old)) + flushed(as_float(b))));
}

u64 add_double(u64 old, u64 b, u64 /*c*/) {
  return std::bit_cast<u64>(std::bit_cast<double>(old) + std::bit_cast<double>(b));
}

u64 add_halves(u64 old, u64 b, u64 /*c*/) {
  const auto sum = [&](int at) {
    return float_to_half(half_to_float(static_cast<u32>(old >> at)) +
                         half_to_float(static_cast<u32>(b >> at)));
  };
  return sum(0) | sum(16) << 16;
}

u64 add_bfloats(u64 old, u64 b, u64 /*c*/) {
  const auto sum = [&](int at) {
    return float_to_bfloat(as_float(old >> at << 16) + as_float(b >> at << 16));
  };
  return sum(0) | sum(16) << 16;
}

// Sources: the address, then b and c. Results: what memory held. Each takes two rows.
void update_memory(Warp& warp, const Step& step, Update update) {
  const Located at = locate(warp, step, request_of(warp, step, AccessKind::AtomicWrite));
  const u64 mask = ~u64{0} >> (64 - 8 * step.bytes);
  for_each_lane(warp.active(), [&](unsigned lane) {
    const auto operand = [&](unsigned i) {
      return (u64{warp.source(step, i + 1)[lane]} << 32 | warp.source(step, i)[lane]) & mask;
    };
    watch_write(warp, step, at, lane, AccessKind::AtomicWrite);
    u64 old = 0;
    std::memcpy(&old, at.at[lane], step.bytes);
    const u64 updated = update(old, operand(2), operand(4));
    std::memcpy(at.at[lane], &updated, step.bytes);
    warp.result(step, 0)[lane] = static_cast<u32>(old);
    warp.result(step, 1)[lane] = static_cast<u32>(old >> 32);
  });
}

template <Update kUpdate>
void atomic(Warp& warp, const Step& step) {
  update_memory(warp, step, kUpdate);
}

Handler float_adder(Decoder& d, Type type, Space space) {
  d.take_one({"add"});
  if (type == kF32)
    return space == Space::Shared ? atomic<add_float<false>> : atomic<add_float<true>>;
  if (type == kF64) return atomic<add_double>;
  d.take_one({"noftz"});
  if (type.element() == kF16) return atomic<add_halves>;
  d.expect(type.element() == kBf16, "f16, bf16, f32 or f64");
  d.require_sm(90);
  return atomic<add_bfloats>;
}

Handler integer_updater(Decoder& d, Type type) {
  d.expect(type.bits >= 16, "a type of 16 to 64 bits");
  if (d.take("min")) {
    return !type.is_signed() ? atomic<minimum<u64>>
           : type.is_wide()  ? atomic<minimum<s64>>
                             : atomic<minimum<s32>>;
  }
  if (d.take("max")) {
    return !type.is_signed() ? atomic<maximum<u64>>
           : type.is_wide()  ? atomic<maximum<s64>>
                             : atomic<maximum<s32>>;
  }
  static constexpr Handler kHandlers[] = {
      atomic<add>,      atomic<bit_and>,          atomic<bit_or>,    atomic<bit_xor>,
      atomic<exchange>, atomic<compare_and_swap>, atomic<increment>, atomic<decrement>};
  return kHandlers[d.take_one({"add", "and", "or", "xor", "exch", "cas", "inc", "dec"})];
}

void decode_atomic(Decoder& d) {
  const size_t first = d.opcode() == "atom" ? 1 : 0;
  const bool compares = d.has_modifier("cas");
  const Type type = d.take_type();
  const unsigned length = take_vector_length(d);
  Address address = d.address(first, d.take_space());
  const Handler run =
      type.is_float() ? float_adder(d, type, address.space) : integer_updater(d, type);
  const Semantics semantics =
      take_ordering(d, {.writes = true, .atomic = true, .observes = first == 1});
  take_cache_hints(d);
  d.builder().kernel().note_access(address.space, semantics);
  d.expect(d.items(first + 1).size() == length && d.items(0).size() == (first == 1 ? length : 1),
           "as many registers as elements");
  for (unsigned i = 0; i < length; ++i, address.offset += type.bytes()) {
    const Value b = d.read(d.items(first + 1)[i], type);
    const Value c = compares ? d.read(first + 2, type) : Value{};
    const Value old = first == 1 ? d.destination(d.items(0)[i], type) : Value{kSinkRow, kSinkRow};
    d.emit_access(run, address, type.bytes(), {old.low, type.is_wide() ? old.high : kSinkRow},
                  {b.low, b.high, c.low, c.high})
        .semantics = semantics;
  }
}

}  // namespace

std::span<const Opcode> atomic_opcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"atom", decode_atomic, KERNSMITH_SIM_ATOMIC},
      {"red", decode_atomic, KERNSMITH_SIM_ATOMIC},
  };
  return kOpcodes;
}

}  // namespace ks::sim
