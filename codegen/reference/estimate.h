#pragma once

#include <optional>
#include <string>
#include <vector>

#include "codegen/ir/host_tensor.h"
#include "codegen/ir/tolerance.h"
#include "codegen/reference/interval.h"

namespace ks::reference {

// A tensor as the reference computes it, with all that a correct kernel may give instead.
struct Estimate {
  HostTensor value;
  std::vector<Interval> bounds;  // One for each element, or none if every element is exact.

  bool is_exact() const { return bounds.empty(); }
};

// Nothing if `got` is right. Otherwise the first wrong element, and how many are wrong. An exact
// element must match bit for bit, except that any NaN matches any other. With a tolerance, one
// that is near enough to the reference's value is right too.
std::optional<std::string> mismatch(const HostTensor& got, const Estimate& expected,
                                    const std::optional<Tolerance>& tolerance = std::nullopt);

}  // namespace ks::reference
