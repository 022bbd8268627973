#pragma once

#include <string>
#include <string_view>

namespace ks::test {

// A descriptor from a shorthand with one call on each line:
//
//   n = dim(min=0, opt=5, max=64)
//   x = input(dtype=float32, shape=[n, '2*n'])
//   top, at = max(x, dim=1)
//   mul_(x, 2)
//   output(top, at)
//
// Positional arguments become "in", and the rest attributes. Bare words become strings.
std::string from_script(std::string_view script);

}  // namespace ks::test
