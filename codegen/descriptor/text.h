#pragma once

#include <string>
#include <string_view>

namespace ks::descriptor {

// JSON text in any Unicode encoding, as UTF-8 with no byte-order mark.
std::string to_utf8(std::string_view bytes);

}  // namespace ks::descriptor
