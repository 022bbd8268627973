#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "runtime/program/plan.h"
#include "runtime/support/fork.h"

namespace ks {

// How many of a program's calls have run each kernel, in each bucket of sizes. Thread-safe.
class CallCounts {
 public:
  struct Entry {
    std::size_t kernel = 0;  // In Plan::kernels.
    DimValues dims;          // The first that fell in its bucket.
    std::atomic<std::int64_t> calls = 0;
  };

  // The pipeline must outlive it.
  explicit CallCounts(const Pipeline& pipeline) : pipeline_(pipeline) {}

  // The counter for these dims. Null if the kernel is not one to tune at them.
  std::atomic<std::int64_t>* counter(const Plan& plan, std::size_t kernel, const DimValues& dims);

  // Those after the first `known`, in the order in which they were met. They never move.
  std::vector<const Entry*> entries_after(std::size_t known) const;

 private:
  const Pipeline& pipeline_;
  mutable ForkSafeMutex mutex_;
  std::deque<Entry> entries_;
  std::map<std::pair<std::size_t, std::string>, Entry*> by_bucket_;
};

}  // namespace ks
