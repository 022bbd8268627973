#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/ir/graph.h"

namespace ks {

// Works out dims from what is known of a call. The dims must outlive it. What cannot be so throws
// std::invalid_argument, which names the dim and its bounds or the place that disagrees.
class DimSolver {
 public:
  explicit DimSolver(std::span<const Dim> dims) : dims_(dims) {}

  // Says that `size` equals `value` at a place, such as "axis 0 of input 'x'".
  void equate(const Expr& size, std::int64_t value, std::string place);
  // The same, with the place spelled out only if this says something new. Of a model's hundreds of
  // sizes and strides, a handful do.
  void equate(const Expr& size, std::int64_t value, const std::invocable auto& place) {
    if (!is_known(size, value)) equate(size, value, place());
  }
  void set(std::string_view dim, std::int64_t value);
  // Says that the dims in `size` may have any value that nothing else rules out.
  void leave_free(const Expr& size);

  // A dim that is neither settled nor free is an error.
  DimValues solve() const;
  // Such a dim takes its opt, or another value if that is ruled out.
  DimValues solve_or_opt() const;

 private:
  struct Equation {
    Expr size;
    std::int64_t value = 0;
    std::string place;
  };

  bool is_known(const Expr& size, std::int64_t value) const;
  DimValues solve(bool all_free) const;
  // Shrinks the ranges to what the equations allow. Returns one that cannot hold, if it finds any.
  const Equation* narrow(std::vector<Range>& ranges) const;
  [[noreturn]] void reject(const Equation& equation, const std::vector<Range>& ranges) const;

  std::span<const Dim> dims_;
  std::vector<Equation> equations_;
  std::vector<int> free_;
};

}  // namespace ks
