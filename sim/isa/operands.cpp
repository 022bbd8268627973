// How the decoder reads and writes operands.
#include <algorithm>

#include "sim/exec/block.h"
#include "sim/isa/decoder.h"

namespace ks::sim {
namespace {

// Clocks tick with the block's work: repeatable, and loops that wait on them end.
void read_clock(Warp& warp, const Step& step) {
  constexpr u64 kTicksPerInstruction = 32;
  const u64 ticks = warp.block().executed() * kTicksPerInstruction;
  warp.result(step, 0).fill(static_cast<u32>(ticks));
  warp.result(step, 1).fill(static_cast<u32>(ticks >> 32));
}

Words both_words(Words value) { return value; }

}  // namespace

const ptx::Operand& Decoder::operand(size_t i) {
  if (i >= operand_count()) reject({"too few operands"});
  operands_used_ = std::max(operands_used_, i + 1);
  return instruction_.operands[i];
}

std::span<const ptx::Operand> Decoder::items(size_t i) {
  const Operand& whole = operand(i);
  return whole.kind == Operand::List ? std::span(whole.items) : std::span(&whole, 1);
}

uint64_t Decoder::immediate(size_t i) {
  expect(operand(i).kind == Operand::Integer, "an integer constant");
  return operand(i).value;
}

Value Decoder::read_special(std::string_view name) {
  struct Special {
    std::string_view name;
    Preset::Kind kind;
    u32 value;
  };
  static constexpr Special kVectors[] = {{"%tid.", Preset::ThreadIndex},
                                         {"%ntid.", Preset::BlockSize},
                                         {"%ctaid.", Preset::BlockIndex},
                                         {"%nctaid.", Preset::GridSize}};
  static constexpr Special kScalars[] = {{"%laneid", Preset::Lane},
                                         {"%warpid", Preset::WarpIndex},
                                         {"%lanemask_lt", Preset::LanesRelative, 1},
                                         {"%lanemask_eq", Preset::LanesRelative, 2},
                                         {"%lanemask_le", Preset::LanesRelative, 3},
                                         {"%lanemask_gt", Preset::LanesRelative, 4},
                                         {"%lanemask_ge", Preset::LanesRelative, 6},
                                         {"%dynamic_smem_size", Preset::DynamicSharedBytes},
                                         {"WARP_SZ", Preset::Constant, kWarpSize}};
  for (const Special& special : kVectors) {
    const auto axis = static_cast<u32>(name.back() - 'x');
    if (name.substr(0, name.size() - 1) == special.name && axis < 3) {
      return {builder_.preset(special.kind, axis)};
    }
  }
  for (const Special& special : kScalars) {
    if (name == special.name) return {builder_.preset(special.kind, special.value)};
  }
  if (name == "%clock" || name == "%clock64" || name == "%globaltimer") {
    const Value ticks{builder_.new_temporary(), builder_.new_temporary()};
    emit(read_clock, {ticks.low, ticks.high}, {});
    return ticks;
  }
  if (builder_.function(name) != nullptr) reject({"function pointers are not supported"});
  reject({"'", name, "' is not declared"});
}

Value Decoder::address_of(const Symbol& variable, uint64_t offset) {
  if (!variable.is_dynamic_shared) return constant(variable.address + offset);
  const Value base{builder_.dynamic_shared_base()};
  return offset == 0 ? base : apply(ops::add32, {base, constant(offset)});
}

Value Decoder::read(const Operand& operand, Type type) {
  if (operand.kind == Operand::List && operand.items.size() == 1)
    return read(operand.items[0], type);
  expect(operand.kind != Operand::Address && operand.kind != Operand::List, "a scalar operand");
  if (operand.kind != Operand::Name) return constant(operand.bits_as(type));
  const Symbol* symbol = builder_.find(operand.name);
  if (symbol == nullptr) return read_special(operand.name);
  if (symbol->kind == Symbol::Variable) return address_of(*symbol, operand.value);
  if (symbol->kind != Symbol::Register || operand.value != 0 || symbol->type.bits < type.bits ||
      (symbol->type == kPred) != (type == kPred)) {
    reject({"'", operand.name, "' does not have the instruction's type"});
  }
  return operand.negated ? apply(ops::bit_not, {symbol->rows}) : symbol->rows;
}

Value Decoder::sum_of(const Address& address) {
  const u64 offset = address.offset + (address.space == Space::Param ? u64{kParamWindow} << 32 : 0);
  return offset == 0 ? address.base : apply(ops::add64, {address.base, constant(offset)});
}

Address Decoder::address(size_t i, Space space, size_t rank) {
  const Operand& place = operand(i);
  expect(place.kind == Operand::Address, "an address in brackets");
  expect(place.items.size() == rank, "a coordinate for each dimension");
  if (place.name.empty()) return {space, {}, place.value};
  const Symbol* symbol = builder_.find(place.name);
  if (symbol == nullptr || symbol->kind == Symbol::Label) {
    reject({"'", place.name, "' is not declared"});
  }
  if (symbol->kind == Symbol::Register) {
    const bool is_call_parameter = space == Space::Param && builder_.in_call();
    return {is_call_parameter ? Space::Local : space, symbol->rows, place.value};
  }
  expect(space == symbol->space || space == Space::Generic ||
             (space == Space::Param && symbol->space == Space::Local),
         "a variable in the instruction's state space");
  const Row base = symbol->is_dynamic_shared ? builder_.dynamic_shared_base() : kZeroRow;
  return {symbol->space, {base}, symbol->address + place.value};
}

Value Decoder::destination(const Operand& operand, Type type) {
  if (operand.kind == Operand::List && operand.items.size() == 1) {
    return destination(operand.items[0], type);
  }
  expect(operand.kind == Operand::Name, "a register to write");
  if (operand.name == "_") return {kSinkRow, kSinkRow};
  const Symbol* symbol = builder_.find(operand.name);
  if (symbol == nullptr) reject({"'", operand.name, "' is not declared"});
  if (symbol->kind != Symbol::Register || symbol->type.bits < type.bits ||
      (symbol->type == kPred) != (type == kPred)) {
    reject({"'", operand.name, "' is not a register of the instruction's type"});
  }
  return symbol->rows;
}

void Decoder::extend_in_place(Value destination, Type type) {
  if (type.is_wide() || destination.high == kZeroRow || destination.high == kSinkRow) return;
  const Row signed_part = type.is_signed() ? destination.low : kZeroRow;
  emit(ops::shift_right_signed.run, {destination.high}, {signed_part, constant(31).low});
}

void Decoder::write(const Operand& operand, Value value, Type type) {
  const Value to = destination(operand, type);
  std::vector<Step>& steps = builder_.kernel().steps;
  Step* const last = steps.size() > first_step_ ? &steps.back() : nullptr;
  const bool just_computed = last != nullptr && builder_.is_temporary(value.low) &&
                             last->results == (type.is_wide() ? 2 : 1) &&
                             last->rows[0] == value.low &&
                             (!type.is_wide() || last->rows[1] == value.high);
  if (just_computed) {
    last->rows[0] = to.low;
    if (type.is_wide()) last->rows[1] = to.high;
  } else if (type.is_wide()) {
    emit(lanewise<both_words>.run, {to.low, to.high}, {value.low, value.high});
  } else {
    emit(ops::move.run, {to.low}, {value.low});
  }
  extend_in_place(to, type);
}

}  // namespace ks::sim
