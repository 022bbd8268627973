#pragma once

// Quantities as people like to read them.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace ks::cli {

std::string format_seconds(double seconds);                           // "1.25 ms"
std::string format_bytes(double bytes);                               // "40.3 MB"
std::string format_count(std::int64_t count, std::string_view noun);  // "1 kernel", "2 kernels"
std::string format_shape(std::span<const std::int64_t> shape);        // "[8, 224]"
std::string join(std::span<const std::string> items, std::string_view separator = ", ");

// Reads "20s", "500ms", "1.5m", "1h", "30d", or plain seconds. Throws std::invalid_argument.
double parse_seconds(std::string_view text);

}  // namespace ks::cli
