// What searches leave in a store: measurements and winners.

#include <algorithm>
#include <array>

#include "runtime/store/columns.h"
#include "runtime/store/connection.h"
#include "runtime/store/jobs.h"
#include "runtime/store/store.h"

namespace ks {
namespace {

// In the order of Measurement::Outcome.
constexpr std::array<std::string_view, 6> kOutcomes = {"timed", "skipped", "compile error",
                                                       "wrong", "crashed", "timed out"};

Measurement::Outcome parse_outcome(std::string_view text) {
  const auto found = std::ranges::find(kOutcomes, text);
  if (found == kOutcomes.end()) throw std::runtime_error("a row is damaged");
  return static_cast<Measurement::Outcome>(found - kOutcomes.begin());
}

void read_winners(sql::Statement row, std::vector<Winner>& winners) {
  while (row.step()) {
    winners.push_back({.key = read_key(row),
                       .config = parse_config(row.text()),
                       .sizes = parse_integers(row.text()),
                       .seconds = row.real(),
                       .default_seconds = row.real(),
                       .spread = row.real(),
                       .estimated = row.integer() != 0,
                       .pinned = row.integer() != 0,
                       .label = row.text(),
                       .skeleton = row.text(),
                       .vector_type = row.text(),
                       .bytes_moved = row.integer()});
  }
}

}  // namespace

bool Store::put_measurement(const TuningKey& key, const Measurement& measurement) {
  return connection_->write([&](sql::Database& database) {
    run_by_key(database, "REPLACE INTO measurements VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", key,
               to_string(measurement.config), kOutcomes.at(static_cast<int>(measurement.outcome)),
               measurement.seconds, measurement.spread, measurement.estimated, measurement.detail,
               unix_time());
  });
}

std::vector<Measurement> Store::measurements(const TuningKey& key) {
  std::vector<Measurement> found;
  connection_->read([&](sql::Database& database) {
    sql::Statement row = query_by_key(
        database,
        where_key("SELECT config, outcome, seconds, spread, estimated, detail FROM measurements") +
            " ORDER BY rowid",
        key);
    while (row.step()) {
      found.push_back({.config = parse_config(row.text()),
                       .outcome = parse_outcome(row.text()),
                       .seconds = row.real(),
                       .spread = row.real(),
                       .estimated = row.integer() != 0,
                       .detail = row.text()});
    }
  });
  return found;
}

bool Store::put_winner(const Winner& winner) {
  return connection_->write([&](sql::Database& database) {
    delete_job(database, winner.key);
    if (!winner.pinned &&
        query_by_key(database, where_key("SELECT 1 FROM winners") + " AND pinned", winner.key)
            .step()) {
      return;
    }
    run_by_key(database,
               "REPLACE INTO winners VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               winner.key, to_string(winner.config), join_integers(winner.sizes), winner.seconds,
               winner.default_seconds, winner.spread, winner.estimated, winner.pinned, winner.label,
               winner.skeleton, winner.vector_type, winner.bytes_moved, unix_time());
    ++connection_->winner_writes;
  });
}

std::optional<Winner> Store::find_winner(const TuningKey& key) {
  std::vector<Winner> found;
  connection_->read([&](sql::Database& database) {
    read_winners(query_by_key(database, where_key("SELECT * FROM winners"), key), found);
  });
  if (found.empty()) return std::nullopt;
  return std::move(found.front());
}

std::vector<Winner> Store::winners_of(const std::string& kernel) {
  std::vector<Winner> found;
  connection_->read([&](sql::Database& database) {
    read_winners(database.query("SELECT * FROM winners WHERE kernel = ?", kernel), found);
  });
  return found;
}

std::vector<Winner> Store::winners() {
  std::vector<Winner> found;
  connection_->read([&](sql::Database& database) {
    read_winners(database.query("SELECT * FROM winners ORDER BY label, kernel, device, threads"),
                 found);
  });
  return found;
}

}  // namespace ks
