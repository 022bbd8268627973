#pragma once

// How records become columns.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/store/records.h"
#include "runtime/store/sqlite.h"

namespace ks {

// A statement's parameters 1 to 4 are the key's.
inline constexpr std::string_view kWhereKey =
    " WHERE kernel = ?1 AND bucket = ?2 AND device = ?3 AND threads = ?4";

template <typename... Values>
sql::Statement query_by_key(sql::Database& database, std::string_view text, const TuningKey& key,
                            const Values&... values) {
  return database.query(text, key.kernel, key.bucket, key.device, key.threads, values...);
}

template <typename... Values>
int run_by_key(sql::Database& database, std::string_view text, const TuningKey& key,
               const Values&... values) {
  return database.run(text, key.kernel, key.bucket, key.device, key.threads, values...);
}

inline std::string where_key(std::string_view text) { return std::string(text).append(kWhereKey); }

TuningKey read_key(sql::Statement& row);

// "1024,64"
std::string join_integers(std::span<const std::int64_t> values);
// "schedule=2 width=16": all numbers, which any release can read.
std::string stored_config(const Config& config);
// These throw std::runtime_error for text that we did not write.
std::vector<std::int64_t> parse_integers(std::string_view text);
Config parse_config(std::string_view text);

std::int64_t unix_time();

}  // namespace ks
