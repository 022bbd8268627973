// The decoder's dispatch, modifiers and steps. Operands are in operands.cpp.
#include "sim/isa/decoder.h"

#include <algorithm>
#include <cfenv>

namespace ks::sim {
namespace {

void run_with_rounding(Warp& warp, const Step& step) {
  static constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(kModes[step.mode]);
  step.inner(warp, step);
  std::fesetround(FE_TONEAREST);
}

void do_nothing(Warp& /*warp*/, const Step& /*step*/) {}

const Opcode* find_in(std::span<const Opcode> family, std::string_view name) {
  for (const Opcode& opcode : family) {
    if (opcode.name == name) return &opcode;
  }
  return nullptr;
}

}  // namespace

Decoder::Decoder(Builder& builder, const ptx::Instruction& instruction)
    : builder_(builder), instruction_(instruction), first_step_(builder.kernel().steps.size()) {
  std::string_view rest = instruction.name;
  for (size_t dot = 0; (dot = rest.rfind('.')) != std::string_view::npos;) {
    modifiers_.insert(modifiers_.begin(), rest.substr(dot + 1));
    rest = rest.substr(0, dot);
  }
  opcode_ = rest;
}

const Opcode& Decoder::find_opcode() const {
  const std::optional<Type> type =
      modifiers_.empty() ? std::nullopt : type_named(modifiers_.back());
  if (type && type->is_float()) {
    if (const Opcode* found = find_in(float_opcodes(), opcode_)) return *found;
  }
  for (const auto family :
       {memory_opcodes, integer_opcodes, bit_opcodes, compare_opcodes, convert_opcodes,
        control_opcodes, collective_opcodes, atomic_opcodes, async_copy_opcodes, matrix_opcodes,
        video_opcodes, mbarrier_opcodes, tensor_map_opcodes, warpgroup_opcodes}) {
    if (const Opcode* found = find_in(family(), opcode_)) return *found;
  }
  reject({"unknown instruction"});
}

void Decoder::decode() {
  const Opcode& opcode = find_opcode();
  require_sm(opcode.since_sm);
  class_ = opcode.instruction_class;
  if (instruction_.guard) {
    Operand predicate = *instruction_.guard;
    predicate.negated = false;
    guard_ = read(predicate, kPred).low;
    guard_flip_ = instruction_.guard->negated ? kAllLanes : 0;
  }
  opcode.decode(*this);
  if (!modifiers_.empty()) reject({"unknown modifier .", modifiers_.front()});
  if (operands_used_ < operand_count()) reject({"too many operands"});
  std::vector<Step>& steps = builder_.kernel().steps;
  if (steps.size() == first_step_) emit(do_nothing, {}, {});
  steps[first_step_].instruction_class = class_;
}

void Decoder::reject(Message cause) const {
  fail(Status::InvalidPtx, {"kernel ", builder_.kernel().name, ", PTX line ", instruction_.line,
                            " `", instruction_.name, "`: ", join(cause)});
}

void Decoder::expect(bool condition, std::string_view what) const {
  if (!condition) reject({"expected ", what});
}

void Decoder::require_sm(int sm) const {
  if (builder_.target() < sm)
    reject({"needs sm_", sm, ", but the target is sm_", builder_.target()});
}

void Decoder::require_exact_sm(int sm) const {
  require_sm(sm);
  if (!builder_.is_exact_target()) reject({"needs sm_", sm, "a"});
}

bool Decoder::take(std::string_view name) {
  const auto found = std::find(modifiers_.begin(), modifiers_.end(), name);
  if (found == modifiers_.end()) return false;
  modifiers_.erase(found);
  return true;
}

int Decoder::take_any(std::initializer_list<std::string_view> names) {
  for (const std::string_view modifier : modifiers_) {
    const auto* const found = std::find(names.begin(), names.end(), modifier);
    if (found != names.end() && take(modifier)) return static_cast<int>(found - names.begin());
  }
  return -1;
}

int Decoder::take_one(std::initializer_list<std::string_view> names) {
  const int position = take_any(names);
  if (position >= 0) return position;
  std::string list;
  for (const std::string_view name : names) list.append(" .").append(name);
  reject({"expected one of", list});
}

void Decoder::ignore(std::initializer_list<std::string_view> hints) {
  for (const std::string_view hint : hints) take(hint);
}

bool Decoder::has_modifier(std::string_view name) const {
  return std::find(modifiers_.begin(), modifiers_.end(), name) != modifiers_.end();
}

bool Decoder::has_type() const {
  return std::any_of(modifiers_.begin(), modifiers_.end(), type_named);
}

Type Decoder::take_type() {
  for (const std::string_view modifier : modifiers_) {
    if (const std::optional<Type> type = type_named(modifier); type && take(modifier)) return *type;
  }
  reject({"expected a known type"});
}

Type Decoder::take_integer_type() {
  const Type type = take_type();
  expect(type.kind <= Type::Signed && type.bits >= 16, "an integer type of 16 to 64 bits");
  return type;
}

Space Decoder::take_space() {
  for (const std::string_view modifier : modifiers_) {
    const std::optional<Space> space = space_named(modifier);
    if (space && space != Space::Register && take(modifier)) return *space;
  }
  return Space::Generic;
}

std::optional<Rounding> Decoder::take_rounding() {
  const int mode = take_any({"rn", "rz", "rm", "rp"});
  return mode < 0 ? std::nullopt : std::optional(static_cast<Rounding>(mode));
}

Value Decoder::constant(uint64_t bits) {
  return {builder_.preset(Preset::Constant, static_cast<u32>(bits)),
          builder_.preset(Preset::Constant, static_cast<u32>(bits >> 32))};
}

Value Decoder::extend(Value value, Type type) {
  if (type.bits >= 32) return value;
  if (type.is_signed()) return apply(ops::sign_extend, {value, constant(32 - type.bits)});
  return apply(ops::bit_and, {value, constant((1U << type.bits) - 1)});
}

Value Decoder::widen(Value value, Type type) {
  if (type.is_wide()) return value;
  const Value low = extend(value, type);
  if (!type.is_signed()) return {low.low, kZeroRow};
  return {low.low, apply(ops::shift_right_signed, {low, constant(31)}).low};
}

Value Decoder::apply(const Op& op, std::initializer_list<Value> arguments, Rounding rounding) {
  std::vector<Row> sources;
  unsigned wide = op.wide_arguments;
  for (const Value argument : arguments) {
    sources.push_back(argument.low);
    if ((wide & 1) != 0) sources.push_back(argument.high);
    wide >>= 1;
  }
  std::vector<Row> results{builder_.new_temporary()};
  if (op.wide_result) results.push_back(builder_.new_temporary());
  Step& step = emit(op.run, results, sources);
  if (rounding != Rounding::Nearest) {
    step.inner = std::exchange(step.run, run_with_rounding);
    step.mode = static_cast<uint8_t>(rounding);
  }
  return {results[0], op.wide_result ? results[1] : kZeroRow};
}

Step& Decoder::emit(Handler run, const std::vector<Row>& results, const std::vector<Row>& sources) {
  if (results.size() > Step::kMaxResults || results.size() + sources.size() > Step::kMaxRows) {
    reject({"too many registers"});
  }
  Step step{.run = run,
            .guard = guard_,
            .guard_flip = guard_flip_,
            .results = static_cast<uint8_t>(results.size()),
            .sources = static_cast<uint8_t>(sources.size()),
            .line = instruction_.line};
  std::copy(sources.begin(), sources.end(),
            std::copy(results.begin(), results.end(), step.rows.begin()));
  return builder_.kernel().steps.emplace_back(step);
}

Step& Decoder::emit_access(Handler run, const Address& address, uint32_t bytes,
                           const std::vector<Row>& results, std::vector<Row> sources) {
  sources.insert(sources.begin(), {address.base.low, address.base.high});
  Step& step = emit(run, results, sources);
  step.space = address.space;
  step.offset = address.offset;
  step.bytes = bytes;
  return step;
}

}  // namespace ks::sim
