#include "runtime/store/binaries.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>

#include "codegen/descriptor/spelling.h"
#include "runtime/store/columns.h"
#include "runtime/store/connection.h"
#include "runtime/store/store.h"
#include "runtime/support/digest.h"
#include "runtime/support/log.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

constexpr std::int64_t kDefaultCap = 1'000'000'000;
// A use is recorded no more often, so that a warm start writes nothing.
constexpr std::int64_t kSecondsBetweenUses = 24 * 3600;

// The key is included, so that a binary under the wrong key is damage too.
std::string checksum_of(const std::string& key, const Binary& binary) {
  return digest({key, binary.log, binary.code, binary.ptx});
}

std::int64_t bytes_of_binaries(sql::Database& database) {
  return database.integer("SELECT sum(bytes) FROM binaries");
}

void keep_to_cap(sql::Database& database, std::int64_t cap) {
  // The sum reads a whole index, and the file's size costs nothing.
  if (database.integer("PRAGMA page_count") * database.integer("PRAGMA page_size") <= cap) return;
  if (bytes_of_binaries(database) > cap) evict_binaries(database, cap - cap / 10);
}

}  // namespace

std::optional<Binary> read_binary(const std::string& key, sql::Statement& row) {
  Binary binary{.code = row.text(), .ptx = row.text(), .log = row.text()};
  if (row.text() != checksum_of(key, binary)) return std::nullopt;
  return binary;
}

std::int64_t parse_bytes(std::string_view text) {
  constexpr std::array<std::pair<std::string_view, double>, 10> kUnits = {{{"", 1},
                                                                           {"b", 1},
                                                                           {"kb", 1e3},
                                                                           {"mb", 1e6},
                                                                           {"gb", 1e9},
                                                                           {"tb", 1e12},
                                                                           {"kib", 0x1p10},
                                                                           {"mib", 0x1p20},
                                                                           {"gib", 0x1p30},
                                                                           {"tib", 0x1p40}}};
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  std::string given = descriptor::lower_case(text.substr(end - text.data()));
  std::erase(given, ' ');
  for (const auto& [unit, bytes] : kUnits) {
    if (error != std::errc() || given != unit || !(value >= 0)) continue;
    return static_cast<std::int64_t>(std::min(value * bytes, 0x1p62));
  }
  throw std::invalid_argument(
      fmt::format("{} is not a size such as 500MB or 2GB", descriptor::quote(text)));
}

std::int64_t binary_size_cap() {
  const std::string chosen = environment("KERNSMITH_DB_MAX_SIZE");
  try {
    return chosen.empty() ? kDefaultCap : parse_bytes(chosen);
  } catch (const std::invalid_argument& error) {
    static std::atomic_flag has_warned;
    if (!has_warned.test_and_set()) warn(fmt::format("KERNSMITH_DB_MAX_SIZE: {}", error.what()));
    return kDefaultCap;
  }
}

std::int64_t evict_binaries(sql::Database& database, std::int64_t bytes) {
  std::int64_t excess = bytes_of_binaries(database) - bytes;
  std::vector<std::int64_t> rows;
  for (sql::Statement row =
           database.query("SELECT rowid, bytes FROM binaries ORDER BY used_at, rowid");
       excess > 0 && row.step();) {
    rows.push_back(row.integer());
    excess -= row.integer();
  }
  for (const std::int64_t row : rows) database.run("DELETE FROM binaries WHERE rowid = ?", row);
  return std::ssize(rows);
}

std::optional<Binary> Store::find_binary(const std::string& key) {
  for (Connection* layer : layers()) {
    std::optional<Binary> found;
    std::int64_t used_at = 0;
    layer->read([&](sql::Database& database) {
      layer->require_trusted();
      sql::Statement row = database.query(
          "SELECT code, ptx, log, checksum, used_at FROM binaries WHERE key = ?", key);
      if (!row.step()) return;
      found = read_binary(key, row);
      if (!found) throw std::runtime_error("a binary is damaged");
      used_at = row.integer();
    });
    if (!found) continue;
    if (used_at < unix_time() - kSecondsBetweenUses) {
      layer->defer([key](sql::Database& database) {
        database.run("UPDATE binaries SET used_at = ? WHERE key = ?", unix_time(), key);
      });
    }
    return found;
  }
  return std::nullopt;
}

bool Store::put_binaries(std::span<const std::pair<std::string, const Binary*>> binaries) {
  const std::int64_t cap = binary_size_cap();
  return connection_->write([&](sql::Database& database) {
    connection_->require_trusted();
    for (const auto& [key, binary] : binaries) {
      database.run("REPLACE INTO binaries VALUES (?, ?, ?, ?, ?, ?, ?)", key,
                   checksum_of(key, *binary), unix_time(),
                   binary->log.size() + binary->code.size() + binary->ptx.size(), binary->log,
                   sql::Blob{binary->code}, sql::Blob{binary->ptx});
    }
    keep_to_cap(database, cap);
  });
}

}  // namespace ks
