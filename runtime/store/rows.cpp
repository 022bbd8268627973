#include "runtime/store/rows.h"

#include <algorithm>
#include <array>

#include "runtime/store/columns.h"

namespace ks {
namespace {

// In the order of Measurement::Outcome.
constexpr std::array<std::string_view, 6> kOutcomes = {"timed", "skipped", "compile error",
                                                       "wrong", "crashed", "timed out"};

Measurement::Outcome parse_outcome(std::string_view text) {
  const std::optional<Measurement::Outcome> outcome = find_outcome(text);
  if (!outcome) throw std::runtime_error("a row is damaged; `kernsmith db prune` removes it");
  return *outcome;
}

}  // namespace

std::string_view name_of(Measurement::Outcome outcome) {
  return kOutcomes.at(static_cast<int>(outcome));
}

std::optional<Measurement::Outcome> find_outcome(std::string_view name) {
  const auto found = std::ranges::find(kOutcomes, name);
  if (found == kOutcomes.end()) return std::nullopt;
  return static_cast<Measurement::Outcome>(found - kOutcomes.begin());
}

Measurement read_measurement(sql::Statement& row) {
  return {.config = parse_config(row.text()),
          .outcome = parse_outcome(row.text()),
          .seconds = row.real(),
          .spread = row.real(),
          .estimated = row.integer() != 0,
          .detail = row.text()};
}

Winner read_winner(sql::Statement& row) {
  return {.key = read_key(row),
          .config = parse_config(row.text()),
          .sizes = parse_integers(row.text()),
          .seconds = row.real(),
          .default_seconds = row.real(),
          .spread = row.real(),
          .estimated = row.integer() != 0,
          .pinned = row.integer() != 0,
          .label = row.text(),
          .kind = row.text(),
          .vector_type = row.text(),
          .bytes_moved = row.integer()};
}

std::vector<Measurement> read_measurements(sql::Database& database, const TuningKey& key) {
  std::vector<Measurement> measurements;
  sql::Statement row =
      query_by_key(database, where_key("SELECT * FROM measurements") + " ORDER BY rowid", key);
  while (row.step()) {
    read_key(row);
    measurements.push_back(read_measurement(row));
  }
  return measurements;
}

std::vector<Winner> read_winners(sql::Statement rows) {
  std::vector<Winner> winners;
  while (rows.step()) winners.push_back(read_winner(rows));
  return winners;
}

// Not REPLACE, which would move the row to the end, and so lose the order of the search.
void write_measurement(sql::Database& database, const TuningKey& key,
                       const Measurement& measurement) {
  run_by_key(
      database,
      "INSERT INTO measurements VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
      "ON CONFLICT (kernel, bucket, device, threads, config) DO UPDATE SET "
      "(outcome, seconds, spread, estimated, detail, stored_at) = (?6, ?7, ?8, ?9, ?10, ?11)",
      key, stored_config(measurement.config), name_of(measurement.outcome), measurement.seconds,
      measurement.spread, measurement.estimated, measurement.detail, unix_time());
}

void write_winner(sql::Database& database, const Winner& winner) {
  run_by_key(database,
             "REPLACE INTO winners VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
             winner.key, stored_config(winner.config), join_integers(winner.sizes), winner.seconds,
             winner.default_seconds, winner.spread, winner.estimated, winner.pinned, winner.label,
             winner.kind, winner.vector_type, winner.bytes_moved, unix_time());
}

}  // namespace ks
