#pragma once

#include <string_view>

namespace ks {

// The text of a kernel header, such as "cuda/vec.h", as of this build. Empty if there is none.
std::string_view embedded_template(std::string_view path);

}  // namespace ks
