#pragma once

#include <cstdint>
#include <vector>

#include "codegen/ir/expr.h"

namespace ks {

// The conditions on sizes that a kernel relies on for speed.
class Guards {
 public:
  // It takes on only conditions that hold at `sizes`, and none at all unless `allowed`.
  Guards(DimValues sizes, bool allowed) : sizes_(std::move(sizes)), allowed_(allowed) {}

  // The greatest power of two, up to `wanted`, that is sure to divide `index`.
  std::int64_t multiple_of(const Expr& index, std::int64_t wanted);
  // Whether `divisor` is sure to divide `size`.
  bool divides(std::int64_t divisor, const Expr& size) { return take_on(mod(size, divisor)); }
  // Whether `size` is sure to be at most `limit`.
  bool at_most(const Expr& size, std::int64_t limit);

  const std::vector<Expr>& must_be_zero() const { return conditions_; }

 private:
  bool take_on(const Expr& zero);
  bool can_require(const Expr& zero) const;
  void require(const Expr& zero);

  DimValues sizes_;
  bool allowed_;
  std::vector<Expr> conditions_;
};

}  // namespace ks
