#pragma once

#include <functional>
#include <string_view>

namespace ks {

using WarningHandler = std::function<void(std::string_view message)>;

// Replaces the process's handler, which any thread may call. With none, warnings go to stderr.
void set_warning_handler(WarningHandler handler);

void warn(std::string_view message);

}  // namespace ks
