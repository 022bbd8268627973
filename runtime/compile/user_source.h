#pragma once

// What both compilers need for a user's source.

#include <span>
#include <string>
#include <string_view>

#include "codegen/user/user_kernel.h"
#include "runtime/compile/compiler.h"

namespace ks {

// Of the contents of every header in `folders` that the code may reach.
std::string digest_of_system_headers(const UserCode& code, std::span<const std::string> folders);

// From a compiler's log.
SourceError source_error(std::string_view log);

}  // namespace ks
