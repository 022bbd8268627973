#include "codegen/schedules/products/k_invariance.h"

#include <algorithm>

namespace ks {
namespace {

constexpr std::int64_t kLongestGroup = 1024;

}  // namespace

std::int64_t KInvariance::group_of(const Value& value) const {
  bool uses_k = false;
  value.index.for_each_variable([&](const Atom& variable) {
    uses_k |= variable.kind == AtomKind::Axis && variable.id == shape_.k_axis;
  });
  if (!uses_k) return kWholeK;
  std::int64_t group = 1;
  for (Index axes = axes_of(shape_.kernel->shape); group < kLongestGroup; group *= 2) {
    const std::int64_t next = 2 * group;
    axes.back() = Expr::variable(AtomKind::Loop, 0, ceil_div(shape_.size_k, next)) * next +
                  Expr::variable(AtomKind::Lane, 0, next);
    const Expr index = at_index(value.index, axes);
    // A test needs only the sign.
    if ((value.kind == ValueKind::Test ? floor_div(index, next) : index).uses(AtomKind::Lane))
      break;
  }
  return group;
}

// A load's mask is left out: it is true wherever the load matters.
KInvariance::Reach KInvariance::operator()(ValueId id) {
  if (const auto known = reaches_.find(id); known != reaches_.end()) return known->second;
  const Value& value = values_[id];
  Reach result{group_of(value), value.index.uses(AtomKind::Axis)};
  const bool is_load = value.kind == ValueKind::Load;
  value.index.for_each_variable(
      [&](const Atom& variable) { result.loads |= is_load && variable.kind == AtomKind::Axis; });
  for (const ValueId operand : is_load ? indirect_values(value.index) : value.operands) {
    const Reach below = (*this)(operand);
    result = {std::min(result.group, below.group), result.moves || below.moves,
              result.loads || below.loads};
  }
  return reaches_[id] = result;
}

}  // namespace ks
