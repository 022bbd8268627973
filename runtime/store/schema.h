#pragma once

#include "runtime/store/sqlite.h"

namespace ks {

// Gives an empty database our tables. Throws std::runtime_error, and changes nothing, if it is
// another program's or a newer version's.
void prepare_schema(sql::Database& database);

}  // namespace ks
