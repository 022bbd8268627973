#pragma once

#include <string>
#include <string_view>

namespace ks::sim::ptx {

// Puts the source's place before each "PTX line N" in a message, if the PTX has line information:
// "stencil.cu:12 (PTX line 87)".
std::string with_source_lines(std::string_view ptx, std::string_view message);

}  // namespace ks::sim::ptx
