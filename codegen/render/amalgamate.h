#pragma once

#include <string>
#include <string_view>

namespace ks {

// Replaces each `#include "path"` line with that embedded template, once per file. The result
// compiles with no include path, and its hash covers exactly the templates that it uses.
std::string amalgamate(std::string_view source);

}  // namespace ks
