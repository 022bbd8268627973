#pragma once

#include <string>
#include <vector>

namespace ks {

// The real path of an NVRTC whose major version is at most `newest_major`. Loads nothing unless
// only the dynamic linker knows where it is. Throws std::runtime_error, which says what to install.
std::string find_nvrtc(int newest_major);

// The folders of cuda_fp16.h, and of libcu++ and CUB, that go best with that library. There may be
// none.
std::vector<std::string> find_cuda_headers(const std::string& nvrtc);

}  // namespace ks
