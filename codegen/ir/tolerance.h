#pragma once

#include <optional>

namespace ks {

// How far a user's kernel may be from the reference: absolute + relative * |reference|.
struct Tolerance {
  double relative = 0;
  // With none, `relative` times the result's median size, so that it suits results of any scale.
  std::optional<double> absolute;
};

}  // namespace ks
