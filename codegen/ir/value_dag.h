#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "codegen/ir/expr.h"
#include "codegen/ir/op.h"
#include "codegen/ir/scalar.h"

namespace ks {

using ValueId = int;
inline constexpr ValueId kNoValue = -1;

// In `index`, Expr::axis(k) is the kernel's axis k, and Expr::indirect(v) is value v.
enum class ValueKind : std::uint8_t {
  Constant,
  Position,  // `index`
  Test,      // `index` >= 0
  Load,      // buffer[index]. Where `mask` is false, nothing is read and the value is unspecified.
  Map,       // `op` of the operands.
  Reduce,    // `op` of operands[0] over the kernel's reduced axes.
  Scan,      // The same, up to and including the current position.
  Argument,  // Of a functor: the schedule supplies it. `buffer` tells it from the others.
};

// What a kernel computes at one point of its domain.
struct Value {
  ValueKind kind = ValueKind::Constant;
  DType dtype = DType::Bool;
  Op op = Op::Copy;
  std::vector<ValueId> operands;  // All that it depends on, with `mask` and the ids in `index`.
  Scalar constant;
  Expr index;
  int buffer = -1;
  ValueId mask = kNoValue;
  // Set if the value is always an integer within these bounds, whatever its dtype.
  std::optional<Range> integers;
};

// Values in dependency order. Equal ones are made once, and each is simplified as it is added, by
// rules that never change a bit of the result.
class ValueDag {
 public:
  const Value& operator[](ValueId id) const { return values_[id]; }
  int size() const { return static_cast<int>(values_.size()); }
  bool is_constant(ValueId id, std::int64_t value) const;

  ValueId constant(Scalar value);
  ValueId integer(DType dtype, std::int64_t value);
  ValueId index(const Expr& value);  // As int64.
  ValueId test(const Expr& nonnegative);
  ValueId load(int buffer, DType dtype, const Expr& offset, ValueId mask);
  ValueId map(Op op, std::vector<ValueId> operands);
  ValueId convert(Op cast_or_bitcast, ValueId source, DType dtype);
  ValueId combine(ValueKind reduce_or_scan, Op op, ValueId source);
  ValueId argument(DType dtype, std::optional<Range> integers = {});  // A new one each time.
  // The value `id`, with `replacement(operand)` in place of each of its operands and, if there
  // are any, these positions in place of the kernel's axes.
  ValueId remake(ValueId id, const std::function<ValueId(ValueId)>& replacement,
                 std::span<const Expr> axes = {});
  // The same, for an index.
  Expr remake(const Expr& index, const std::function<ValueId(ValueId)>& replacement,
              std::span<const Expr> axes = {}) const;
  // The conjunction of two masks, where kNoValue is always true.
  ValueId both(ValueId a, ValueId b);

  // Has every user of a value read it from memory, where another part of the kernel leaves it.
  void replace_with_load(ValueId id, int buffer, const Expr& offset);
  // For when the kernel's arguments are final: each load's buffer b becomes new_ids[b].
  void renumber_buffers(const std::vector<int>& new_ids);

 private:
  ValueId add(Value value);
  ValueId round_to_odd(ValueId float64);
  std::optional<ValueId> simplify(const Value& value);
  std::optional<ValueId> simplify_cast(const Value& cast);
  std::optional<ValueId> apply_identity(const Value& value);
  std::optional<ValueId> reduce_strength(const Value& value);
  std::optional<ValueId> narrow_to_int32(const Value& value);
  bool is_exact_in(ValueId id, DType storage, int depth) const;

  std::vector<Value> values_;
  std::unordered_multimap<std::uint64_t, ValueId> by_hash_;
};

// The value as an index expression, if it is a position or an integer constant.
std::optional<Expr> as_index(const ValueDag& values, ValueId id);

// The values that `index` refers to.
std::vector<ValueId> indirect_values(const Expr& index);

}  // namespace ks
