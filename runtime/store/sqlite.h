#pragma once

// The little of SQLite that the store needs. For one thread at a time.

#include <concepts>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

struct sqlite3;
struct sqlite3_stmt;

namespace ks::sql {

class Error : public std::runtime_error {
 public:
  explicit Error(sqlite3* database);
  explicit Error(int code);
  static Error damage();  // For what only a check has found.

  bool is_busy() const;
  bool is_damage() const;  // The file is malformed, or is no database at all.

 private:
  int code_;
};

struct Blob {
  std::string_view bytes;
};

class Statement {
 public:
  Statement(sqlite3* database, std::string_view text);

  // Each of these sets the next parameter.
  void bind(std::integral auto value) { bind_integer(value); }
  void bind(double value);
  void bind(std::string_view text);
  void bind(Blob blob);  // Not copied, so it must outlive the statement.

  // Moves to the next row, if there is one.
  bool step();
  // Each of these reads the row's next column.
  std::int64_t integer();
  double real();
  std::string text();  // Or a blob.

 private:
  void bind_integer(std::int64_t value);
  void check(int result) const;

  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_;
  int parameter_ = 1;
  int column_ = 0;
};

class Database {
 public:
  // The file must exist. If it cannot be written, it is opened for reading.
  explicit Database(const std::string& path, bool read_only = false);

  // The file's first 100 bytes, even if it is damaged. What it lacks reads as zeros.
  std::string header();

  void set_busy_timeout(int milliseconds);
  void run_script(const std::string& text);

  template <typename... Values>
  Statement query(std::string_view text, const Values&... values) {
    Statement statement(handle_.get(), text);
    (statement.bind(values), ...);
    return statement;
  }

  // Returns how many rows changed.
  template <typename... Values>
  int run(std::string_view text, const Values&... values) {
    query(text, values...).step();
    return changes();
  }

  // The first column of the first row, or 0.
  template <typename... Values>
  std::int64_t integer(std::string_view text, const Values&... values) {
    Statement statement = query(text, values...);
    return statement.step() ? statement.integer() : 0;
  }

  // All of `work`'s writes happen, or none. It takes the write lock first, since waiting to upgrade
  // a read lock could deadlock, and so fails at once.
  template <typename Work>
  void transaction(const Work& work) {
    run("BEGIN IMMEDIATE");
    try {
      work();
      run("COMMIT");
    } catch (...) {
      roll_back();
      throw;
    }
  }

  // Throws unless `work`'s writes reach the file, and then takes them back.
  template <typename Work>
  void rehearse(const Work& work) {
    run("BEGIN IMMEDIATE");
    const std::unique_ptr<Database, void (*)(Database*)> undo(
        this, [](Database* database) { database->roll_back(); });
    work();
    flush();
  }

 private:
  void flush();
  int changes() const;
  void roll_back() noexcept;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
};

}  // namespace ks::sql
