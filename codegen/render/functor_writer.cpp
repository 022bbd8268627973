#include "codegen/render/functor_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <stdexcept>

#include "codegen/ir/value_range.h"
#include "codegen/render/byte_picks.h"
#include "codegen/render/literal.h"

namespace ks {
namespace {

constexpr int kLargestShuffledTable = 16;

template <class Integers>
std::string integer_packet(DType dtype, const Integers& numbers) {
  std::vector<Scalar> values;
  for (const auto number : numbers) values.push_back(Scalar::from_integer(dtype, number));
  return packet_literal(values, static_cast<int>(values.size()));
}

template <class Integers>
bool all_equal(const Integers& numbers, typename Integers::value_type value) {
  return std::all_of(numbers.begin(), numbers.end(), [&](auto number) { return number == value; });
}

std::string shifted(const std::string& words, DType word, const WordTerm& term) {
  if (all_equal(term.shifts, 0)) return words;
  if (word == DType::UInt32 || all_equal(term.shifts, term.shifts[0])) {
    return fmt::format("{}({}, {})", info(term.shifts_left ? Op::ShiftLeft : Op::ShiftRight).name,
                       words, integer_packet(word, term.shifts));
  }
  std::vector<std::uint32_t> factors = term.shifts;
  for (std::uint32_t& each : factors) each = 1U << (term.shifts_left ? each : 8 - each);
  std::string product = fmt::format("mul({}, {})", words, integer_packet(word, factors));
  if (term.shifts_left) return product;
  return fmt::format("bitwise_right_shift({}, splat<uint16, {}>(8))", product, factors.size());
}

DType narrowest_for(const Expr& index) {
  return holds(DType::Int32, index.range()) ? DType::Int32 : DType::Int64;
}

Expr first_lane(const Spread& spread) { return spread.base + spread.offsets[0]; }

// What makes whole cache lines of a CPU's streaming stores, or nothing if they need no help.
std::string stream_writer_type(const Problem& problem, const Layout& layout, int lanes,
                               DType dtype) {
  if (problem.target.is_cuda()) return {};
  const KernelKind kind = problem.kernel.kind;
  if (kind == KernelKind::Map || kind == KernelKind::Row)
    return fmt::format("StreamWriter<{}>", lanes * size_of(dtype));
  if (kind == KernelKind::Transpose && mod(layout.columns * size_of(dtype), kCacheLine) != 0)
    return fmt::format("TileStreamWriter<Config::kSide, {}>", size_of(dtype));
  return {};
}

}  // namespace

Effects all_effects(const Kernel& kernel) {
  Effects effects;
  for (const Write& store : kernel.stores) effects.stores.push_back(&store);
  for (int fault = 0; fault < static_cast<int>(kernel.checks.size()); ++fault)
    effects.checks.push_back(fault);
  return effects;
}

std::string_view combiner_name(Op op) {
  return op == Op::Add       ? "Sum"
         : op == Op::Mul     ? "Product"
         : op == Op::Minimum ? "Minimum"
                             : "Maximum";
}

std::string loop_variable(const Atom& variable) {
  return std::array{"at.line", "at.segment", "at.packet", "rank", "member",
                    "warp",    "origin",     "owner",     "strip"}[variable.id];
}

FunctorWriter::FunctorWriter(KernelWriter& writer, const LaneFacts& facts, bool streaming)
    : writer_(writer),
      kernel_(facts.kernel()),
      facts_(facts),
      provenance_(facts),
      lanes_(facts.layout().lanes()),
      streaming_(streaming) {}

void FunctorWriter::nest_in(FunctorWriter& outer, const std::vector<bool>& invariant) {
  outer_ = &outer;
  invariant_ = invariant;
}

void FunctorWriter::define(ValueId id, const std::string& expression, int lanes) {
  written_[id] = {let(expression), lanes};
}

std::string FunctorWriter::packet(ValueId id) { return operand(id, lanes_); }

std::optional<std::string> FunctorWriter::address_of(ValueId id, int alignment) {
  const Value& load = kernel_.values[id];
  const LaneFact& fact = facts_[id];
  if (load.kind != ValueKind::Load || fact.pattern != Pattern::Contiguous || !fact.spread ||
      !facts_.is_always_true(load.mask)) {
    return std::nullopt;
  }
  const Expr first = first_lane(*fact.spread);
  if (writer_.alignment(load.buffer, first, lanes_) < alignment) return std::nullopt;
  writer_.note_read(load.buffer, lanes_);
  return address(load.buffer, first);
}

void FunctorWriter::write(const Effects& effects) {
  Code stores;
  for (const Write* each : effects.stores) stores.line(store(*each));
  for (const int fault : effects.checks) check(fault);
  code_.append(stores);
}

std::string FunctorWriter::store(const Write& store) {
  const std::string data = packet(store.value);
  const Expr offset = facts_.place(store.offset);
  const std::optional<Spread> spread = facts_.spread_of(offset);
  const bool unmasked = facts_.is_always_true(store.mask);
  const bool combines = store.op != Op::Copy;

  if (!spread || !spread->is_contiguous() || !(unmasked || facts_[store.mask].uniform)) {
    const std::string offsets = each_lane(offset, narrowest_for(offset));
    const std::string mask = mask_of(store.mask);
    const std::string function =
        combines ? fmt::format("combine_each<{}>", combiner_name(store.op)) : "write_each";
    return fmt::format("{}(at, b{}, {}, {}, {});", function, store.buffer, offsets, data, mask);
  }
  const Expr first = first_lane(*spread);
  // What is read again at once, or is too little to fill a cache line, should stay in the cache.
  const bool streams =
      streaming_ && !store.once_per_reduction && !kernel_.buffers[store.buffer].read;
  const std::string stream_writer = stream_writer_type(writer_.problem(), facts_.layout(), lanes_,
                                                       kernel_.buffers[store.buffer].dtype);
  std::string function;
  if (combines) {
    function = fmt::format("combine_run<{}>", combiner_name(store.op));
  } else if (streams && !stream_writer.empty()) {
    function = writer_.stream_writer_for(store, stream_writer) + ".write";
  } else {
    const int alignment = writer_.alignment(store.buffer, first, spread->width);
    function = fmt::format("write_run<{}, {}>", alignment, streams);
  }
  const std::string condition =
      unmasked ? "" : fmt::format("if (any({})) ", value(store.mask).name);
  const std::string place = address(store.buffer, first);
  return fmt::format("{}{}(at, {}, {});", condition, function, place, data);
}

void FunctorWriter::check(int fault) {
  const ValueId failed = kernel_.checks[fault].failed;
  if (facts_[failed].is_constant() && facts_[failed].uniform && !facts_.may_be_true(failed, 0))
    return;
  const std::string mask = packet(failed);
  code_.line(
      fmt::format("report_fault(at, {}, args.fault_word, args.first_fault + {});", mask, fault));
}

FunctorWriter::Written FunctorWriter::value(ValueId id) {
  if (const auto known = written_.find(id); known != written_.end()) return known->second;
  const Value& definition = kernel_.values[id];
  const LaneFact& fact = facts_[id];
  const int lanes = fact.uniform ? 1 : lanes_;
  if (fact.is_constant()) return written_[id] = {let(packet_literal(fact.constants, lanes)), lanes};
  if (fact.same_as != kNoValue) return value(fact.same_as);
  if (outer_ != nullptr && invariant_[id]) return outer_->value(id);

  std::string expression;
  switch (definition.kind) {
    case ValueKind::Position:
    case ValueKind::Test:
      expression = position(id);
      break;
    case ValueKind::Load:
      expression = load(id);
      break;
    case ValueKind::Map: {
      const std::optional<WordPlan> plan = word_plan_for(id);
      expression = plan ? from_words(*plan, definition.dtype) : map(definition, lanes);
      break;
    }
    default:
      throw std::logic_error("a reduction's result is used before its schedule defines it");
  }
  return written_[id] = {let(expression), lanes};
}

std::string FunctorWriter::operand(ValueId id, int lanes) {
  const LaneFact& fact = facts_[id];
  if (fact.is_constant() && fact.uniform) return packet_literal(fact.constants, lanes);
  const Written written = value(id);
  if (written.lanes == lanes) return written.name;
  // The schedule hands over whole packets, even of what is uniform.
  if (lanes == 1) {
    return let(
        fmt::format("splat<{}, 1>(lane({}, 0))", name_of(kernel_.values[id].dtype), written.name));
  }
  return let(fmt::format("broadcast<{}>({})", lanes, written.name));
}

std::string FunctorWriter::mask_of(ValueId mask) {
  return mask == kNoValue ? fmt::format("splat<bool, {}>(true)", lanes_) : packet(mask);
}

std::string FunctorWriter::let(const std::string& expression) {
  std::string& name = names_[expression];
  if (name.empty()) {
    name = writer_.new_name();
    code_.line(fmt::format("const auto {} = {};", name, expression));
  }
  return name;
}

std::string FunctorWriter::position(ValueId id) {
  const Value& definition = kernel_.values[id];
  const LaneFact& fact = facts_[id];
  const bool tests = definition.kind == ValueKind::Test;
  if (fact.uniform) {
    return fmt::format("splat<{}, 1>({}{})", name_of(definition.dtype),
                       scalar(first_lane(fact.spread.value())), tests ? " >= 0" : "");
  }
  if (!tests) return each_lane(fact.index, definition.dtype);
  const DType dtype = narrowest_for(fact.index);
  return fmt::format("le(splat<{}, {}>(0), {})", name_of(dtype), lanes_,
                     each_lane(fact.index, dtype));
}

std::string FunctorWriter::map(const Value& value, int lanes) {
  const OpInfo& op = info(value.op);
  if (op.ulps > 0 || value.op == Op::Fmod) writer_.use_math();
  // Rounding to a narrow float and back needs no packing of the lanes.
  if (const Value& source = kernel_.values[value.operands[0]];
      value.op == Op::Cast && is_storage(source.dtype) && source.kind == ValueKind::Map &&
      source.op == Op::Cast && !written_.contains(value.operands[0])) {
    return fmt::format("round_to<{}>({})", name_of(source.dtype),
                       operand(source.operands[0], lanes));
  }
  // On CUDA, bytes become floats without the slow conversion unit.
  if (const ValueId field = value.operands[0];
      writer_.problem().target.is_cuda() && value.op == Op::Cast && value.dtype == DType::Float32 &&
      is_integer(kernel_.values[field].dtype) && size_of(kernel_.values[field].dtype) >= 4 &&
      holds(DType::UInt8, kernel_.values[field].integers) && word_plan_for(field)) {
    return fmt::format("cast<float32>({})", as_bytes(field));
  }
  std::vector<std::string> operands;
  for (const ValueId id : value.operands) operands.push_back(operand(id, lanes));
  const std::string type =
      op.typing == Typing::Convert ? fmt::format("<{}>", name_of(value.dtype)) : "";
  return fmt::format("{}{}({})", op.name, type, fmt::join(operands, ", "));
}

std::string FunctorWriter::load(ValueId id) {
  const Value& load = kernel_.values[id];
  const LaneFact& fact = facts_[id];
  const bool unmasked = facts_.is_always_true(load.mask);

  if (fact.pattern == Pattern::Gathered || !fact.spread) {
    writer_.note_read(load.buffer, 1);
    if (auto entries = look_up(id)) return *std::move(entries);
    if (auto vectors = look_up_vectors(id)) return *std::move(vectors);
    if (lanes_ > 1 && !facts_.layout().is_per_group) writer_.note_gather(load.buffer, fact.index);
    const std::string offsets = each_lane(fact.index, narrowest_for(fact.index));
    return fmt::format("read_each(at, b{}, {}{})", load.buffer, offsets,
                       unmasked ? "" : ", " + packet(load.mask));
  }
  const bool is_uniform = fact.pattern == Pattern::Uniform;
  if (facts_.picks_lanes() && fact.window >= 0 && (!is_uniform || is_relocated(load.buffer))) {
    const int size = size_of(load.dtype);
    std::vector<int> bytes;
    for (int byte = 0; byte < (is_uniform ? 1 : lanes_) * size; ++byte) {
      const int lane = byte / size;
      const auto element =
          static_cast<int>(fact.spread->offsets[lane] - facts_.window(fact.window).first);
      bytes.push_back(facts_.may_be_true(load.mask, lane) ? element * size + byte % size : -1);
    }
    return fmt::format("bitcast<{}>({})", name_of(load.dtype), bytes_of(fact.window, bytes));
  }
  if (fact.pattern == Pattern::Packed) {
    std::vector<std::int64_t> lanes;
    for (int lane = 0; lane < lanes_; ++lane) {
      const std::int64_t element = fact.spread->offsets[lane] - facts_.window(fact.window).first;
      lanes.push_back(facts_.may_be_true(load.mask, lane) ? element : -1);
    }
    return fmt::format("shuffle<{}>({})", fmt::join(lanes, ", "), window(fact.window));
  }

  const Expr first = first_lane(*fact.spread);
  const int lanes = is_uniform ? 1 : lanes_;
  const int count = std::min(lanes, fact.spread->width);
  const int alignment = writer_.alignment(load.buffer, first, count);
  const std::string place = address(load.buffer, first);
  writer_.note_read(load.buffer, count);
  if (!unmasked && !facts_[load.mask].uniform) {
    return fmt::format("read_run_where<{}>(at, {}, {})", alignment, place, packet(load.mask));
  }
  std::string read = is_uniform ? fmt::format("read_one(at, {})", place)
                                : fmt::format("read_run<{}>(at, {})", alignment, place);
  return unmasked ? read : only_if(load.mask, read);
}

// A vector unit keeps a small table in registers, where it would gather from a large one.
std::optional<std::string> FunctorWriter::look_up(ValueId load) {
  const Value& value = kernel_.values[load];
  if (writer_.problem().target.is_cuda() || lanes_ < kLargestShuffledTable ||
      size_of(value.dtype) > 4 || !facts_.is_always_true(value.mask)) {
    return std::nullopt;
  }
  const Expr& index = facts_[load].index;
  for (const Term& term : index.terms()) {
    const Expr position = Expr::sum({term});
    const Atom* code = position.as_atom();
    if (code == nullptr || code->kind != AtomKind::Indirect || !code->left.is_constant() ||
        code->left.constant() > kLargestShuffledTable) {
      continue;
    }
    const std::optional<Spread> table = facts_.spread_of(index - position);
    if (!table || !table->is_uniform() || facts_[code->id].uniform) continue;
    const std::string codes = as_bytes(code->id);
    return fmt::format("look_up<{}>({}, {})", code->left.constant(),
                       address(value.buffer, first_lane(*table)), codes);
  }
  return std::nullopt;
}

// Where neighbouring lanes share a code, its entry of a codebook is one load.
std::optional<std::string> FunctorWriter::look_up_vectors(ValueId load) {
  const Value& value = kernel_.values[load];
  const Expr& index = facts_[load].index;
  if (!facts_.is_always_true(value.mask) || lanes_ != facts_.layout().width ||
      !provably_at_most(0, index) ||
      !provably_at_most(index + 1, kernel_.buffers[value.buffer].size)) {
    return std::nullopt;
  }
  for (const Term& term : index.terms()) {
    const Atom& code = *term.factors[0];
    if (term.factors.size() != 1 || code.kind != AtomKind::Indirect) continue;
    const std::optional<Spread> within = facts_.spread_of(index - Expr::sum({term}));
    if (!within) continue;
    int run = facts_[code.id].run;
    for (int lane = 1; lane < lanes_; ++lane) {
      if (within->offsets[lane] != within->offsets[lane - 1] + 1) run = std::gcd(run, lane);
    }
    if (run == 1) continue;
    std::int64_t common = run;
    for (int lane = 0; lane < lanes_; lane += run) common = std::gcd(common, within->offsets[lane]);
    const int alignment = writer_.alignment(value.buffer, Expr::sum({term}) + within->base, common);
    return fmt::format("read_runs<{}, {}, {}>([&](int i) KS_LAMBDA {{ return {}; }})", lanes_, run,
                       alignment, address(value.buffer, index));
  }
  return std::nullopt;
}

// An integer that is known to fit in a byte, without widening it first.
std::string FunctorWriter::as_bytes(ValueId id) {
  const Value& value = kernel_.values[id];
  if (value.dtype == DType::UInt8) return packet(id);
  if (value.kind == ValueKind::Map && !written_.contains(id)) {
    if (value.op == Op::Cast && is_integer(kernel_.values[value.operands[0]].dtype)) {
      return as_bytes(value.operands[0]);
    }
    if (const auto plan = word_plan_for(id)) return let(from_words(*plan, DType::UInt8));
  }
  return let(fmt::format("cast<uint8>({})", packet(id)));
}

std::string FunctorWriter::window(int id) {
  const Window& window = facts_.window(id);
  const Expr first = window.base + window.first;
  writer_.note_read(window.buffer, window.count);
  const int alignment = writer_.alignment(window.buffer, first, window.count);
  const std::string start = scalar(first);
  const std::string read =
      fmt::format("read_window<{}, {}>(at, b{}, {}, {})", window.count, alignment, window.buffer,
                  start, writer_.print(kernel_.buffers[window.buffer].size));
  return let(window.mask == kNoValue ? read : only_if(window.mask, read));
}

// Reads only the pieces of the window that hold these bytes.
std::string FunctorWriter::bytes_of(int window, const std::vector<int>& bytes) {
  const Window& source = facts_.window(window);
  const int size = size_of(kernel_.buffers[source.buffer].dtype);
  const bool cuda = writer_.problem().target.is_cuda();
  const int first = static_cast<int>(source.first) * size;
  const int count = static_cast<int>(source.count) * size;
  const BytePicks picks =
      cuda ? pick_aligned(bytes, first, writer_.is_staged(source.buffer) ? 0 : count,
                          writer_.alignment(source.buffer, source.base, kWidestAccess))
           : pick_blocks(bytes, first, count);
  writer_.note_read(source.buffer, std::max(picks.size / size, 1));
  const std::string read =
      fmt::format("read{}_pieces<{}, {}>({})", is_relocated(source.buffer) ? "_shared" : "",
                  picks.size, fmt::join(picks.starts, ", "), address(source.buffer, source.base));
  const std::string pieces = let(source.mask == kNoValue ? read : only_if(source.mask, read));
  return picks.are_in_place()
             ? pieces
             : let(fmt::format("shuffle<{}>({})", fmt::join(picks.lanes, ", "), pieces));
}

bool FunctorWriter::is_relocated(int buffer) const {
  return facts_.layout().relocate && writer_.is_staged(buffer);
}

std::string FunctorWriter::only_if(ValueId uniform_mask, const std::string& read) {
  return fmt::format("read_if({}, [&]() KS_LAMBDA {{ return {}; }})", value(uniform_mask).name,
                     read);
}

std::optional<WordPlan> FunctorWriter::word_plan_for(ValueId id) {
  if (facts_[id].uniform) return std::nullopt;
  const Provenance& provenance = provenance_[id];
  std::optional<WordPlan> plan = plan_words(provenance.lanes, kernel_.values[id].dtype,
                                            writer_.problem().target, facts_.picks_lanes());
  // Bytes in place need no shuffle, and are often as quick as they are written.
  if (plan && !provenance.rearranges && plan->operations() >= provenance.operations) plan.reset();
  return plan;
}

std::string FunctorWriter::from_words(const WordPlan& plan, DType dtype) {
  std::string result = all_equal(plan.ones, 0) ? "" : integer_packet(plan.word, plan.ones);
  for (const WordTerm& term : plan.terms) {
    std::string bytes;
    if (facts_.picks_lanes()) {
      bytes = bytes_of(term.window, term.bytes);
    } else {
      std::string source = window(term.window);
      if (plan.reversed) source = let(fmt::format("reverse_bits(bitcast<uint32>({}))", source));
      bytes = fmt::format("shuffle<{}>(bitcast<uint8>({}))", fmt::join(term.bytes, ", "), source);
    }
    std::string words = let(fmt::format("bitcast<{}>({})", name_of(plan.word), bytes));
    words = let(fmt::format("bitwise_and({}, {})", shifted(words, plan.word, term),
                            integer_packet(plan.word, term.masks)));
    result = result.empty() ? words : let(fmt::format("bitwise_or({}, {})", result, words));
  }
  result = fmt::format("bitcast<{}>({})", name_of(plan.carrier), result);
  if (lanes_ * size_of(plan.carrier) < size_of(plan.word))
    result = fmt::format("low_half({})", result);
  return dtype == plan.carrier ? result : fmt::format("cast<{}>({})", name_of(dtype), result);
}

// In an index that varies, `i` is the lane.
std::string FunctorWriter::scalar(const Expr& index) {
  return writer_.print(index, [&](const Atom& variable) -> std::string {
    if (variable.kind == AtomKind::Loop) return loop_variable(variable);
    if (variable.kind == AtomKind::Lane && !facts_.picks_lanes()) return "Index(i)";
    if (variable.kind == AtomKind::Lane) {
      std::vector<int> positions = facts_.layout().positions;
      positions.resize(lanes_, positions.back());
      return fmt::format("Index(lane({}, i))", let(integer_packet(DType::Int32, positions)));
    }
    const Written indirect = value(variable.id);
    return fmt::format("Index(lane({}, {}))", indirect.name,
                       facts_[variable.id].uniform || indirect.lanes == 1 ? "0" : "i");
  });
}

std::string FunctorWriter::address(int buffer, const Expr& offset) {
  return fmt::format("b{} + ({})", buffer, scalar(offset));
}

std::string FunctorWriter::each_lane(const Expr& index, DType dtype) {
  const std::optional<Spread> spread = facts_.spread_of(index);
  if (!spread) {
    return let(fmt::format("generate<{0}, {1}>([&](int i) KS_LAMBDA {{ return {0}({2}); }})",
                           name_of(dtype), lanes_, scalar(index)));
  }
  std::string offsets = integer_packet(dtype, spread->offsets);
  if (spread->base == 0) return offsets;
  return let(fmt::format("add(splat<{}, {}>({}), {})", name_of(dtype), lanes_, scalar(spread->base),
                         offsets));
}

}  // namespace ks
