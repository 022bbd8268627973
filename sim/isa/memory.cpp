// Loads, stores and fences.
#include "sim/exec/access.h"
#include "sim/isa/memory_modifiers.h"
#include "sim/isa/tma.h"

namespace ks::sim {
namespace {

constexpr unsigned kMaxAccessBytes = 32;

template <typename Element>
u32 load_word(const std::byte* from, unsigned i) {
  return static_cast<u32>(static_cast<s32>(read_as<Element>(from + i * sizeof(Element))));
}

template <typename Element>
void load(Warp& warp, const Step& step) {
  const AccessKind kind = step.semantics.atomic ? AccessKind::AtomicRead : AccessKind::Read;
  const Located from = locate(warp, step, request_of(warp, step, kind));
  for (unsigned i = 0; i < step.results; ++i) {
    Lanes& to = warp.result(step, i);
#pragma GCC unroll 8
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      to[lane] = load_word<Element>(from.at[lane], i);
  }
}

// A parameter at a fixed offset, which was checked when it was decoded.
template <typename Element>
void load_parameter(Warp& warp, const Step& step) {
  const std::byte* from = warp.block().launch().parameters.data() + step.offset;
  for (unsigned i = 0; i < step.results; ++i)
    warp.result(step, i).fill(load_word<Element>(from, i));
}

template <typename Element, size_t kCount>
void store(Warp& warp, const Step& step) {
  std::array<std::array<Element, kCount>, kWarpSize> values;
#pragma GCC unroll 8
  for (unsigned i = 0; i < kCount; ++i) {
    const Lanes& from = warp.source(step, 2 + i);
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      values[lane][i] = static_cast<Element>(from[lane]);
  }
  Request request =
      request_of(warp, step, step.semantics.atomic ? AccessKind::AtomicWrite : AccessKind::Write);
  request.data = reinterpret_cast<const std::byte*>(values.data());
  const Located to = locate(warp, step, request);
  for_each_lane(warp.active(), [&](unsigned lane) {
    watch_write(warp, step, to, lane, request.kind, request.data + lane * step.bytes);
    std::memcpy(to.at[lane], &values[lane], sizeof values[lane]);
  });
}

void fence(Warp& warp, const Step& step) {
  if (AccessRecorder* recorder = warp.block().recorder())
    recorder->fence(step, warp.index(), warp.active());
}

void fence_proxy(Warp& warp, const Step& /*step*/) {
  warp.block().ordering().fence_proxy(warp.index(), warp.active());
}

struct Handlers {
  Handler load, load_parameter;
  std::array<Handler, 4> store;  // of 1, 2, 4 and 8 elements
};

template <typename Element, typename Bits = std::make_unsigned_t<Element>>
constexpr Handlers kHandlers{load<Element>,
                             load_parameter<Element>,
                             {store<Bits, 1>, store<Bits, 2>, store<Bits, 4>, store<Bits, 8>}};

// A 64-bit element moves as two words.
const Handlers& handlers_for(Type type) {
  if (type.bits == 8) return type.is_signed() ? kHandlers<int8_t> : kHandlers<uint8_t>;
  if (type.bits == 16) return type.is_signed() ? kHandlers<int16_t> : kHandlers<uint16_t>;
  return kHandlers<u32>;
}

struct Transfer {
  Type type;
  Address address;
  std::span<const ptx::Operand> values;
  uint32_t bytes;
  Semantics semantics;
};

Transfer take_transfer(Decoder& d, size_t address_index, size_t values_index) {
  const Space space = d.take_space();
  const unsigned length = take_vector_length(d);
  const Type type = d.take_type();
  const Semantics implied{.writes = address_index == 0, .non_coherent = d.take("nc")};
  take_cache_hints(d);
  const Transfer transfer{type, d.address(address_index, space), d.items(values_index),
                          length * type.bytes(), take_ordering(d, implied)};
  d.expect(type != kPred && transfer.values.size() == length, "as many registers as elements");
  d.expect(transfer.bytes <= (d.builder().target() >= 100 ? kMaxAccessBytes : 16),
           "a narrower access");
  d.builder().kernel().note_access(space, transfer.semantics);
  if (space == Space::Param) d.set_class(KERNSMITH_SIM_MOVE);
  if (space == Space::Shared) d.set_class(KERNSMITH_SIM_SHARED);
  if (space == Space::Local) d.set_class(KERNSMITH_SIM_LOCAL);
  return transfer;
}

void decode_load(Decoder& d) {
  const Transfer t = take_transfer(d, 1, 0);
  std::vector<Row> results;
  for (const ptx::Operand& item : t.values) {
    const Value to = d.destination(item, t.type);
    results.push_back(to.low);
    if (t.type.is_wide()) results.push_back(to.high);
  }
  if (t.address.space == Space::Param && t.address.base.low == kZeroRow) {
    const uint64_t size = d.builder().kernel().parameter_bytes;
    d.expect(t.address.offset < size && t.address.offset + t.bytes <= size,
             "a place inside the parameters");
    d.emit_access(handlers_for(t.type).load_parameter, t.address, 0, results, {});
  } else {
    d.emit_access(handlers_for(t.type).load, t.address, t.bytes, results, {}).semantics =
        t.semantics;
  }
  for (const ptx::Operand& item : t.values) d.extend_in_place(d.destination(item, t.type), t.type);
}

void decode_store(Decoder& d) {
  const Transfer t = take_transfer(d, 0, 1);
  std::vector<Row> sources;
  for (const ptx::Operand& item : t.values) {
    const Value value = d.read(item, t.type);
    sources.push_back(value.low);
    if (t.type.is_wide()) sources.push_back(value.high);
  }
  const Handler run = handlers_for(t.type).store[std::countr_zero(sources.size())];
  d.emit_access(run, t.address, t.bytes, {}, sources).semantics = t.semantics;
}

// A prefetch of any address is harmless.
void decode_prefetch(Decoder& d) {
  d.address(0, d.take_space());
  d.take_one({"L1", "L2", "L2::evict_last", "L2::evict_normal", "tensormap"});
}

void decode_create_policy(Decoder& d) {
  d.ignore({"fractional", "L2::evict_last", "L2::evict_normal", "L2::evict_first",
            "L2::evict_unchanged"});
  d.take_one({"b64"});
  d.operand(d.operand_count() - 1);
  d.write(0, {}, kB64);
}

void decode_proxy_fence(Decoder& d) {
  d.require_sm(90);
  if (d.take_one({"async", "tensormap::generic"}) == 1) return decode_tensor_map_fence(d);
  if (d.take_space() != Space::Global) d.emit(fence_proxy, {}, {});
}

void decode_fence(Decoder& d) {
  if (d.take("proxy")) return decode_proxy_fence(d);
  // That one only matters to the other blocks of a cluster.
  const bool for_mbarriers = d.take("mbarrier_init");
  const Semantics semantics =
      take_ordering(d, {.atomic = true, .acquires = true, .releases = true});
  if (for_mbarriers || !semantics.device_wide) return;
  d.builder().kernel().note_access(Space::Global, semantics);
  d.emit(fence, {}, {}).semantics = semantics;
}

}  // namespace

std::span<const Opcode> memory_opcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"ld", decode_load, KERNSMITH_SIM_GLOBAL},
      {"ldu", decode_load, KERNSMITH_SIM_GLOBAL},
      {"st", decode_store, KERNSMITH_SIM_GLOBAL},
      {"prefetch", decode_prefetch, KERNSMITH_SIM_GLOBAL},
      {"createpolicy", decode_create_policy, KERNSMITH_SIM_MOVE, 80},
      {"membar", decode_fence, KERNSMITH_SIM_BARRIER},
      {"fence", decode_fence, KERNSMITH_SIM_BARRIER},
  };
  return kOpcodes;
}

}  // namespace ks::sim
