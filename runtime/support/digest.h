#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace ks {

// A 128-bit hash in hexadecimal, the same on every machine. Where the parts divide matters.
std::string digest(std::initializer_list<std::string_view> parts);

}  // namespace ks
