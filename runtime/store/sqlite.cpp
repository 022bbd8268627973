#include "runtime/store/sqlite.h"

#include <sqlite3.h>

#include "runtime/store/locking_vfs.h"

namespace ks::sql {
namespace {

// SQLite takes a null pointer to mean NULL, and not an empty value.
const char* data_of(std::string_view bytes) { return bytes.empty() ? "" : bytes.data(); }

}  // namespace

Error::Error(sqlite3* database)
    : std::runtime_error(sqlite3_errmsg(database)), code_(sqlite3_errcode(database)) {}

Error::Error(int code) : std::runtime_error(sqlite3_errstr(code)), code_(code) {}

Error Error::damage() { return Error(SQLITE_CORRUPT); }

bool Error::is_busy() const { return code_ == SQLITE_BUSY; }

bool Error::is_damage() const { return code_ == SQLITE_CORRUPT || code_ == SQLITE_NOTADB; }

Statement::Statement(sqlite3* database, std::string_view text)
    : handle_(nullptr, sqlite3_finalize) {
  sqlite3_stmt* handle = nullptr;
  if (sqlite3_prepare_v2(database, text.data(), text.size(), &handle, nullptr) != SQLITE_OK) {
    throw Error(database);
  }
  handle_.reset(handle);
}

void Statement::bind_integer(std::int64_t value) {
  check(sqlite3_bind_int64(handle_.get(), parameter_++, value));
}

void Statement::bind(double value) {
  check(sqlite3_bind_double(handle_.get(), parameter_++, value));
}

void Statement::bind(std::string_view text) {
  check(sqlite3_bind_text64(handle_.get(), parameter_++, data_of(text), text.size(),
                            SQLITE_TRANSIENT, SQLITE_UTF8));
}

void Statement::bind(Blob blob) {
  check(sqlite3_bind_blob64(handle_.get(), parameter_++, data_of(blob.bytes), blob.bytes.size(),
                            SQLITE_STATIC));
}

bool Statement::step() {
  column_ = 0;
  const int result = sqlite3_step(handle_.get());
  if (result == SQLITE_ROW) return true;
  if (result != SQLITE_DONE) check(result);
  return false;
}

std::int64_t Statement::integer() { return sqlite3_column_int64(handle_.get(), column_++); }

double Statement::real() { return sqlite3_column_double(handle_.get(), column_++); }

std::string Statement::text() {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(handle_.get(), column_));
  const int size = sqlite3_column_bytes(handle_.get(), column_++);
  return bytes ? std::string(bytes, size) : "";
}

void Statement::check(int result) const {
  if (result != SQLITE_OK) throw Error(sqlite3_db_handle(handle_.get()));
}

Database::Database(const std::string& path, bool read_only) : handle_(nullptr, sqlite3_close_v2) {
  sqlite3* handle = nullptr;
  const int access = read_only ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE;
  const int result =
      sqlite3_open_v2(path.c_str(), &handle, access | SQLITE_OPEN_NOMUTEX, locking_vfs());
  handle_.reset(handle);
  if (result != SQLITE_OK) throw Error(handle);
}

// Through SQLite's own descriptor, since closing another would drop the process's locks.
std::string Database::header() {
  std::string bytes(100, '\0');
  sqlite3_file* file = nullptr;
  sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
  if (file && file->pMethods) file->pMethods->xRead(file, bytes.data(), bytes.size(), 0);
  return bytes;
}

void Database::set_busy_timeout(int milliseconds) {
  sqlite3_busy_timeout(handle_.get(), milliseconds);
}

void Database::run_script(const std::string& text) {
  if (sqlite3_exec(handle_.get(), text.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    throw Error(handle_.get());
  }
}

void Database::flush() {
  if (const int result = sqlite3_db_cacheflush(handle_.get()); result != SQLITE_OK) {
    throw Error(result);
  }
}

int Database::changes() const { return sqlite3_changes(handle_.get()); }

// Some errors have rolled back already, and then this fails harmlessly.
void Database::roll_back() noexcept {
  sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
}

}  // namespace ks::sql
