// Opening a store, and what it says of itself.

#include "runtime/store/store.h"

#include <map>

#include "runtime/store/connection.h"
#include "runtime/support/system.h"

namespace ks {
namespace {

ForkSafeMutex registry_mutex;

// So that a later chdir changes nothing, and SQLite sees no special name such as ":memory:".
std::string absolute(std::string path) {
  return path.empty() || path.starts_with('/') ? std::move(path) : real_path(".") + "/" + path;
}

std::string resolve(std::string path) {
  return absolute(path.empty() ? Store::default_path() : std::move(path));
}

}  // namespace

std::string Store::default_path() {
  const std::string chosen = environment("KERNSMITH_DB");
  return chosen.empty() ? cache_path() : chosen;
}

std::shared_ptr<Store> Store::open(std::string path) {
  path = resolve(std::move(path));
  const std::lock_guard lock(registry_mutex);
  static std::map<std::string, std::weak_ptr<Store>> stores;
  if (std::shared_ptr<Store> store = stores[path].lock()) return store;
  std::erase_if(stores, [](const auto& entry) { return entry.second.expired(); });
  auto store = std::make_shared<Store>(path);
  stores[path] = store;
  return store;
}

Store::Store(std::string path, Purpose purpose)
    : connection_(std::make_unique<Connection>(
          resolve(std::move(path)),
          purpose == Purpose::Use ? Connection::Mode::Own : Connection::Mode::Inspect)) {
  for (std::string& base : split_paths(environment("KERNSMITH_BASE_DB"))) {
    bases_.push_back(
        std::make_unique<Connection>(absolute(std::move(base)), Connection::Mode::ReadOnly));
  }
}

Store::~Store() = default;

const std::string& Store::path() const { return connection_->path(); }

std::string Store::problem() const { return connection_->problem(); }

std::int64_t Store::revision() {
  connection_->run_deferred();  // This is what a running program's background thread polls.
  std::int64_t sum = 0;
  bool is_usable = true;
  for (Connection* layer : layers()) {
    const bool is_read = layer->read([&](sql::Database& database) {
      sum += database.integer("PRAGMA data_version") + layer->winner_writes;
    });
    if (layer == connection_.get()) is_usable = is_read;
  }
  return is_usable ? sum : -1 - sum;
}

StoreTotals Store::totals() {
  StoreTotals totals;
  connection_->read([&](sql::Database& database) {
    totals = {.binaries = database.integer("SELECT count(*) FROM binaries"),
              .binary_bytes = database.integer("SELECT sum(bytes) FROM binaries"),
              .measurements = database.integer("SELECT count(*) FROM measurements"),
              .winners = database.integer("SELECT count(*) FROM winners"),
              .jobs = database.integer("SELECT count(*) FROM jobs")};
  });
  return totals;
}

std::vector<Connection*> Store::layers() const {
  std::vector<Connection*> layers = {connection_.get()};
  for (const auto& base : bases_) layers.push_back(base.get());
  return layers;
}

}  // namespace ks
