#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/program/plan.h"
#include "runtime/support/fork.h"

namespace ks {

// The kernels that a program has run without a winner. Thread-safe, and never touches the store.
class JobList {
 public:
  // The pipeline and the device must outlive it.
  JobList(std::shared_ptr<const std::string> descriptor, std::string label,
          const Pipeline& pipeline, const DeviceInfo& device);

  // Adds a job for one of Plan::kernels, unless it has a winner or a job for the dims' bucket.
  void note(const Plan& plan, std::size_t kernel, const DimValues& dims);

  // The jobs that have not been taken yet. Given the program's count of calls, also those that have
  // been, with the calls since then as their uses.
  std::vector<Job> take(const Plan& plan, std::optional<std::int64_t> calls);

 private:
  struct Entry {
    Job job;
    std::size_t kernel = 0;
    bool taken = false;
  };

  const std::shared_ptr<const std::string> descriptor_;
  const std::string label_;
  const Pipeline& pipeline_;
  const DeviceInfo& device_;

  ForkSafeMutex mutex_;
  std::set<std::pair<std::size_t, std::string>> noted_;  // Kernels and buckets: quicker than keys.
  std::set<TuningKey> known_;
  std::vector<Entry> entries_;  // In the order in which they were met, and so opt's first.
  std::int64_t calls_reported_ = 0;
};

}  // namespace ks
