#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/compile/compiler.h"
#include "runtime/store/sqlite.h"

namespace ks {

// Reads the columns code, ptx, log and checksum. Nothing, if they do not agree.
std::optional<Binary> read_binary(const std::string& key, sql::Statement& row);

// The most bytes of binaries that a store keeps: KERNSMITH_DB_MAX_SIZE, else 1 GB.
std::int64_t binary_size_cap();
// Reads "500MB", "2 GiB" or plain bytes. Throws std::invalid_argument.
std::int64_t parse_bytes(std::string_view text);

// Removes those that have gone unused longest, until at most `bytes` are left. Says how many went.
std::int64_t evict_binaries(sql::Database& database, std::int64_t bytes);

}  // namespace ks
