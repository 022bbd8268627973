// Tensor maps on the device: reading, changing and publishing them.
#include "sim/exec/access.h"
#include "sim/isa/memory_modifiers.h"
#include "sim/isa/tma.h"

namespace ks::sim {
namespace {

enum Field : uint8_t {
  Base,
  Rank,
  Box,
  Size,
  Stride,
  ElementStride,
  DataType,
  Interleave,
  Swizzle,
  Fill
};

// PTX numbers three of the types differently from the driver.
uint8_t drivers_type(uint8_t type) {
  return type == 8 ? 10 : type == 9 || type == 10 ? type - 1 : type;
}

// Sources: the map's address, the axis, the new value. The mode is the Field.
void replace_field(Warp& warp, const Step& step) {
  const Located at = locate(warp, step, request_of(warp, step, AccessKind::Write));
  for_each_lane(warp.active(), [&](unsigned lane) {
    watch_write(warp, step, at, lane, AccessKind::Write);
    auto map = read_as<TensorMap>(at.at[lane]);
    const u32 axis = warp.source(step, 2)[lane];
    const u64 value = warp.wide_source(step, 3, lane);
    const auto byte = static_cast<uint8_t>(std::min<u64>(value, 255));
    switch (static_cast<Field>(step.mode)) {
      case Base:
        map.address = value;
        break;
      case Rank:
        map.last_axis = byte;
        break;
      case Box:
        map.box[axis] = static_cast<u32>(value);
        break;
      case Size:
        map.sizes[axis] = value;
        break;
      case Stride:
        map.strides[axis] = value;
        break;
      case ElementStride:
        map.steps[axis] = static_cast<u32>(value);
        break;
      case DataType:
        map.type = drivers_type(byte);
        break;
      case Interleave:
        map.interleave = byte;
        break;
      case Swizzle:
        map.swizzle = byte;
        break;
      case Fill:
        map.fills_with_nan = byte;
        break;
    }
    std::memcpy(at.at[lane], &map, sizeof map);
    if (step.space == Space::Global)
      warp.block().async().unacquired_maps.insert(warp.wide_source(step, 0, lane) + step.offset);
  });
}

// Sources: an address in shared memory, and one in global memory. The warp makes one copy.
void publish_map(Warp& warp, const Step& step) {
  Request request = request_of(warp, step, AccessKind::Read);
  request.lanes = 1;
  const std::byte* from = locate(warp, step, request).at[0];
  const u64 to = warp.wide_source(step, 2, 0);
  std::memcpy(locate_bulk(warp, step, 0, to, TensorMap::kBytes, from), from, TensorMap::kBytes);
  warp.block().async().unacquired_maps.insert(to);
}

void acquire_map(Warp& warp, const Step& step) {
  for_each_lane(warp.active(), [&](unsigned lane) {
    warp.block().async().unacquired_maps.erase(warp.wide_source(step, 0, lane));
  });
}

void decode_replace(Decoder& d) {
  d.require_exact_sm(90);
  d.take_one({"tile"});
  d.take_one({"b1024"});
  const int field =
      d.take_one({"global_address", "rank", "box_dim", "global_dim", "global_stride",
                  "element_stride", "elemtype", "interleave_layout", "swizzle_mode", "fill_mode"});
  const bool has_axis = field >= Box && field <= ElementStride;
  const u64 axis = has_axis ? d.immediate(1) : 0;
  d.expect(axis < TensorMap::kMaxRank - (field == Stride ? 1 : 0), "an axis of a tensor map");
  const Type type = d.take_type();
  const Value value = d.widen(d.read(has_axis ? 2 : 1, type), type);
  Step& step = d.emit_access(replace_field, d.address(0, d.take_space()), TensorMap::kBytes, {},
                             {d.constant(axis).low, value.low, value.high});
  step.mode = static_cast<uint8_t>(field);
  step.semantics.writes = true;
}

void decode_tensor_map(Decoder& d) {
  if (d.take_one({"replace", "cp_fenceproxy"}) == 0) return decode_replace(d);
  for (const std::string_view word :
       {"global", "shared::cta", "tensormap::generic", "sync", "aligned"})
    d.take_one({word});
  take_ordering(d);
  d.expect(d.immediate(2) == TensorMap::kBytes, "a size of 128");
  const Value to = d.sum_of(d.address(0, Space::Global));
  Step& step = d.emit_access(publish_map, d.address(1, Space::Shared), TensorMap::kBytes, {},
                             {to.low, to.high});
  step.flow = Flow::Collective;
  step.aligned = true;
}

}  // namespace

void decode_tensor_map_fence(Decoder& d) {
  if (!take_ordering(d).acquires) return;
  d.expect(d.immediate(1) == TensorMap::kBytes, "a size of 128");
  const Value map = d.sum_of(d.address(0, Space::Generic));
  d.emit(acquire_map, {}, {map.low, map.high});
}

TensorMap read_tensor_map(Warp& warp, const Step& step, unsigned lane, uint64_t address) {
  const auto check = [&](bool holds, Message cause) {
    if (!holds) warp.fault(step, lane, Status::IllegalInstruction, {"tensor map: ", join(cause)});
  };
  const auto window = static_cast<u32>(address >> 32);
  const auto offset = static_cast<u32>(address);
  const std::vector<std::byte>& parameters = warp.block().launch().parameters;
  check(window != kLocalWindow && window != kSharedWindow && address % 64 == 0 &&
            (window != kParamWindow || offset + size_t{TensorMap::kBytes} <= parameters.size()),
        {"it must be aligned to 64 bytes, in global memory or a __grid_constant__ parameter"});
  check(!warp.block().async().unacquired_maps.contains(address),
        {"no fence.proxy.tensormap has acquired it since it was written"});
  const auto map = read_as<TensorMap>(
      window == kParamWindow ? &parameters[offset]
                             : locate_bulk(warp, step, lane, address, TensorMap::kBytes));
  check(map.objection().empty(), {map.objection()});
  check(map.unsupported().empty(), {"the simulator has none with ", map.unsupported()});
  return map;
}

std::span<const Opcode> tensor_map_opcodes() {
  static constexpr Opcode kOpcodes[] = {{"tensormap", decode_tensor_map, KERNSMITH_SIM_SHARED, 90}};
  return kOpcodes;
}

}  // namespace ks::sim
