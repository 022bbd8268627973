#pragma once

#include <cstdint>

namespace ks::cli {

// The bytes that this process could have at most: the machine's memory, or less if a container or
// `ulimit` says so.
std::int64_t memory_limit();

}  // namespace ks::cli
