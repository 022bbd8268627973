#include "runtime/store/exchange.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "runtime/store/columns.h"
#include "runtime/store/connection.h"
#include "runtime/store/jobs.h"
#include "runtime/store/rows.h"

namespace ks {
namespace {

// Two machines of one model differ in clocks and load, and one bucket holds many sizes. So each
// time is taken against the default's in the same run.
double gain_of(const Winner& winner) {
  return winner.seconds > 0 ? winner.default_seconds / winner.seconds : 0;
}

bool displaces(sql::Database& database, const Winner& theirs, const Winner& ours) {
  if (ours.pinned) return false;
  if (theirs.pinned) return true;
  // A job beside a winner means that a program has found the winner no longer legal.
  return theirs.config != ours.config &&
         (gain_of(theirs) > gain_of(ours) || has_job(database, ours.key));
}

// As it may be here and not there, under another compiler or driver.
bool is_known_wrong(sql::Database& database, const Winner& winner) {
  return std::ranges::any_of(read_measurements(database, winner.key), [&](const Measurement& m) {
    return m.config == winner.config && m.outcome == Measurement::Outcome::Wrong;
  });
}

void merge_winner(sql::Database& database, const Winner& winner, Merged& merged) {
  if (is_known_wrong(database, winner)) {
    ++merged.refused;
    return;
  }
  const std::vector<Winner> ours =
      read_winners(query_by_key(database, where_key("SELECT * FROM winners"), winner.key));
  if (!ours.empty() && !displaces(database, winner, ours.front())) {
    ++merged.kept;
    return;
  }
  write_winner(database, winner);
  delete_job(database, winner.key);
  ++(ours.empty() ? merged.added : merged.replaced);
}

void merge_measurements(sql::Database& database, const TuningKey& key,
                        const std::vector<Measurement>& theirs, Merged& merged) {
  std::set<Config> known;
  for (const Measurement& ours : read_measurements(database, key)) known.insert(ours.config);
  for (const Measurement& measurement : theirs) {
    if (!known.insert(measurement.config).second) continue;
    write_measurement(database, key, measurement);
    ++merged.measurements;
  }
}

bool is_new(sql::Database& database, const Job& job) {
  return !has_job(database, job.key) &&
         !query_by_key(database, where_key("SELECT 1 FROM winners"), job.key).step();
}

}  // namespace

Merged merge(Store& store, const Exchange& exchange) {
  Merged merged;
  std::vector<Job> new_jobs;
  const bool is_written = store.connection().write([&](sql::Database& database) {
    merged = {};
    new_jobs.clear();
    for (const Winner& winner : exchange.winners) merge_winner(database, winner, merged);
    for (const auto& [key, theirs] : exchange.measurements) {
      merge_measurements(database, key, theirs, merged);
    }
    for (const Job& job : exchange.jobs) {
      if (is_new(database, job)) new_jobs.push_back(job);
    }
    ++store.connection().winner_writes;
  });
  if (!is_written || (!new_jobs.empty() && !store.put_jobs(new_jobs))) {
    throw std::runtime_error(fmt::format("cannot write {}: {}", store.path(), store.problem()));
  }
  merged.jobs = std::ssize(new_jobs);
  return merged;
}

}  // namespace ks
