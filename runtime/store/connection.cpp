#include "runtime/store/connection.h"

#include <fmt/core.h>

#include <tuple>
#include <utility>

#include "runtime/store/rows.h"
#include "runtime/store/schema.h"
#include "runtime/store/store_file.h"
#include "runtime/support/log.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

constexpr int kPatientMilliseconds = 5000;
// After a full wait has failed, so that a lock that stays costs that wait once, and not per kernel.
constexpr int kImpatientMilliseconds = 5;
// Each connection's data_version starts afresh, and never gets this far.
constexpr std::int64_t kRevisionsPerOpening = std::int64_t{1} << 32;

// Whether it ran to its end.
template <class Work>
bool survives(Work work) {
  try {
    work();
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

// A scan ends at the first damaged page, so the kernels' hashes are scanned in many ranges. They
// share one transaction, since each new one could take a successor's journal for this file's.
std::vector<Winner> rescue_winners(sql::Database& damaged) {
  constexpr int kRanges = 256;
  std::vector<Winner> winners;
  // Without the pragma, SQLite refuses the whole of a file that is shorter than its header says.
  const bool is_readable = survives(
      [&] { damaged.run_script("PRAGMA writable_schema = ON; BEGIN; PRAGMA schema_version"); });
  for (int range = 0; is_readable && range < kRanges; ++range) {
    const std::string from = range == 0 ? "" : fmt::format("{:02x}", range);
    const std::string to = range + 1 == kRanges ? "~" : fmt::format("{:02x}", range + 1);
    survives([&] {
      sql::Statement row =
          damaged.query("SELECT * FROM winners WHERE kernel >= ? AND kernel < ?", from, to);
      while (row.step()) survives([&] { winners.push_back(read_winner(row)); });
    });
  }
  survives([&] { damaged.run_script("ROLLBACK"); });
  return winners;
}

// Until the database is closed. A writer's journal would be taken for the new file's.
bool stop_writers(sql::Database& damaged) {
  try {
    damaged.run_script("PRAGMA writable_schema = OFF; BEGIN IMMEDIATE");
    return true;
  } catch (const sql::Error& error) {
    return error.is_damage();  // Then nobody else can begin either.
  }
}

}  // namespace

Connection::~Connection() {
  run_deferred();
  const std::lock_guard lock(mutex_);
  abandon_if_inherited();
  database_.reset();
}

bool Connection::read(const Work& work) {
  std::unique_lock lock(mutex_);
  const bool had_problem = !problem_.empty();
  bool is_done = attempt(work);
  std::string warning;
  if (!is_done && is_damaged_ && mode_ == Mode::Own) {
    warning = repair();
    is_done = attempt(work);
  }
  if (!is_done && !had_problem && warning.empty() && mode_ != Mode::Inspect) {
    warning =
        problem_ + ". Results are not affected, but kernels may be compiled again and run untuned";
  }
  lock.unlock();
  if (!warning.empty()) warn(fmt::format("the store {}: {}", path_, warning));
  return is_done;
}

bool Connection::write(const Work& work) {
  run_deferred();
  return read([&](sql::Database& opened) {
    opened.transaction([&] {
      has_schema(opened);  // A newer version may have converted the file since it was opened.
      work(opened);
    });
  });
}

void Connection::defer(Work work) {
  const std::lock_guard lock(mutex_);
  if (mode_ == Mode::Own) deferred_.push_back(std::move(work));
}

void Connection::run_deferred() {
  const std::lock_guard lock(mutex_);
  if (deferred_.empty()) return;
  const std::vector<Work> chores = std::exchange(deferred_, {});
  try {
    sql::Database& opened = database();
    opened.set_busy_timeout(kImpatientMilliseconds);
    opened.transaction([&] {
      has_schema(opened);
      for (const Work& chore : chores) chore(opened);
    });
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
  }
}

std::string Connection::problem() const {
  const std::lock_guard lock(mutex_);
  return problem_;
}

bool Connection::is_damaged() const {
  const std::lock_guard lock(mutex_);
  return is_damaged_;
}

void Connection::require_trusted() const {
  if (file_.is_private || environment("KERNSMITH_TRUST_DB") == "1") return;
  throw std::runtime_error(
      "other users can write it, so its binaries are not used (`chmod go-w` it, or set "
      "KERNSMITH_TRUST_DB=1)");
}

bool Connection::attempt(const Work& work) {
  is_damaged_ = false;
  try {
    work(database());
    was_busy_ = false;
    return true;
  } catch (const sql::Error& error) {
    was_busy_ = error.is_busy();
    is_damaged_ = error.is_damage();
    is_checked_ &= was_busy_;  // It may have been emptied or overwritten.
    problem_ = error.what();
  } catch (const std::runtime_error& error) {
    problem_ = error.what();
  }
  return false;
}

bool Connection::is_replaced() const {
  bool is_the_same = false;
  survives([&] { is_the_same = find_file(path_).inode == file_.inode; });
  return !is_the_same;
}

// If another process gets there first, that one gives the warning.
std::string Connection::repair() {
  if (!database_ || is_replaced()) return "";
  const FileOrigin origin = origin_of(database_->header());
  // Anywhere but in our own folder, a file that bears no mark of ours may be a mistyped path.
  if (origin == FileOrigin::Foreign || (origin == FileOrigin::Unknown && path_ != cache_path()))
    return "";

  const std::vector<Winner> winners = rescue_winners(*database_);
  const std::string moved_to =
      !is_replaced() && stop_writers(*database_) ? set_aside(path_, file_.inode) : "";
  database_.reset();
  if (moved_to.empty()) return "";

  const std::string damage = problem_;
  const bool is_rescued = attempt([&](sql::Database& fresh) {
    fresh.transaction([&] {
      for (const Winner& winner : winners) write_winner(fresh, winner);
    });
  });
  return fmt::format(
      "{}. It is now {}, and a new store has taken its place, with {} of its winners", damage,
      moved_to, is_rescued ? winners.size() : 0);
}

sql::Database& Connection::database() {
  if (path_.empty()) throw std::runtime_error("there is no home folder (set KERNSMITH_DB)");
  abandon_if_inherited();
  const FileStatus file = mode_ == Mode::Own ? find_or_make_file(path_) : find_file(path_);
  if (file.inode != std::exchange(file_, file).inode) database_.reset();
  if (!database_) {
    database_ = std::make_unique<sql::Database>(path_, mode_ == Mode::ReadOnly);
    opened_at_fork_ = fork_count();
    is_checked_ = false;
    winner_writes += kRevisionsPerOpening;
  }
  database_->set_busy_timeout(was_busy_ ? kImpatientMilliseconds : kPatientMilliseconds);
  if (!is_checked_) prepare_schema(*database_);
  is_checked_ = true;
  return *database_;
}

// SQLite forbids a child to use, or even to close, its parent's connection.
void Connection::abandon_if_inherited() {
  if (opened_at_fork_ != fork_count()) std::ignore = database_.release();
}

}  // namespace ks
