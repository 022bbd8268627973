#pragma once

// The worker must not take the memory that the user's own processes need.

#include <sys/resource.h>

namespace ks {

// If memory runs out, the system ends this process before any other.
void volunteer_for_the_oom_killer();

// While it lives, taking more than half of the memory that is now available throws std::bad_alloc.
class MemoryLimit {
 public:
  MemoryLimit();
  MemoryLimit(const MemoryLimit&) = delete;
  MemoryLimit& operator=(const MemoryLimit&) = delete;
  ~MemoryLimit() { setrlimit(RLIMIT_DATA, &before_); }

 private:
  rlimit before_{};
};

}  // namespace ks
