#pragma once

// Measurements and winners as rows. Reading throws std::runtime_error for a damaged one.

#include <optional>
#include <string_view>
#include <vector>

#include "runtime/store/records.h"
#include "runtime/store/sqlite.h"

namespace ks {

std::string_view name_of(Measurement::Outcome outcome);  // "timed out"
std::optional<Measurement::Outcome> find_outcome(std::string_view name);

// These read the columns of `SELECT *`. A measurement's come after its key.
Measurement read_measurement(sql::Statement& row);
Winner read_winner(sql::Statement& row);

std::vector<Measurement> read_measurements(sql::Database& database, const TuningKey& key);
std::vector<Winner> read_winners(sql::Statement rows);

void write_measurement(sql::Database& database, const TuningKey& key,
                       const Measurement& measurement);
void write_winner(sql::Database& database, const Winner& winner);

}  // namespace ks
