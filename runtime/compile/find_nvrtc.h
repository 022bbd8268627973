#pragma once

#include <string>

namespace ks {

// The real path of an NVRTC whose major version is at most `newest_major`. Loads nothing unless
// only the dynamic linker knows where it is. Throws std::runtime_error, which says what to install.
std::string find_nvrtc(int newest_major);

}  // namespace ks
