#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/store/sqlite.h"
#include "runtime/store/store_file.h"
#include "runtime/support/fork.h"

namespace ks {

// A store's file: opened on first use, again after a fork or if another file takes its place, and
// never allowed to fail its caller. Thread-safe.
class Connection {
 public:
  using Work = std::function<void(sql::Database&)>;

  enum class Mode : std::uint8_t {
    Own,       // Makes the file if it is missing, and sets it aside if it is damaged.
    Inspect,   // Does neither, and leaves it to the caller to report problem().
    ReadOnly,  // A base.
  };

  Connection(std::string path, Mode mode) : path_(std::move(path)), mode_(mode) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // False if the file cannot be used, or `work` throws std::runtime_error. If `work` meets damage,
  // it is run again on a new file.
  bool read(const Work& work);
  bool write(const Work& work);  // In one transaction.

  // Keeps work that is not worth a wait or a warning, until the next write or run_deferred().
  void defer(Work work);
  void run_deferred();

  const std::string& path() const { return path_; }
  std::string problem() const;
  bool is_damaged() const;  // Whether that is why the latest work failed.

  // Throws std::runtime_error if another user could have put code in the file. For use in `work`.
  void require_trusted() const;

  // What SQLite's data_version misses: a connection's own writes of winners, and reopening.
  std::atomic<std::int64_t> winner_writes = 0;

 private:
  sql::Database& database();
  void abandon_if_inherited();
  bool attempt(const Work& work);
  bool is_replaced() const;  // Whether the path no longer leads to the file that is open.
  std::string repair();      // Says what it did, if anything.

  const std::string path_;
  const Mode mode_;
  mutable ForkSafeMutex mutex_;
  std::unique_ptr<sql::Database> database_;
  FileStatus file_;
  int opened_at_fork_ = 0;
  bool is_checked_ = false;  // Its schema is ours.
  bool was_busy_ = false;
  bool is_damaged_ = false;
  std::string problem_;
  std::vector<Work> deferred_;
};

}  // namespace ks
