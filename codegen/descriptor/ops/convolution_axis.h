#pragma once

#include <cstdint>

#include "codegen/ir/expr.h"

namespace ks::descriptor {

// How a convolution's results gather their inputs along one spatial axis.
//
// Result `position * phases() + phase` is a sum over taps. A transposed convolution has a phase for
// each step of its stride, and in each it has only the taps that meet an input.
struct ConvolutionAxis {
  Expr size;    // Of the input.
  Expr kernel;  // Of the filter.
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Expr before;  // Padding.
  Expr after;   // For a transposed one, less its output padding.
  bool is_transposed = false;

  Expr results() const;
  std::int64_t phases() const { return is_transposed ? stride : 1; }
  Expr positions() const { return ceil_div(results(), phases()); }
  Expr taps() const;

  // Where a tap reads the filter, and the input. A phase that lacks it reads outside both.
  Expr in_filter(const Expr& phase, const Expr& tap) const;
  Expr in_input(const Expr& position, const Expr& phase, const Expr& tap) const;
};

}  // namespace ks::descriptor
