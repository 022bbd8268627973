#pragma once

#include <string>
#include <string_view>

namespace ks::descriptor {

// Turns JSON as people save it into strict UTF-8 JSON with the same line numbers. It may be in
// UTF-16, and have a byte-order mark, comments, trailing commas, and Python's Infinity and NaN.
std::string to_strict_json(std::string_view bytes);

// The values in strict JSON, at all depths. Counting them is far quicker than parsing them.
std::size_t count_values(std::string_view strict);

}  // namespace ks::descriptor
