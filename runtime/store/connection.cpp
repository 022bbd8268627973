#include "runtime/store/connection.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>

#include "runtime/store/schema.h"
#include "runtime/support/log.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

constexpr int kPatientMilliseconds = 5000;
// After a full wait has failed, so that a lock that stays costs that wait once, and not per kernel.
constexpr int kImpatientMilliseconds = 5;

void make_folders(const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) return;
  if (const std::string parent = parent_of(path); parent != path) make_folders(parent);
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) throw_errno("cannot make " + path);
}

// SQLite would make the file readable by all. An existing one is never opened here, since closing
// any descriptor of a file drops the process's locks on it.
void make_private_file(const std::string& path) {
  if (access(path.c_str(), F_OK) == 0) return;
  make_folders(parent_of(path));
  const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0 && errno != EEXIST) throw_errno("cannot make the file");
  if (descriptor >= 0) close(descriptor);
}

bool only_we_can_write(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && (status.st_uid == geteuid() || status.st_uid == 0) &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

Connection::~Connection() {
  const std::lock_guard lock(mutex_);
  abandon_if_inherited();
  database_.reset();
}

bool Connection::read(const Work& work) {
  std::unique_lock lock(mutex_);
  const bool had_problem = !problem_.empty();
  try {
    work(database());
    was_busy_ = false;
    return true;
  } catch (const sql::Error& error) {
    was_busy_ = error.is_busy();
    problem_ = error.what();
  } catch (const std::runtime_error& error) {
    problem_ = error.what();
  }
  if (!had_problem) {
    const std::string message = fmt::format(
        "the store {}: {}. Results are not affected, but kernels may be compiled again and run "
        "untuned",
        path_, problem_);
    lock.unlock();
    warn(message);
  }
  return false;
}

bool Connection::write(const Work& work) {
  return read([&](sql::Database& opened) { opened.transaction([&] { work(opened); }); });
}

std::string Connection::problem() const {
  const std::lock_guard lock(mutex_);
  return problem_;
}

void Connection::require_trusted() const {
  if (trusted_) return;
  throw std::runtime_error(
      "other users can write it, so its binaries are not used (`chmod go-w` it, or set "
      "KERNSMITH_TRUST_DB=1)");
}

sql::Database& Connection::database() {
  abandon_if_inherited();
  const int timeout = was_busy_ ? kImpatientMilliseconds : kPatientMilliseconds;
  if (!database_) {
    if (path_.empty()) throw std::runtime_error("there is no home folder (set KERNSMITH_DB)");
    make_private_file(path_);
    auto opened = std::make_unique<sql::Database>(path_);
    opened->set_busy_timeout(timeout);
    prepare_schema(*opened);
    trusted_ = only_we_can_write(path_) || environment("KERNSMITH_TRUST_DB") == "1";
    database_ = std::move(opened);
    opened_at_fork_ = fork_count();
  }
  database_->set_busy_timeout(timeout);
  return *database_;
}

// SQLite forbids a child to use, or even to close, its parent's connection.
void Connection::abandon_if_inherited() {
  if (opened_at_fork_ != fork_count()) std::ignore = database_.release();
}

}  // namespace ks
