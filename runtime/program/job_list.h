#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "runtime/program/call_counts.h"
#include "runtime/program/planner.h"
#include "runtime/store/usage.h"

namespace ks {

// What a program has to tell its store: which kernels it runs and how much, and a job for each that
// has no winner and takes enough time to matter. For one thread at a time.
class JobList {
 public:
  // The arguments must outlive it.
  JobList(std::shared_ptr<const std::string> descriptor, const Graph& graph,
          const Pipeline& pipeline, const DeviceInfo& device, const Planner& planner,
          const CallCounts& counts);

  // Lists with the same name, on one device, are parts of one model.
  bool shares_model_with(const JobList& other) const;

  // Writes the kernels that these lists have met since the last time, and if `with_calls` their
  // calls too. Each kernel is weighed against the others of its model among them.
  static void write(Store& store, std::span<JobList* const> lists, bool with_calls);

 private:
  struct Entry {
    const CallCounts::Entry* counted = nullptr;
    KernelUse use;  // With all the calls that are known to be in the store, or on their way.
    std::int64_t calls = 0;  // At the latest look.
    bool is_new = true;
  };
  struct Batch;
  using Seconds = std::map<TuningKey, double>;

  bool look(bool with_calls);  // Whether there is anything to write.
  Job job_for(const Entry& entry, const Plan& plan) const;
  void add_to(Batch& batch, const Seconds& seconds, double least, bool with_calls);

  const std::shared_ptr<const std::string> descriptor_;
  const Graph& graph_;
  const Pipeline& pipeline_;
  const DeviceInfo& device_;
  const Planner& planner_;
  const CallCounts& counts_;

  ProgramUsage program_;        // With no uses.
  std::vector<Entry> entries_;  // In the order in which they were met, and so opt's first.
};

}  // namespace ks
