// Opening a store, and its binaries.

#include "runtime/store/store.h"

#include <map>

#include "runtime/store/columns.h"
#include "runtime/store/connection.h"
#include "runtime/support/digest.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

ForkSafeMutex registry_mutex;

// So that a later chdir changes nothing, and SQLite sees no special name such as ":memory:".
std::string absolute(std::string path) {
  return path.empty() || path.starts_with('/') ? std::move(path) : real_path(".") + "/" + path;
}

// The key is included, so that a binary under the wrong key is damage too.
std::string checksum_of(const std::string& key, const Binary& binary) {
  return digest({key, binary.log, binary.code, binary.ptx});
}

}  // namespace

std::string Store::default_path() {
  if (std::string chosen = environment("KERNSMITH_DB"); !chosen.empty()) return chosen;
  std::string cache = environment("XDG_CACHE_HOME");
  if (!cache.starts_with('/')) {
    const std::string home = environment("HOME");
    if (home.empty()) return "";
    cache = home + "/.cache";
  }
  return cache + "/kernsmith/kernels.db";
}

std::shared_ptr<Store> Store::open(std::string path) {
  path = absolute(path.empty() ? default_path() : std::move(path));
  const std::lock_guard lock(registry_mutex);
  static std::map<std::string, std::weak_ptr<Store>> stores;
  if (std::shared_ptr<Store> store = stores[path].lock()) return store;
  std::erase_if(stores, [](const auto& entry) { return entry.second.expired(); });
  auto store = std::make_shared<Store>(path);
  stores[path] = store;
  return store;
}

Store::Store(std::string path)
    : connection_(std::make_unique<Connection>(absolute(std::move(path)))) {}

Store::~Store() = default;

const std::string& Store::path() const { return connection_->path(); }

std::string Store::problem() const { return connection_->problem(); }

std::int64_t Store::revision() {
  std::int64_t version = -1;
  connection_->read([&](sql::Database& database) {
    version = database.integer("PRAGMA data_version") + connection_->winner_writes;
  });
  return version;
}

StoreTotals Store::totals() {
  StoreTotals totals;
  connection_->read([&](sql::Database& database) {
    totals = {
        .binaries = database.integer("SELECT count(*) FROM binaries"),
        .binary_bytes = database.integer("SELECT sum(length(code) + length(ptx)) FROM binaries"),
        .measurements = database.integer("SELECT count(*) FROM measurements"),
        .winners = database.integer("SELECT count(*) FROM winners"),
        .jobs = database.integer("SELECT count(*) FROM jobs")};
  });
  return totals;
}

std::optional<Binary> Store::find_binary(const std::string& key) {
  std::optional<Binary> found;
  connection_->read([&](sql::Database& database) {
    connection_->require_trusted();
    sql::Statement row =
        database.query("SELECT code, ptx, log, checksum FROM binaries WHERE key = ?", key);
    if (!row.step()) return;
    Binary binary{.code = row.text(), .ptx = row.text(), .log = row.text()};
    if (row.text() != checksum_of(key, binary)) throw std::runtime_error("a binary is damaged");
    found = std::move(binary);
  });
  return found;
}

bool Store::put_binaries(std::span<const std::pair<std::string, const Binary*>> binaries) {
  return connection_->write([&](sql::Database& database) {
    connection_->require_trusted();
    for (const auto& [key, binary] : binaries) {
      database.run("REPLACE INTO binaries VALUES (?, ?, ?, ?, ?, ?)", key,
                   checksum_of(key, *binary), unix_time(), binary->log, sql::Blob{binary->code},
                   sql::Blob{binary->ptx});
    }
  });
}

}  // namespace ks
