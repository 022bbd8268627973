#include "runtime/store/schema.h"

#include <fmt/core.h>

namespace ks {
namespace {

constexpr std::int64_t kApplicationId = 0x4b534d48;  // "KSMH"
constexpr std::int64_t kVersion = 1;

// README.md describes the columns. tests/runtime/fixtures holds a file of each version.
constexpr std::string_view kTables = R"(
CREATE TABLE binaries (
  key TEXT PRIMARY KEY, checksum TEXT, used_at INTEGER, bytes INTEGER,
  log TEXT, code BLOB, ptx BLOB);
CREATE INDEX binaries_by_use ON binaries (used_at, bytes);

CREATE TABLE measurements (
  kernel TEXT, bucket TEXT, device TEXT, threads INTEGER,
  config TEXT, outcome TEXT, seconds REAL, spread REAL, estimated INTEGER, detail TEXT,
  stored_at INTEGER,
  UNIQUE (kernel, bucket, device, threads, config));

CREATE TABLE winners (
  kernel TEXT, bucket TEXT, device TEXT, threads INTEGER,
  config TEXT, sizes TEXT, seconds REAL, default_seconds REAL, spread REAL, estimated INTEGER,
  pinned INTEGER, label TEXT, skeleton TEXT, vector_type TEXT, bytes_moved INTEGER,
  stored_at INTEGER,
  PRIMARY KEY (kernel, bucket, device, threads)) WITHOUT ROWID;

CREATE TABLE descriptors (hash TEXT PRIMARY KEY, text BLOB);

CREATE TABLE jobs (
  kernel TEXT, bucket TEXT, device TEXT, threads INTEGER,
  descriptor TEXT, dims TEXT, device_name TEXT, label TEXT, uses INTEGER,
  attempts INTEGER, error TEXT, leased_until INTEGER,
  PRIMARY KEY (kernel, bucket, device, threads));
CREATE INDEX jobs_by_descriptor ON jobs (descriptor);
)";

std::int64_t big_endian(std::string_view bytes) {
  std::int64_t value = 0;
  for (const unsigned char byte : bytes) value = value << 8 | byte;
  return value;
}

}  // namespace

// One statement, so that all three are read at one moment.
bool has_schema(sql::Database& database) {
  sql::Statement row = database.query(
      "SELECT application_id, user_version, schema_version "
      "FROM pragma_application_id, pragma_user_version, pragma_schema_version");
  row.step();
  const std::int64_t application = row.integer();
  const std::int64_t version = row.integer();
  if (application == 0 && version == 0 && row.integer() == 0) return false;
  if (application != kApplicationId) throw std::runtime_error("it is another program's database");
  if (version != kVersion) {
    throw std::runtime_error(
        fmt::format("its format is version {}, and this Kernsmith reads {}", version, kVersion));
  }
  return true;
}

void prepare_schema(sql::Database& database) {
  if (has_schema(database)) return;
  database.transaction([&] {
    if (has_schema(database)) return;  // Another process came first.
    database.run_script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}; {}",
                                    kApplicationId, kVersion, kTables));
  });
}

// The offsets are those of https://www.sqlite.org/fileformat.html.
FileOrigin origin_of(std::string_view header) {
  if (big_endian(header.substr(68, 4)) == kApplicationId) {
    return big_endian(header.substr(60, 4)) == kVersion ? FileOrigin::Ours : FileOrigin::Foreign;
  }
  return header.starts_with("SQLite format 3") ? FileOrigin::Foreign : FileOrigin::Unknown;
}

}  // namespace ks
