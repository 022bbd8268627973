#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "runtime/store/sqlite.h"
#include "runtime/support/fork.h"

namespace ks {

// A store's file: opened on first use, again after a fork, and never allowed to fail its caller.
// Thread-safe.
class Connection {
 public:
  using Work = std::function<void(sql::Database&)>;

  explicit Connection(std::string path) : path_(std::move(path)) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // False if the file cannot be used, or `work` throws std::runtime_error.
  bool read(const Work& work);
  bool write(const Work& work);  // In one transaction.

  const std::string& path() const { return path_; }
  std::string problem() const;

  // Throws std::runtime_error if another user could have put code in the file. For use in `work`.
  void require_trusted() const;

  // SQLite's data_version ignores a connection's own writes, so those to winners are counted here.
  std::atomic<std::int64_t> winner_writes = 0;

 private:
  sql::Database& database();
  void abandon_if_inherited();

  const std::string path_;
  mutable ForkSafeMutex mutex_;
  std::unique_ptr<sql::Database> database_;
  int opened_at_fork_ = 0;
  bool trusted_ = false;
  bool was_busy_ = false;
  std::string problem_;
};

}  // namespace ks
