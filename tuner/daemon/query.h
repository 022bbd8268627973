#pragma once

// The part of a URL after "?".

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ks {

using Query = std::vector<std::pair<std::string, std::string>>;

std::string encode_query(const Query& query);
// Throws std::invalid_argument for a broken escape or a name that comes twice.
Query decode_query(std::string_view text);

}  // namespace ks
