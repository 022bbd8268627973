#pragma once

#include "runtime/store/sqlite.h"

namespace ks {

// Both throw std::runtime_error, and change nothing, if the database is another program's or a
// newer version's.
bool has_schema(sql::Database& database);      // False if it is empty.
void prepare_schema(sql::Database& database);  // Gives an empty one our tables.

// Whose a file is, by Database::header(). Another version's is foreign.
enum class FileOrigin : std::uint8_t { Ours, Foreign, Unknown };
FileOrigin origin_of(std::string_view header);

}  // namespace ks
