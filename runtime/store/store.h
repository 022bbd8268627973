#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "runtime/compile/compiler.h"
#include "runtime/store/records.h"

namespace ks {

class Connection;

// One SQLite file of binaries, measurements, winners and jobs (docs/store.md). Safe to share
// between threads and processes, and across fork.
//
// Reads also look in the read-only bases that KERNSMITH_BASE_DB names.
//
// Nothing here throws for a fault of the file: a read then finds nothing, a write returns false,
// and the first fault is logged as a warning.
class Store {
 public:
  // KERNSMITH_DB, else $XDG_CACHE_HOME/kernsmith/kernels.db, else the same under ~/.cache.
  static std::string default_path();
  // The empty path means default_path(). Those who open one path at once share one Store.
  static std::shared_ptr<Store> open(std::string path = {});

  // An inspection never makes the file, sets it aside or warns of it.
  enum class Purpose : bool { Use, Inspect };

  // A connection of its own. The file is opened on first use.
  explicit Store(std::string path, Purpose purpose = Purpose::Use);
  ~Store();

  const std::string& path() const;
  // The latest fault, if there has been one.
  std::string problem() const;
  // Differs from its last value if a winner may have changed, in any process. Negative if the
  // store's own file cannot be read.
  std::int64_t revision();
  StoreTotals totals();  // Without the bases.

  // A binary whose checksum does not match is not found.
  std::optional<Binary> find_binary(const std::string& key);
  // Past the size cap, it evicts those that have gone unused longest.
  bool put_binaries(std::span<const std::pair<std::string, const Binary*>> binaries);

  // Takes the place of an earlier measurement of the same config.
  bool put_measurement(const TuningKey& key, const Measurement& measurement);
  std::vector<Measurement> measurements(const TuningKey& key);  // In the order first tried.
  // For all buckets and devices.
  std::map<TuningKey, Measurement> measurements_of(const std::string& kernel, const Config& config);

  // Also ends the key's job. A pinned winner stays, unless this one is pinned too.
  bool put_winner(const Winner& winner);
  bool unpin(const TuningKey& key);
  std::optional<Winner> find_winner(const TuningKey& key);
  std::vector<Winner> winners_of(const std::string& kernel);  // For all buckets and devices.
  std::vector<Winner> winners();

  // Leaves out jobs that have a winner. For one that is already there, adds to its uses.
  bool put_jobs(std::span<const Job> jobs);
  std::vector<Job> jobs();  // In the queue's order.

  // For queries that few callers need, such as those in jobs.h.
  Connection& connection() { return *connection_; }

 private:
  std::vector<Connection*> layers() const;  // Our own file first.

  std::unique_ptr<Connection> connection_;
  std::vector<std::unique_ptr<Connection>> bases_;
};

}  // namespace ks
