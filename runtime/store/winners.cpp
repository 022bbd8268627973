// What searches leave in a store: measurements and winners.

#include <map>
#include <set>

#include "runtime/store/columns.h"
#include "runtime/store/connection.h"
#include "runtime/store/jobs.h"
#include "runtime/store/rows.h"
#include "runtime/store/store.h"

namespace ks {
namespace {

// For each key, the first layer's winner, unless a later one is pinned and that one is not.
std::vector<Winner> select_winners(const std::vector<Connection*>& layers,
                                   const std::function<sql::Statement(sql::Database&)>& select) {
  std::map<TuningKey, Winner> chosen;
  for (Connection* layer : layers) {
    layer->read([&](sql::Database& database) {
      for (Winner& winner : read_winners(select(database))) {
        winner.from_base = layer != layers.front();
        const auto [entry, is_new] = chosen.try_emplace(winner.key);
        if (is_new || (winner.pinned && !entry->second.pinned)) entry->second = std::move(winner);
      }
    });
  }
  std::vector<Winner> winners;
  for (auto& [key, winner] : chosen) winners.push_back(std::move(winner));
  return winners;
}

}  // namespace

bool Store::put_measurement(const TuningKey& key, const Measurement& measurement) {
  return connection_->write(
      [&](sql::Database& database) { write_measurement(database, key, measurement); });
}

std::vector<Measurement> Store::measurements(const TuningKey& key) {
  std::vector<Measurement> found;
  std::set<Config> configs;
  for (Connection* layer : layers()) {
    layer->read([&](sql::Database& database) {
      for (Measurement& measurement : read_measurements(database, key)) {
        if (configs.insert(measurement.config).second) found.push_back(std::move(measurement));
      }
    });
  }
  return found;
}

std::map<TuningKey, Measurement> Store::measurements_of(const std::string& kernel,
                                                        const Config& config) {
  std::map<TuningKey, Measurement> found;
  for (Connection* layer : layers()) {
    layer->read([&](sql::Database& database) {
      const std::string text = stored_config(config);
      sql::Statement row = database.query(
          "SELECT * FROM measurements WHERE kernel = ? AND config = ?", kernel, text);
      while (row.step()) {
        TuningKey key = read_key(row);
        found.try_emplace(std::move(key), read_measurement(row));
      }
    });
  }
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
    write_winner(database, winner);
    ++connection_->winner_writes;
  });
}

bool Store::unpin(const TuningKey& key) {
  return connection_->write([&](sql::Database& database) {
    run_by_key(database, where_key("UPDATE winners SET pinned = 0"), key);
    ++connection_->winner_writes;
  });
}

std::optional<Winner> Store::find_winner(const TuningKey& key) {
  std::vector<Winner> found = select_winners(layers(), [&](sql::Database& database) {
    return query_by_key(database, where_key("SELECT * FROM winners"), key);
  });
  if (found.empty()) return std::nullopt;
  return std::move(found.front());
}

std::vector<Winner> Store::winners_of(const std::string& kernel) {
  return select_winners(layers(), [&](sql::Database& database) {
    return database.query("SELECT * FROM winners WHERE kernel = ?", kernel);
  });
}

std::vector<Winner> Store::winners() {
  return select_winners(
      layers(), [](sql::Database& database) { return database.query("SELECT * FROM winners"); });
}

}  // namespace ks
