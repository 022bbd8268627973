#pragma once

#include "runtime/store/records.h"
#include "runtime/store/sqlite.h"

namespace ks {

// Its descriptor goes too, if no other job has it.
void delete_job(sql::Database& database, const TuningKey& key);

}  // namespace ks
