#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "runtime/store/sqlite.h"
#include "runtime/store/store.h"

namespace ks {

// A store's jobs, for those who do them. It fails as the store does, which must outlive it.
class JobQueue {
 public:
  explicit JobQueue(Store& store) : connection_(&store.connection()) {}

  // Takes the most used job for a device model, among those under no lease that have been claimed
  // fewer than `max_attempts` times. It is free again when the lease ends.
  std::optional<Job> claim(const std::string& model, std::chrono::seconds lease,
                           int max_attempts = 3);
  bool renew(const TuningKey& key, std::chrono::seconds lease);
  // Ends the lease. With no error, the attempt does not count.
  bool release(const TuningKey& key, const std::string& error = {});
  bool remove(const TuningKey& key);

 private:
  Connection* connection_;
};

// Its descriptor goes too, if no other job has it.
void delete_job(sql::Database& database, const TuningKey& key);

}  // namespace ks
