#include "codegen/descriptor/ops/convolution_axis.h"

#include <numeric>

namespace ks::descriptor {

Expr ConvolutionAxis::results() const {
  const Expr reach = dilation * (kernel - 1) + 1;
  return is_transposed ? (size - 1) * stride + reach - before - after
                       : floor_div(size + before + after - reach, stride) + 1;
}

Expr ConvolutionAxis::taps() const {
  return ceil_div(kernel, phases() / std::gcd(phases(), dilation));
}

// In a phase, element k of the filter meets an input if the stride divides phase + before - k *
// dilation.
Expr ConvolutionAxis::in_filter(const Expr& phase, const Expr& tap) const {
  if (phases() == 1) return tap;
  const std::int64_t common = std::gcd(stride, dilation);
  const std::int64_t period = stride / common;
  std::int64_t inverse = 0;
  while (dilation / common * inverse % period != 1 % period) ++inverse;
  const Expr wanted = phase + before;
  return mod(floor_div(wanted, common) * inverse, period) + tap * period +
         mod(wanted, common) * kernel;
}

Expr ConvolutionAxis::in_input(const Expr& position, const Expr& phase, const Expr& tap) const {
  if (!is_transposed) return position * stride - before + tap * dilation;
  const Expr element = in_filter(phase, tap);
  const Expr lacking = max(element + 1 - kernel, 0);
  return position + floor_div(phase + before - element * dilation, stride) -
         lacking * (positions() + before + stride);
}

}  // namespace ks::descriptor
