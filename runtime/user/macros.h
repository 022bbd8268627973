#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "codegen/user/kernel_file.h"

namespace ks {

// The parameters to define as macros. Left out are those that the sources never mention, so that
// configs share a compile, and those that the entry passes to a `template <int SAME_NAME>`.
std::vector<std::string> macro_parameters(const KernelFile& file,
                                          std::span<const std::string_view> sources);

}  // namespace ks
