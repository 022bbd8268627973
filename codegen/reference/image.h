#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "codegen/reference/ranking.h"

namespace ks::reference {

// Interval arithmetic for one primitive op: all that a correct kernel may give, over all that its
// operands may be.
//
// It needs no second definition of any op. Nearly every one is monotonic between -1, 0 and 1, so it
// is applied to a few samples of each interval, and the few that are not are mended afterwards.
class Image {
 public:
  using Operands = std::array<Interval, 3>;

  Image(Op op, DType operand_dtype, DType result_dtype);

  // Whether exact operands always give an exact result.
  bool keeps_exact() const;

  // `value` is the op's result on some values in the intervals.
  Interval of(const Operands& operands, std::uint64_t value);

 private:
  // The results on samples of the operands, or on all their values.
  Interval sample(const Operands& operands, bool exhaustive);
  void choose_samples(const Operands& operands, int k, bool exhaustive);

  bool is_monotonic() const;
  bool stays_on_one_branch(const Operands& operands) const;
  Interval with_extremes(const Operands& operands, Interval sampled) const;
  Interval with_free_signs(const Operands& operands, Interval result) const;
  bool is_prescribed(const Operands& operands, const Interval& result) const;
  Interval with_tolerance(Interval result) const;

  Op op_;
  int arity_;
  Ranking in_;
  Ranking out_;
  std::vector<Rank> landmarks_;
  std::array<std::vector<std::uint64_t>, 3> samples_;
  std::array<std::vector<std::byte>, 4> arrays_;  // The operands and the result, for apply().
};

}  // namespace ks::reference
