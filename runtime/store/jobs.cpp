// A store's queue of jobs.

#include "runtime/store/jobs.h"

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "runtime/store/columns.h"
#include "runtime/store/connection.h"
#include "runtime/store/schema.h"
#include "runtime/store/usage.h"
#include "runtime/support/digest.h"

namespace ks {
namespace {

constexpr int kBytesOfAJob = 16 << 10;  // With a typical descriptor.
constexpr std::string_view kMostUsedFirst = " ORDER BY uses DESC, rowid";

// Damaged dims fit no descriptor, so that job fails and is set aside, and the others get a turn.
DimValues read_dims(sql::Statement& row) {
  try {
    return parse_integers(row.text());
  } catch (const std::runtime_error&) {
    return {-1};
  }
}

std::vector<Job> read_jobs(sql::Database& database, sql::Statement row) {
  std::map<std::string, std::shared_ptr<const std::string>> descriptors;
  const auto descriptor_of = [&](const std::string& hash) {
    std::shared_ptr<const std::string>& descriptor = descriptors[hash];
    if (!descriptor) {
      sql::Statement text = database.query("SELECT text FROM descriptors WHERE hash = ?", hash);
      descriptor = std::make_shared<const std::string>(text.step() ? text.text() : "");
    }
    return descriptor;
  };

  std::vector<Job> jobs;
  while (row.step()) {
    jobs.push_back({.key = read_key(row),
                    .descriptor = descriptor_of(row.text()),
                    .dims = read_dims(row),
                    .device = row.text(),
                    .label = row.text(),
                    .uses = row.integer(),
                    .attempts = static_cast<int>(row.integer()),
                    .error = row.text()});
  }
  return jobs;
}

// Tuning saves about the same share of any kernel's time, so the longest go first.
template <typename Row>
void sort_by_time(std::vector<Row>& rows, const std::map<TuningKey, KernelTotal>& totals) {
  std::ranges::stable_sort(rows, std::greater(), [&](const Row& row) {
    const auto total = totals.find(row.key);
    return total == totals.end() ? 0.0 : total->second.seconds;
  });
}

bool is_answered(sql::Database& database, const Job& job) {
  auto winner = query_by_key(database, where_key("SELECT config FROM winners"), job.key);
  return winner.step() && !(job.obsolete && to_string(*job.obsolete) == winner.text());
}

}  // namespace

const char* name_of(JobState state) {
  return std::array{"waiting", "running", "set_aside"}.at(static_cast<std::size_t>(state));
}

bool has_job(sql::Database& database, const TuningKey& key) {
  return query_by_key(database, where_key("SELECT 1 FROM jobs"), key).step();
}

void delete_job(sql::Database& database, const TuningKey& key) {
  std::string hash;
  if (auto row = query_by_key(database, where_key("SELECT descriptor FROM jobs"), key);
      row.step()) {
    hash = row.text();
  }
  run_by_key(database, where_key("DELETE FROM jobs"), key);
  database.run(
      "DELETE FROM descriptors "
      "WHERE hash = ?1 AND NOT EXISTS (SELECT 1 FROM jobs WHERE descriptor = ?1)",
      hash);
}

// A job that is already there and has no new uses changes no page, and so costs no fsync.
bool Store::put_jobs(std::span<const Job> jobs) {
  return connection_->write([&](sql::Database& database) {
    std::map<const std::string*, std::string> hashes;
    for (const Job& job : jobs) {
      if (is_answered(database, job)) continue;
      if (has_job(database, job.key)) {
        if (job.uses == 0) continue;
        run_by_key(database, where_key("UPDATE jobs SET uses = uses + ?5"), job.key, job.uses);
        continue;
      }
      std::string& hash = hashes[job.descriptor.get()];
      if (hash.empty()) {
        hash = digest({*job.descriptor});
        database.run("INSERT OR IGNORE INTO descriptors VALUES (?, ?)", hash,
                     sql::Blob{*job.descriptor});
      }
      run_by_key(database, "INSERT INTO jobs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, '', 0)", job.key,
                 hash, join_integers(job.dims), job.device, job.label, job.uses);
    }
  });
}

std::vector<Job> Store::jobs() {
  std::vector<Job> found;
  connection_->read([&](sql::Database& database) {
    found =
        read_jobs(database, database.query(std::string("SELECT * FROM jobs") += kMostUsedFirst));
    sort_by_time(found, kernel_totals(database));
  });
  return found;
}

// Only a real write finds a full disk. It is taken back, so that no program looks for new winners.
bool JobQueue::is_writable() {
  return connection_->read([](sql::Database& database) {
    database.rehearse([&] {
      has_schema(database);
      database.run("INSERT OR REPLACE INTO descriptors VALUES ('', zeroblob(?))", kBytesOfAJob);
    });
  });
}

void JobQueue::require_writable() {
  if (is_writable()) return;
  throw std::runtime_error("cannot tune into " + connection_->path() + ": " +
                           connection_->problem());
}

bool JobQueue::is_trusted() {
  return connection_->read([&](sql::Database& /*database*/) { connection_->require_trusted(); });
}

std::vector<JobStatus> JobQueue::list() {
  std::vector<JobStatus> found;
  connection_->read([&](sql::Database& database) {
    std::string text =
        "SELECT kernel, bucket, device, threads, device_name, label, uses, attempts, error, "
        "leased_until > ? FROM jobs";
    found.clear();
    for (auto row = database.query(text += kMostUsedFirst, unix_time()); row.step();) {
      JobStatus job{.key = read_key(row),
                    .device = row.text(),
                    .label = row.text(),
                    .uses = row.integer(),
                    .attempts = static_cast<int>(row.integer()),
                    .error = row.text()};
      // With an error, the lease is the pause after a failure.
      if (row.integer() != 0 && job.error.empty()) {
        job.state = JobState::Running;
      } else if (job.attempts >= kMostJobAttempts) {
        job.state = JobState::SetAside;
        if (job.error.empty()) job.error = "the process that was tuning it died";
      }
      found.push_back(std::move(job));
    }
    if (found.empty()) return;
    const std::map<TuningKey, KernelTotal> totals = kernel_totals(database);
    sort_by_time(found, totals);
    for (JobStatus& job : found) {
      if (!totals.contains(job.key)) continue;
      job.operation = totals.at(job.key).operation;
      job.seconds = totals.at(job.key).seconds;
    }
  });
  return found;
}

bool JobQueue::is_gone(const TuningKey& key) {
  bool is_gone = false;
  connection_->read([&](sql::Database& database) { is_gone = !has_job(database, key); });
  return is_gone;
}

std::optional<Job> JobQueue::claim(const std::string& model, std::chrono::seconds lease) {
  const auto waiting = [&](sql::Database& database) {
    std::string text =
        "SELECT kernel, bucket, device, threads FROM jobs "
        "WHERE device = ? AND leased_until <= ? AND attempts < ?";
    return database.query(text += kMostUsedFirst, model, unix_time(), kMostJobAttempts);
  };
  // An idle daemon asks often, and should take no write lock for that.
  bool has_work = false;
  connection_->read([&](sql::Database& database) { has_work = waiting(database).step(); });
  if (!has_work) return std::nullopt;

  std::vector<Job> found;
  const bool claimed = connection_->write([&](sql::Database& database) {
    found.clear();
    for (auto row = waiting(database); row.step();) found.push_back({.key = read_key(row)});
    if (found.empty()) return;
    sort_by_time(found, kernel_totals(database));
    found = read_jobs(database,
                      query_by_key(database, where_key("SELECT * FROM jobs"), found.front().key));
    for (Job& job : found) {
      run_by_key(database,
                 where_key("UPDATE jobs SET attempts = ?5, error = '', leased_until = ?6"), job.key,
                 ++job.attempts, unix_time() + lease.count());
    }
  });
  if (!claimed || found.empty()) return std::nullopt;
  return std::move(found.front());
}

bool JobQueue::renew(const TuningKey& key, std::chrono::seconds lease) {
  return connection_->write([&](sql::Database& database) {
    run_by_key(database, where_key("UPDATE jobs SET leased_until = ?5"), key,
               unix_time() + lease.count());
  });
}

bool JobQueue::release(const TuningKey& key) {
  return connection_->write([&](sql::Database& database) {
    run_by_key(database,
               where_key("UPDATE jobs SET leased_until = 0, attempts = max(attempts - 1, 0)"), key);
  });
}

bool JobQueue::fail(const TuningKey& key, const std::string& error, std::chrono::seconds pause) {
  return connection_->write([&](sql::Database& database) {
    run_by_key(database, where_key("UPDATE jobs SET error = ?5, leased_until = ?6"), key, error,
               unix_time() + pause.count());
  });
}

bool JobQueue::put_off(const TuningKey& key, const std::string& reason,
                       std::chrono::seconds pause) {
  return connection_->write([&](sql::Database& database) {
    run_by_key(
        database,
        where_key("UPDATE jobs SET error = ?5, leased_until = ?6, attempts = max(attempts - 1, 0)"),
        key, reason, unix_time() + pause.count());
  });
}

bool JobQueue::revive(const TuningKey& key) {
  return connection_->write([&](sql::Database& database) {
    run_by_key(database,
               where_key("UPDATE jobs SET attempts = 0, error = '', leased_until = 0") +
                   " AND (error != '' OR (attempts > 0 AND leased_until <= ?5))",
               key, unix_time());
  });
}

bool JobQueue::remove(const TuningKey& key) {
  return connection_->write([&](sql::Database& database) { delete_job(database, key); });
}

void JobQueue::withdraw(std::map<TuningKey, std::int64_t> calls) {
  connection_->defer([calls = std::move(calls)](sql::Database& database) {
    const std::string untouched =
        where_key("SELECT 1 FROM jobs") + " AND attempts = 0 AND uses <= ?5";
    std::map<TuningKey, KernelTotal> totals = kernel_totals(database);
    for (const auto& [key, count] : calls) {
      if (!totals[key].is_submitted && query_by_key(database, untouched, key, count).step())
        delete_job(database, key);
    }
  });
  connection_->run_deferred();
}

}  // namespace ks
