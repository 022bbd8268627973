#include "codegen/render/lane_facts.h"

#include <algorithm>
#include <numeric>
#include <tuple>

namespace ks {
namespace {

constexpr std::int64_t kMostWindowElements = 128;  // The widest Vec.
constexpr std::int64_t kSparsestWindow = 8;        // Elements for each lane.
constexpr std::int64_t kMostPickedBytes = 4095;    // Bit::position counts a window's bits.

Scalar truth(bool value) { return Scalar::from_integer(DType::Bool, value ? 1 : 0); }

template <class F>
void set_constants(LaneFact& fact, int lanes, const F& constant_in_lane) {
  for (int lane = 0; lane < lanes; ++lane) fact.constants.push_back(constant_in_lane(lane));
  fact.uniform =
      std::count(fact.constants.begin(), fact.constants.end(), fact.constants[0]) == lanes;
  if (fact.uniform) fact.constants.resize(1);
}

void set_constant(LaneFact& fact, Scalar value) {
  fact.constants = {value};
  fact.uniform = true;
}

}  // namespace

bool Spread::is_uniform() const {
  return std::all_of(offsets.begin(), offsets.end(),
                     [&](std::int64_t x) { return x == offsets[0]; });
}

bool Spread::is_contiguous() const {
  const auto apart = [](std::int64_t a, std::int64_t b) { return b != a + 1; };
  const auto end = offsets.begin() + width;
  return std::adjacent_find(offsets.begin(), end, apart) == end;
}

LaneFacts::LaneFacts(const Kernel& kernel, Layout layout, const std::map<ValueId, bool>& assumed)
    : kernel_(kernel), layout_(std::move(layout)), facts_(kernel.values.size()) {
  for (const ValueId id : kernel.live_values()) {
    const Value& value = kernel.values[id];
    LaneFact& fact = facts_[id];
    fact.index = place(value.index);
    switch (value.kind) {
      case ValueKind::Constant:
        set_constant(fact, value.constant);
        break;
      case ValueKind::Position:
        learn_position(value, fact);
        break;
      case ValueKind::Test:
        assumed.contains(id) ? set_constant(fact, truth(assumed.at(id))) : learn_test(fact);
        break;
      case ValueKind::Load:
        if (layout_.relocate) fact.index = layout_.relocate(value.buffer, fact.index);
        learn_load(value, fact);
        break;
      case ValueKind::Map:
        learn_map(value, fact);
        break;
      case ValueKind::Reduce:
      case ValueKind::Scan:
      case ValueKind::Argument:
        fact.uniform = value.kind == ValueKind::Reduce && kernel.kind == KernelKind::Row;
        break;
    }
    fact.uniform |= layout_.width == 1;
    fact.run = run_of(value, fact);
  }
  merge_windows();
}

int LaneFacts::run_of(const Value& value, const LaneFact& fact) const {
  const int lanes = layout_.lanes();
  if (fact.uniform) return lanes;
  if (fact.same_as != kNoValue) return facts_[fact.same_as].run;
  const bool is_placed = fact.is_constant() || fact.spread;
  int run =
      is_placed || value.kind == ValueKind::Map || !value.index.uses(AtomKind::Axis) ? lanes : 1;
  if (value.kind == ValueKind::Argument || value.kind == ValueKind::Reduce ||
      value.kind == ValueKind::Scan)
    return 1;
  for (const ValueId operand : value.operands) run = std::min(run, facts_[operand].run);
  for (int lane = 1; is_placed && lane < lanes; ++lane) {
    const bool differs = fact.is_constant()
                             ? fact.constants[lane] != fact.constants[lane - 1]
                             : fact.spread->offsets[lane] != fact.spread->offsets[lane - 1];
    if (differs) run = std::gcd(run, lane);
  }
  return run;
}

bool LaneFacts::may_be_true(ValueId mask, int lane) const {
  return mask == kNoValue || !facts_[mask].is_constant() || facts_[mask].constant(lane).bits() != 0;
}

bool LaneFacts::is_always_true(ValueId mask) const {
  return mask == kNoValue || facts_[mask].constants == std::vector{truth(true)};
}

std::int64_t LaneFacts::longest_window(int buffer) const {
  return picks_lanes() ? kMostPickedBytes / size_of(kernel_.buffers[buffer].dtype)
                       : std::min(kMostWindowElements, kSparsestWindow * layout_.width);
}

bool LaneFacts::varies(const Atom& variable) const {
  return variable.kind == AtomKind::Lane ||
         (variable.kind == AtomKind::Indirect && !facts_[variable.id].uniform);
}

std::optional<Spread> LaneFacts::spread_of(const Expr& placed) const {
  std::vector<Term> shared;
  std::vector<Term> by_lane;
  for (const Term& term : placed.terms()) {
    bool differs = false;
    bool known = true;
    Expr::sum({term}).for_each_variable([&](const Atom& variable) {
      differs |= varies(variable);
      known &= variable.kind == AtomKind::Lane ||
               (variable.kind == AtomKind::Indirect && facts_[variable.id].is_constant());
    });
    if (differs && !known) return std::nullopt;
    (known ? by_lane : shared).push_back(term);
  }

  Spread spread{.base = Expr::sum(std::move(shared)), .width = layout_.width};
  const Expr offset = Expr::sum(std::move(by_lane), placed.constant());
  for (int lane = 0; lane < layout_.lanes(); ++lane) {
    spread.offsets.push_back(offset.evaluate([&](const Atom& variable) -> std::int64_t {
      if (variable.kind == AtomKind::Lane) {
        const int used = std::min(lane, layout_.width - 1);
        return picks_lanes() ? layout_.positions[used] : used;
      }
      // An index out of range is masked, so any value will do that cannot overflow.
      return std::clamp(facts_[variable.id].constant(lane).integer(), variable.range.min,
                        variable.range.max);
    }));
  }
  return spread;
}

Pattern LaneFacts::pattern_of(const Access& access) const {
  if (access.load != kNoValue) return facts_[access.load].pattern;
  const auto spread = spread_of(place(access.offset));
  return spread && spread->is_contiguous() ? Pattern::Contiguous : Pattern::Gathered;
}

void LaneFacts::learn_position(const Value& value, LaneFact& fact) const {
  fact.spread = spread_of(fact.index);
  if (!fact.spread) return;
  fact.uniform = fact.spread->is_uniform();
  if (fact.spread->base != 0) return;
  set_constants(fact, layout_.lanes(), [&](int lane) {
    return Scalar::from_integer(value.dtype, fact.spread->offsets[lane]);
  });
}

void LaneFacts::learn_test(LaneFact& fact) const {
  // The sign of an index is that of its quotient, which may not depend on the lane.
  const auto coarse = spread_of(floor_div(fact.index, layout_.width));
  fact.spread = coarse && coarse->is_uniform() ? coarse : spread_of(fact.index);
  if (!fact.spread) return;
  fact.uniform = fact.spread->is_uniform();

  const Range base = fact.spread->base.range();
  const std::vector<std::int64_t>& offsets = fact.spread->offsets;
  const auto decided = [&](std::int64_t offset) {
    return base.min >= -offset || base.max < -offset;
  };
  if (!std::all_of(offsets.begin(), offsets.end(), decided)) return;
  set_constants(fact, layout_.lanes(), [&](int lane) { return truth(base.min >= -offsets[lane]); });
}

void LaneFacts::learn_load(const Value& value, LaneFact& fact) {
  const Scalar zero = Scalar::from_bits(value.dtype, 0);
  std::vector<int> lanes(layout_.lanes());
  std::iota(lanes.begin(), lanes.end(), 0);
  std::erase_if(lanes, [&](int lane) { return !may_be_true(value.mask, lane); });
  if (lanes.empty()) {
    fact.pattern = Pattern::Uniform;
    return set_constant(fact, zero);
  }
  fact.spread = spread_of(fact.index);
  if (!fact.spread) return;
  const std::vector<std::int64_t>& offsets = fact.spread->offsets;

  if (const auto& table = kernel_.buffers[value.buffer].data; table && fact.spread->base == 0) {
    fact.pattern = Pattern::Uniform;
    return set_constants(fact, layout_.lanes(), [&](int lane) {
      return offsets[lane] >= 0 && offsets[lane] < table->size() ? table->get(offsets[lane]) : zero;
    });
  }

  const bool mask_is_known = value.mask == kNoValue || facts_[value.mask].is_constant();
  const bool all_lanes = static_cast<int>(lanes.size()) == layout_.lanes();
  if (all_lanes && fact.spread->is_contiguous()) fact.pattern = Pattern::Contiguous;
  if (!mask_is_known && !facts_[value.mask].uniform) return;
  if (all_lanes && fact.spread->is_uniform()) {
    fact.pattern = Pattern::Uniform;
    fact.uniform = true;
  }

  const auto [low, high] = std::minmax_element(
      lanes.begin(), lanes.end(), [&](int a, int b) { return offsets[a] < offsets[b]; });
  const std::int64_t count = offsets[*high] - offsets[*low] + 1;
  if (count > longest_window(value.buffer)) return;
  if (fact.pattern == Pattern::Gathered) fact.pattern = Pattern::Packed;
  fact.window = static_cast<int>(windows_.size());
  windows_.push_back({value.buffer, fact.spread->base, offsets[*low], count,
                      mask_is_known ? kNoValue : value.mask});
}

void LaneFacts::learn_map(const Value& value, LaneFact& fact) const {
  const std::vector<ValueId>& operands = value.operands;
  const auto is_fixed = [&](ValueId id) { return facts_[id].is_constant() && facts_[id].uniform; };
  const auto is_true = [&](ValueId id) { return facts_[id].constant(0).bits() != 0; };
  ValueId same = kNoValue;
  if (value.op == Op::Where && is_fixed(operands[0])) same = operands[is_true(operands[0]) ? 1 : 2];
  if (value.op == Op::And && value.dtype == DType::Bool) {
    for (const int side : {0, 1}) {
      if (is_fixed(operands[side])) same = operands[is_true(operands[side]) ? 1 - side : side];
    }
  }
  if (same != kNoValue) {
    fact = {.uniform = facts_[same].uniform, .constants = facts_[same].constants, .same_as = same};
    return;
  }

  fact.uniform =
      std::all_of(operands.begin(), operands.end(), [&](ValueId id) { return facts_[id].uniform; });
  if (!std::all_of(operands.begin(), operands.end(),
                   [&](ValueId id) { return facts_[id].is_constant(); })) {
    return;
  }
  const int lanes = fact.uniform ? 1 : layout_.lanes();
  std::vector<Scalar> results;
  std::vector<Scalar> arguments(operands.size());
  for (int lane = 0; lane < lanes; ++lane) {
    for (std::size_t i = 0; i < operands.size(); ++i)
      arguments[i] = facts_[operands[i]].constant(lane);
    if (!folds_exactly(value.op, arguments)) return;
    results.push_back(evaluate(value.op, value.dtype, arguments));
  }
  set_constants(fact, lanes, [&](int lane) { return results[lane]; });
}

// Windows that touch become one wider load. All of their union is within the buffer, as they are.
void LaneFacts::merge_windows() {
  std::vector<int> order(windows_.size());
  std::iota(order.begin(), order.end(), 0);
  const auto key = [&](int id) {
    const Window& window = windows_[id];
    return std::tuple(window.buffer, window.mask, window.base.hash(), window.first);
  };
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return key(a) < key(b); });

  std::vector<Window> merged;
  std::vector<int> new_ids(windows_.size());
  for (const int id : order) {
    const Window& next = windows_[id];
    Window* const last = merged.empty() ? nullptr : &merged.back();
    if (last != nullptr && last->buffer == next.buffer && last->mask == next.mask &&
        last->base == next.base && (picks_lanes() || next.first <= last->first + last->count) &&
        next.first + next.count - last->first <= longest_window(next.buffer)) {
      last->count = std::max(last->count, next.first + next.count - last->first);
    } else {
      merged.push_back(next);
    }
    new_ids[id] = static_cast<int>(merged.size()) - 1;
  }
  windows_ = std::move(merged);
  for (LaneFact& fact : facts_) {
    if (fact.window >= 0) fact.window = new_ids[fact.window];
  }
}

}  // namespace ks
