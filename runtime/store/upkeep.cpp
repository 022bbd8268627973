#include "runtime/store/upkeep.h"

#include <fmt/core.h>

#include <array>

#include "runtime/store/binaries.h"
#include "runtime/store/columns.h"
#include "runtime/store/connection.h"
#include "runtime/store/rows.h"
#include "runtime/store/usage.h"
#include "runtime/support/digest.h"

namespace ks {
namespace {

// How to tell whether a table's rows are sound.
struct RowCheck {
  std::string_view table;
  std::string_view noun;
  std::string_view name;      // An expression that names a row for people,
  std::string_view identity;  // and one that tells it from all others.
  std::string_view columns;
  bool (*is_sound)(sql::Statement& row);  // It may also throw std::runtime_error.
};

constexpr std::string_view kKeyText = "kernel || ' [' || bucket || '] on ' || device";

constexpr std::array<RowCheck, 4> kChecks = {{
    {"binaries", "the binary", "key", "rowid", "key, code, ptx, log, checksum",
     [](sql::Statement& row) { return read_binary(row.text(), row).has_value(); }},
    {"winners", "the winner of", kKeyText,
     "quote(kernel) || quote(bucket) || quote(device) || quote(threads)", "*",
     [](sql::Statement& row) { return read_winner(row), true; }},
    {"measurements", "a measurement of", kKeyText, "rowid", "*",
     [](sql::Statement& row) { return read_key(row), read_measurement(row), true; }},
    {"jobs", "the job for", kKeyText, "rowid",
     "dims, descriptor, (SELECT text FROM descriptors WHERE hash = descriptor)",
     [](sql::Statement& row) {
       parse_integers(row.text());
       const std::string hash = row.text();
       return hash == digest({row.text()});
     }},
}};

struct DamagedRow {
  std::string name;
  std::string identity;
};

bool is_sound(const RowCheck& check, sql::Statement& row) {
  try {
    return check.is_sound(row);
  } catch (const std::runtime_error&) {
    return false;
  }
}

std::vector<DamagedRow> damaged_rows(sql::Database& database, const RowCheck& check) {
  std::vector<DamagedRow> damaged;
  sql::Statement row = database.query(fmt::format("SELECT {}, {}, {} FROM {}", check.name,
                                                  check.identity, check.columns, check.table));
  while (row.step()) {
    DamagedRow suspect{.name = row.text(), .identity = row.text()};
    if (!is_sound(check, row)) damaged.push_back(std::move(suspect));
  }
  return damaged;
}

std::vector<std::string> damaged_pages(sql::Database& database) {
  std::vector<std::string> faults;
  for (sql::Statement row = database.query("PRAGMA integrity_check(10)"); row.step();) {
    if (std::string fault = row.text(); fault != "ok") faults.push_back(std::move(fault));
  }
  return faults;
}

std::int64_t remove_damaged_rows(sql::Database& database) {
  std::int64_t count = 0;
  for (const RowCheck& check : kChecks) {
    for (const DamagedRow& row : damaged_rows(database, check)) {
      count += database.run(
          fmt::format("DELETE FROM {} WHERE CAST({} AS TEXT) = ?", check.table, check.identity),
          row.identity);
    }
  }
  database.run("DELETE FROM descriptors WHERE hash NOT IN (SELECT descriptor FROM jobs)");
  return count;
}

std::int64_t remove_abandoned_searches(sql::Database& database, std::int64_t idle_since) {
  return database.run(
      "DELETE FROM measurements WHERE (kernel, bucket, device, threads) IN ("
      "  SELECT kernel, bucket, device, threads FROM measurements"
      "    GROUP BY kernel, bucket, device, threads HAVING max(stored_at) < ?"
      "  EXCEPT SELECT kernel, bucket, device, threads FROM winners"
      "  EXCEPT SELECT kernel, bucket, device, threads FROM jobs)",
      idle_since);
}

void require(bool succeeded, const Store& store) {
  if (!succeeded) throw std::runtime_error(fmt::format("{}: {}", store.path(), store.problem()));
}

}  // namespace

std::vector<std::string> verify_store(Store& store) {
  std::vector<std::string> faults;
  const bool is_read = store.connection().read([&](sql::Database& database) {
    faults = damaged_pages(database);
    if (!faults.empty()) return;
    for (const RowCheck& check : kChecks) {
      for (const DamagedRow& row : damaged_rows(database, check)) {
        faults.push_back(fmt::format("{} {} is damaged", check.noun, row.name));
      }
    }
  });
  if (!is_read && store.connection().is_damaged()) return {store.problem()};
  require(is_read, store);
  return faults;
}

Pruned prune_store(Store& store, const PruneLimits& limits) {
  const std::int64_t idle_since = unix_time() - limits.idle_seconds;
  Connection& connection = store.connection();
  Pruned pruned;
  const auto remove = [&](sql::Database& database) {
    if (!damaged_pages(database).empty()) throw sql::Error::damage();
    pruned = {.damaged_rows = remove_damaged_rows(database),
              .binaries = database.run("DELETE FROM binaries WHERE used_at < ?", idle_since),
              .measurements = remove_abandoned_searches(database, idle_since)};
    pruned.binaries += evict_binaries(database, limits.binary_bytes);
    remove_idle_usage(database, idle_since);
    ++connection.winner_writes;
  };
  require(connection.write(remove), store);
  require(connection.read([](sql::Database& database) { database.run("VACUUM"); }), store);
  return pruned;
}

}  // namespace ks
