// Comparisons and selections.
#include "sim/isa/narrow_float.h"

namespace ks::sim {
namespace {

template <typename T>
bool equal(T a, T b) {
  return a == b;
}
template <typename T>
bool differ(T a, T b) {
  return (a < b) | (b < a);
}
template <typename T>
bool less(T a, T b) {
  return a < b;
}
template <typename T>
bool at_most(T a, T b) {
  return a <= b;
}
template <typename T>
bool ordered(T a, T b) {
  return (a == a) & (b == b);
}
u32 select(u32 a, u32 b, u32 predicate) { return (a & predicate) | (b & ~predicate); }
Words select_wide(Words a, Words b, u32 predicate) {
  return {select(a.low, b.low, predicate), select(a.high, b.high, predicate)};
}

enum Relation : uint8_t { Equal, Differ, Less, AtMost, Ordered };

// Every comparison is one of five relations, perhaps with its operands swapped or negated.
struct Comparison {
  Relation relation;
  bool swapped = false;
  bool negated = false;
};

template <typename T>
const Op& relation_on(Relation relation) {
  static constexpr Op kOps[] = {lanewise<equal<T>>, lanewise<differ<T>>, lanewise<less<T>>,
                                lanewise<at_most<T>>};
  if constexpr (std::is_floating_point_v<T>) {
    if (relation == Ordered) return lanewise<ordered<T>>;
  }
  return kOps[relation];
}

const Op& relation_on(Type type, Relation relation) {
  if (type.is_float())
    return type.is_wide() ? relation_on<double>(relation) : relation_on<float>(relation);
  if (type.is_signed())
    return type.is_wide() ? relation_on<s64>(relation) : relation_on<s32>(relation);
  return type.is_wide() ? relation_on<u64>(relation) : relation_on<u32>(relation);
}

Comparison take_comparison(Decoder& d, Type type) {
  static constexpr Comparison kOrdered[] = {{Equal},  {Differ},     {Less},
                                            {AtMost}, {Less, true}, {AtMost, true}};
  static constexpr Comparison kUnordered[] = {{Differ, false, true},
                                              {Equal, false, true},
                                              {AtMost, true, true},
                                              {Less, true, true},
                                              {AtMost, false, true},
                                              {Less, false, true},
                                              {Ordered},
                                              {Ordered, false, true}};
  if (type.is_float()) {
    const int found = d.take_any({"equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan"});
    if (found >= 0) return kUnordered[found];
  } else if (!type.is_signed()) {
    if (const int found = d.take_any({"lo", "ls", "hi", "hs"}); found >= 0)
      return kOrdered[found + 2];
  }
  return kOrdered[d.take_one({"eq", "ne", "lt", "le", "gt", "ge"})];
}

// The outcome for each element of operands 1 and 2. With `complement`, a scalar's second outcome
// is the opposite of its first. Both are then combined with operand 3, if there is one.
std::array<Value, 2> compare(Decoder& d, Type type, bool complement) {
  const Comparison comparison = take_comparison(d, type);
  const bool flushes = type.is_float() && d.take("ftz");
  const int combination = d.take_any({"and", "or", "xor"});
  const Type element = type.element();
  const auto read = [&](size_t i, unsigned index) {
    if (!type.is_float()) return d.read_extended(i, type);
    const Value value = element_of(d, d.read(i, type), element, index);
    return to_float(d, flushes ? flush_subnormal(d, value, element) : value, element);
  };

  std::array<Value, 2> outcomes;
  for (unsigned index = 0; index < type.count; ++index) {
    Value a = read(1, index);
    Value b = read(2, index);
    if (comparison.swapped) std::swap(a, b);
    const Value holds = d.apply(relation_on(type, comparison.relation), {a, b});
    outcomes[index] = comparison.negated ? d.apply(ops::bit_not, {holds}) : holds;
  }
  if (complement && type.count == 1) outcomes[1] = d.apply(ops::bit_not, {outcomes[0]});
  if (combination >= 0) {
    const Op& combine = combination == 0   ? ops::bit_and
                        : combination == 1 ? ops::bit_or
                                           : ops::bit_xor;
    const Value other = d.read(3, kPred);
    for (Value& outcome : outcomes) outcome = d.apply(combine, {outcome, other});
  }
  return outcomes;
}

void decode_set_predicate(Decoder& d) {
  const std::span<const ptx::Operand> results = d.items(0);
  d.expect(results.size() == 1 || results.size() == 2, "one or two predicates");
  const std::array<Value, 2> outcomes = compare(d, d.take_type(), results.size() == 2);
  for (size_t i = 0; i < results.size(); ++i) d.write(results[i], outcomes[i], kPred);
}

void decode_set(Decoder& d) {
  const Type result = d.take_type();
  const Type type = d.take_type();
  const std::array<Value, 2> outcomes = compare(d, type, false);
  const Type element = result.element();
  const u32 one = element == kF32    ? 0x3f800000
                  : element == kF16  ? 0x3c003c00
                  : element == kBf16 ? 0x3f803f80
                                     : ~0U;
  const Value mask =
      type.count == 1 ? outcomes[0] : d.apply(ops::pack_halves, {outcomes[0], outcomes[1]});
  d.write(0, d.apply(ops::bit_and, {mask, d.constant(one)}), result);
}

void write_selection(Decoder& d, Type type, Value predicate) {
  const Op& op = type.is_wide() ? lanewise<select_wide> : lanewise<select>;
  d.write(0, d.apply(op, {d.read(1, type), d.read(2, type), predicate}), type);
}

void decode_select(Decoder& d) { write_selection(d, d.take_type(), d.read(3, kPred)); }

void decode_select_on_sign(Decoder& d) {
  const Type type = d.take_type();
  const Type tested = d.take_one({"s32", "f32"}) == 0 ? kS32 : kF32;
  Value c = d.read(3, tested);
  if (d.take("ftz")) c = flush_subnormal(d, c, tested);
  write_selection(d, type, d.apply(relation_on(tested, AtMost), {{}, c}));
}

}  // namespace

std::span<const Opcode> compare_opcodes() {
  static constexpr Opcode kOpcodes[] = {
      {"setp", decode_set_predicate, KERNSMITH_SIM_INTEGER},
      {"set", decode_set, KERNSMITH_SIM_INTEGER},
      {"selp", decode_select, KERNSMITH_SIM_INTEGER},
      {"slct", decode_select_on_sign, KERNSMITH_SIM_INTEGER},
  };
  return kOpcodes;
}

}  // namespace ks::sim
