#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "runtime/store/sqlite.h"
#include "runtime/store/store.h"

namespace ks {

// A job that has been claimed this often, and has no winner, is set aside.
inline constexpr int kMostJobAttempts = 3;

enum class JobState : std::uint8_t { Waiting, Running, SetAside };
inline constexpr std::array kJobStates = {JobState::Waiting, JobState::Running, JobState::SetAside};
const char* name_of(JobState state);  // "waiting", "running" or "set_aside".

// A job without its descriptor.
struct JobStatus {
  TuningKey key;
  std::string device;
  std::string label;
  std::int64_t uses = 0;
  int attempts = 0;
  std::string error;  // Why the last attempt failed. Empty while the next one runs.
  JobState state = JobState::Waiting;
  std::string operation;  // See KernelUse.
  double seconds = 0;     // Roughly how long programs have spent in its kernel. Zero if not known.
};

// A store's jobs, for those who do them. It fails as the store does, which must outlive it.
class JobQueue {
 public:
  explicit JobQueue(Store& store) : connection_(&store.connection()) {}

  bool is_writable();  // Whether a job could be stored now.
  // Throws std::runtime_error, or a whole search would be spent on a winner that cannot be kept.
  void require_writable();

  // Whether only this user can have written the jobs, and so the source that some hold.
  bool is_trusted();

  // Those that could save the most time first. Where that is not known, the most used.
  std::vector<JobStatus> list();
  // True only if the store could be read, and has no such job.
  bool is_gone(const TuningKey& key);

  // Takes the first job that waits for a device model. It waits again when the lease ends.
  std::optional<Job> claim(const std::string& model, std::chrono::seconds lease);
  bool renew(const TuningKey& key, std::chrono::seconds lease);
  // Ends the lease, and the attempt does not count.
  bool release(const TuningKey& key);
  // Ends the lease. Nobody claims the job until the pause is over. `error` is not empty.
  bool fail(const TuningKey& key, const std::string& error, std::chrono::seconds pause);
  // The same, but the attempt does not count.
  bool put_off(const TuningKey& key, const std::string& reason, std::chrono::seconds pause);
  // Forgets a job's failures, unless it is running.
  bool revive(const TuningKey& key);
  bool remove(const TuningKey& key);
  // Removes jobs that the caller no longer needs, given its calls of each. One stays if it has been
  // started or submitted, or others have used it more. It never waits, and gives no warning.
  void withdraw(std::map<TuningKey, std::int64_t> calls);

 private:
  Connection* connection_;
};

bool has_job(sql::Database& database, const TuningKey& key);
// Its descriptor goes too, if no other job has it.
void delete_job(sql::Database& database, const TuningKey& key);

}  // namespace ks
