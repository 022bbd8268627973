// SIMD-in-word instructions on four bytes or two halves, with the default selectors.
#include <algorithm>
#include <cstdlib>

#include "sim/isa/decoder.h"

namespace ks::sim {
namespace {

enum Operation : uint8_t {
  Add,
  Subtract,
  Average,
  Distance,
  Min,
  Max,
  Equal,
  Differ,
  Less,
  AtMost,
  Greater,
  AtLeast,
};

struct Form {
  Operation operation;
  uint8_t bits;
  bool a_signed, b_signed, result_signed, saturates, accumulates;
  uint8_t unused = 0;
};

s32 operate(Operation operation, s32 a, s32 b) {
  switch (operation) {
    case Add:
      return a + b;
    case Subtract:
      return a - b;
    case Average:
      return (a + b + (a + b >= 0 ? 1 : 0)) >> 1;
    case Distance:
      return std::abs(a - b);
    case Min:
      return std::min(a, b);
    case Max:
      return std::max(a, b);
    case Equal:
      return a == b;
    case Differ:
      return a != b;
    case Less:
      return a < b;
    case AtMost:
      return a <= b;
    case Greater:
      return a > b;
    default:
      return a >= b;
  }
}

u32 on_each_field(u32 a, u32 b, u32 c, u64 packed_form) {
  const auto form = std::bit_cast<Form>(packed_form);
  const u32 mask = (1U << form.bits) - 1;
  const auto least = [&](bool is_signed) { return is_signed ? -(1 << (form.bits - 1)) : 0; };
  u32 result = form.accumulates ? c : 0;
  for (unsigned at = 0; at < 32; at += form.bits) {
    const auto field = [&](u32 word, bool is_signed) {
      return static_cast<s32>(((word >> at) - least(is_signed)) & mask) + least(is_signed);
    };
    s32 value = operate(form.operation, field(a, form.a_signed), field(b, form.b_signed));
    const s32 floor = least(form.result_signed);
    if (form.saturates) value = std::clamp(value, floor, floor + static_cast<s32>(mask));
    result += form.accumulates ? value : (value & mask) << at;
  }
  return result;
}

template <Operation kOperation>
void decode_video(Decoder& d) {
  const auto take_signed = [&] { return d.take_one({"u32", "s32"}) == 1; };
  Form form{kOperation, static_cast<uint8_t>(d.opcode().ends_with('4') ? 8 : 16)};
  if (kOperation == Equal) {
    form.operation =
        static_cast<Operation>(Equal + d.take_one({"eq", "ne", "lt", "le", "gt", "ge"}));
  } else {
    form.result_signed = take_signed();
    form.saturates = d.take("sat");
  }
  form.a_signed = take_signed();
  form.b_signed = take_signed();
  form.accumulates = d.take("add");
  const Value packed_form = d.constant(std::bit_cast<u64>(form));
  d.write(0,
          d.apply(lanewise<on_each_field>,
                  {d.read(1, kB32), d.read(2, kB32), d.read(3, kB32), packed_form}),
          kB32);
}

}  // namespace

std::span<const Opcode> video_opcodes() {
  constexpr InstructionClass kClass = KERNSMITH_SIM_INTEGER;
  static constexpr Opcode kOpcodes[] = {
      {"vadd2", decode_video<Add>, kClass},          {"vadd4", decode_video<Add>, kClass},
      {"vsub2", decode_video<Subtract>, kClass},     {"vsub4", decode_video<Subtract>, kClass},
      {"vavrg2", decode_video<Average>, kClass},     {"vavrg4", decode_video<Average>, kClass},
      {"vabsdiff2", decode_video<Distance>, kClass}, {"vabsdiff4", decode_video<Distance>, kClass},
      {"vmin2", decode_video<Min>, kClass},          {"vmin4", decode_video<Min>, kClass},
      {"vmax2", decode_video<Max>, kClass},          {"vmax4", decode_video<Max>, kClass},
      {"vset2", decode_video<Equal>, kClass},        {"vset4", decode_video<Equal>, kClass},
  };
  return kOpcodes;
}

}  // namespace ks::sim
